"""Launches the Triton kernels, and sends them masks without waiting for the device."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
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


def draw(
    logits: torch.Tensor, words: torch.Tensor, settings: Sequence[tuple[float, float]]
) -> torch.Tensor:
    """A token of each row by the Gumbel-max trick, or -1 where the best score is not finite.

    A row's settings are its temperature, and a uniform number that seeds its noise.
    """
    count, width = logits.shape
    blocks = math.ceil(width / DRAW_BLOCK)
    winners = torch.empty(count, blocks, 2, dtype=torch.float64, device=logits.device)
    with torch.cuda.device_of(logits):
        for row, (temperature, point) in enumerate(settings):
            _source().draw_blocks[(blocks,)](
                logits[row],
                words[row],
                winners[row],
                width,
                words.shape[1],
                logits.stride(1),
                float(temperature),
                # Triton types an integer by its size, and would compile once for each type.
                2**53 + int(point * 2**53),
                BLOCK=DRAW_BLOCK,
            )
    scores, best = winners[..., 0].max(-1, keepdim=True)
    return torch.where(scores.isfinite(), winners[..., 1].gather(-1, best), -1)[:, 0].long()


@cache
def _source() -> Any:
    return import_module(".triton_source", __package__)
