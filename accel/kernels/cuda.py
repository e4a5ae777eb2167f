"""Launches the Triton kernels, and sends them masks without waiting for the device."""

from __future__ import annotations

import math
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch

from ...sampler.errors import first_line

MASK_BLOCK = 4096
DRAW_BLOCK = 1024
_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def can_run(logits: torch.Tensor) -> bool:
    return logits.is_cuda and logits.dtype in _DTYPES and _triton_works(logits.device)


@cache
def _triton_works(device: torch.device) -> bool:
    """Triton needs a C compiler and a recent GPU; only a launch shows whether it has them."""
    if find_spec("triton") is None:
        return False
    try:
        words = torch.ones(1, 1, dtype=torch.int32, device=device)
        mask_rows(torch.zeros(1, 32, dtype=torch.float32, device=device), words, None)
    except Exception as error:  # Each stage of its compiler has errors of its own.
        warnings.warn(f"masking with torch, as Triton failed: {first_line(error)}", stacklevel=2)
        return False
    return True


def upload(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy from pageable memory would wait for the model's pass; one from pinned memory queues.

    The pinned block is a private copy, which torch keeps until the device has read it. So the
    caller may refill `values` at once.
    """
    if values.is_cpu and device.type == "cuda":
        pinned = torch.empty(values.shape, dtype=values.dtype, device="cpu", pin_memory=True)
        return pinned.copy_(values).to(device, non_blocking=True)
    return values.to(device).contiguous()


def mask_rows(logits: torch.Tensor, words: torch.Tensor, rows: list[int] | None) -> None:
    """`words` is contiguous and on the device of `logits`."""
    count, width = logits.shape
    listed = words if rows is None else upload(torch.tensor(rows), logits.device)
    grid = (count if rows is None else len(rows), math.ceil(width / MASK_BLOCK))
    with torch.cuda.device_of(logits):
        _source().mask_logits[grid](
            logits,
            words,
            listed,
            width,
            words.shape[1],
            *logits.stride(),
            words.stride(0),
            INDEXED=rows is not None,
            BLOCK=MASK_BLOCK,
        )


def draw(logits: torch.Tensor, words: torch.Tensor, temperature: float, seed: int) -> int | None:
    """A token of one row by the Gumbel-max trick, or None if the best score is not finite."""
    blocks = math.ceil(len(logits) / DRAW_BLOCK)
    winners = torch.empty(blocks, 2, dtype=torch.float64, device=logits.device)
    with torch.cuda.device_of(logits):
        _source().draw_blocks[(blocks,)](
            logits,
            words,
            winners,
            len(logits),
            len(words),
            logits.stride(0),
            float(temperature),
            seed,
            BLOCK=DRAW_BLOCK,
        )
    found = winners.cpu().numpy()
    score, token = found[found[:, 0].argmax()]
    return int(token) if math.isfinite(score) else None


@cache
def _source() -> Any:
    return import_module(".triton_source", __package__)
