"""Mask, temperature and draw in one kernel, so that the logits never leave the GPU."""

from __future__ import annotations

import numpy as np
import torch

from ..sampler.protocols import Mask
from .kernels import cuda


def draw_token(
    logits: torch.Tensor, mask: Mask, temperature: float, rng: np.random.Generator
) -> int | None:
    """An allowed token from the tempered distribution of one row, or None to leave it to the
    host."""
    if not cuda.can_run(logits):
        return None
    # Triton types an integer by its size, and would compile once for each type.
    seed = int(rng.integers(2**32, 2**63)) if temperature else 2**32
    return cuda.draw(logits, cuda.upload(torch.from_numpy(mask), logits.device), temperature, seed)
