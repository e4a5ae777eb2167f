"""Launches the Triton kernels, and sends them masks without waiting for the device."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...sampler.errors import first_line
from .plan import Plan, tile_rows

MASK_WORDS = 128
_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_ALIGNMENT, _MOST_LAUNCHERS = 16, 256
_TYPES = {np.dtype(np.int32): torch.int32, np.dtype(np.float32): torch.float32}

_launchers: dict[tuple[object, ...], Callable[..., None]] = {}


def can_run(logits: torch.Tensor) -> bool:
    return logits.is_cuda and logits.dtype in _DTYPES and _triton_works(logits.device)


@cache
def _triton_works(device: torch.device) -> bool:
    """Triton needs a C compiler and a recent GPU; only a launch shows whether it has them."""
    if find_spec("triton") is None:
        return False
    try:
        for token in (0, 1):  # The second launch goes past Triton's dispatch.
            logits = torch.zeros(1, 32, dtype=torch.float32, device=device)
            mask_rows(
                logits, torch.full((1, 1), 1 << token, dtype=torch.int32, device=device), None
            )
            if logits.isfinite().nonzero().tolist() != [[0, token]]:
                raise RuntimeError("its kernel gave a wrong result")
    except Exception as error:  # Each stage of its compiler has errors of its own.
        warnings.warn(f"masking with torch, as Triton failed: {first_line(error)}", stacklevel=2)
        return False
    return True


def pinned(size: int, device: torch.device) -> torch.Tensor:
    """Of int32. torch keeps such memory until the device has read it, so it may be let go."""
    return torch.empty(size, dtype=torch.int32, device="cpu", pin_memory=device.type == "cuda")


def upload_all(device: torch.device, *groups: Sequence[NDArray[Any]]) -> list[torch.Tensor]:
    """Each group's arrays, of int32 or of float32, as one flat tensor. One copy carries all."""
    sizes = [sum(each.size for each in group) for group in groups]
    starts = [0, *accumulate(size + -size % 4 for size in sizes)]
    staged = pinned(starts[-1], device)
    words, parts = staged.numpy(), list(zip(groups, starts, sizes, strict=False))
    for group, start, size in parts:
        if size:
            np.concatenate(group, axis=None, out=words[start : start + size].view(group[0].dtype))
    sent = staged.to(device, non_blocking=device.type == "cuda")
    return [
        sent[start : start + size].view(_TYPES[group[0].dtype]) if size else sent[:0]
        for group, start, size in parts
    ]


def upload(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy from pageable memory would wait for the model's pass; one from pinned memory queues.

    The pinned block is a private copy, which torch keeps until the device has read it. So the
    caller may refill `values` at once.
    """
    if values.is_cpu and device.type == "cuda":
        staged = torch.empty(values.shape, dtype=values.dtype, device="cpu", pin_memory=True)
        return staged.copy_(values).to(device, non_blocking=True)
    return (values if values.device == device else values.to(device)).contiguous()


def mask_rows(logits: torch.Tensor, words: torch.Tensor, rows: list[int] | None) -> None:
    """`words` is contiguous and on the device of `logits`.

    Triton's dispatch takes longer than the kernel does for a few rows. So its choice is kept, by
    all that it goes by: the types, the numbers and the alignment.
    """
    (count, width), device = logits.shape, logits.get_device()
    if device >= 0 and device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return mask_rows(logits, words, rows)
    listed = words if rows is None else upload(torch.tensor(rows), logits.device)
    grid = (count if rows is None else len(rows), -(-width // (32 * MASK_WORDS)), 1)
    numbers = (width, words.shape[1], *logits.stride(), rows is not None, MASK_WORDS)
    offsets = logits.data_ptr() % _ALIGNMENT, words.data_ptr() % _ALIGNMENT
    if launch := _launchers.get(key := (device, logits.dtype, grid, numbers, offsets)):
        launch(logits, words, listed, *numbers)
    elif compiled := _source().mask_logits[grid](logits, words, listed, *numbers):
        if len(_launchers) >= _MOST_LAUNCHERS:
            _launchers.clear()
        _launchers[key] = compiled[grid]
    return None


def attend(queries: torch.Tensor, cache: torch.Tensor, plan: Plan, window: int) -> torch.Tensor:
    """As `portable.attend`. With several splits, each takes a part of a tile's keys."""
    (tokens, heads, size), key_heads = queries.shape, cache.shape[1] // 2
    mixed = queries.new_empty(plan.splits, tokens, heads, size)
    log_sums = queries.new_empty(plan.splits, tokens, heads, 1, dtype=torch.float32)
    group = heads // key_heads
    _source().attend[tokens, key_heads, plan.splits](
        queries,
        cache,
        mixed,
        log_sums,
        plan.places,
        plan.tiles,
        plan.keys,
        queries.stride(0),
        size**-0.5,
        window,
        **attention_constants(group, size, queries.itemsize),
    )
    if plan.splits == 1:
        return mixed[0]
    return (mixed * log_sums.softmax(0)).sum(0).to(queries.dtype)


def attention_constants(group: int, size: int, itemsize: int) -> dict[str, int]:
    padded = max(1 << (size - 1).bit_length(), 16)
    keys = min(max(16384 // (padded * itemsize), 16), 64)  # So that they fit shared memory.
    return {"GROUP": group, "SIZE": size, "PADDED": padded, "ROWS": tile_rows(group), "KEYS": keys}


@cache
def _source() -> Any:
    return import_module(".triton_source", __package__)
