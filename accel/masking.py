"""Applies token bitmasks to logits, in place, on whatever device holds them."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray

from ..sampler.errors import UsageError


def apply_mask(logits: torch.Tensor, bitmask: torch.Tensor | NDArray[np.int32]) -> None:
    """Sets each forbidden logit to minus infinity.

    `logits` is `[vocab]` or `[rows, vocab]`, and `bitmask` has one int32 row for each of its
    rows. Token `t` is bit `t & 31` of word `t >> 5`. Ids past the mask's end are forbidden.
    """
    if not isinstance(logits, torch.Tensor) or not logits.is_floating_point():
        raise UsageError("must be a torch tensor of floats", "logits")
    words = bitmask if isinstance(bitmask, torch.Tensor) else torch.from_numpy(np.array(bitmask))
    if words.dtype != torch.int32:
        raise UsageError(f"must hold int32, not {words.dtype}", "bitmask")
    rows, words = torch.atleast_2d(logits), torch.atleast_2d(words).to(logits.device)
    if rows.ndim != 2 or words.shape[:-1] != rows.shape[:-1]:
        raise UsageError(
            f"needs one row for each row of logits; the shapes are {tuple(words.shape)}"
            f" and {tuple(logits.shape)}",
            "bitmask",
        )
    bits = torch.arange(32, dtype=torch.int32, device=logits.device)
    forbidden = ((words.unsqueeze(-1) >> bits) & 1).flatten(1) == 0
    covered = min(forbidden.shape[1], rows.shape[1])
    rows[:, :covered].masked_fill_(forbidden[:, :covered], -torch.inf)
    rows[:, covered:] = -torch.inf
