"""Applies token bitmasks to logits, in place, with the kernel that suits their device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..sampler.errors import UsageError
from .kernels import cpu, cuda, portable

Bitmask = torch.Tensor | NDArray[np.int32]

_TABLES = (np.ndarray, torch.Tensor)
_INT32 = np.dtype(np.int32)


def apply_mask(
    logits: torch.Tensor,
    bitmask: Bitmask,
    indices: Sequence[int] | NDArray[np.integer[Any]] | torch.Tensor | None = None,
) -> None:
    """Sets each forbidden logit to minus infinity.

    `logits` is `[vocab]` or `[rows, vocab]`, and `bitmask` has one int32 row for each of its
    rows. Token `t` is bit `t & 31` of word `t >> 5`. Ids past the mask's end are forbidden.
    Given `indices`, only those rows are masked, each by the same row of `bitmask`.
    """
    if not isinstance(logits, torch.Tensor) or not logits.is_floating_point():
        raise UsageError("must be a torch tensor of floats", "logits")
    # The kernel takes 3 µs a row and each of torch's properties 0.1, so none is read twice.
    words = bitmask if isinstance(bitmask, _TABLES) else np.asarray(bitmask)
    if words.dtype is not torch.int32 and words.dtype != _INT32:
        raise UsageError(f"must hold int32, not {words.dtype}", "bitmask")
    shape, strides, mask_shape = logits.shape, logits.stride(), words.shape
    count, masks = _row_count(shape), _row_count(mask_shape)
    if count is None or masks is None or (indices is None and count != masks):
        raise UsageError(
            f"needs one row for each row of logits; the shapes are {tuple(mask_shape)}"
            f" and {tuple(shape)}",
            "bitmask",
        )
    rows = None if indices is None else _read_indices(indices, min(count, masks))
    if rows == [] or 0 in shape:
        return
    if 0 in strides and any(n > 1 and not step for n, step in zip(shape, strides, strict=True)):
        raise UsageError("is an expanded view, whose entries share memory; clone it", "logits")
    # Kernels write behind the back of autograd, and of subclasses that may own no memory.
    is_plain = type(logits) is torch.Tensor and not logits.requires_grad
    kernel = cpu.kernel_for(logits.dtype) if is_plain and logits.is_cpu else None
    if kernel is None or strides[-1] != 1:
        _mask_on_device(logits, words, rows, is_plain)
        return
    table = words if isinstance(words, np.ndarray) else words.cpu().numpy()
    address = logits.data_ptr()
    for row in rows or range(count):
        mask = table if len(mask_shape) == 1 else table[row]
        kernel(address, row * strides[0], shape[-1], mask if mask.flags.carray else mask.copy())


def _mask_on_device(
    logits: torch.Tensor, bitmask: Bitmask, rows: list[int] | None, is_plain: bool
) -> None:
    words = bitmask if isinstance(bitmask, torch.Tensor) else torch.from_numpy(bitmask.copy())
    kernel = cuda.mask_rows if is_plain and cuda.can_run(logits) else portable.mask_rows
    logits, words = (each if each.ndim == 2 else each[None] for each in (logits, words))
    kernel(logits, cuda.upload(words, logits.device), rows)


def _row_count(shape: tuple[int, ...]) -> int | None:
    return 1 if len(shape) == 1 else shape[0] if len(shape) == 2 else None


def _read_indices(indices: Any, count: int) -> list[int]:
    rows = indices.tolist() if hasattr(indices, "tolist") else indices
    if not isinstance(rows, Sequence):
        raise UsageError(f"must be a list of row numbers, not {indices!r:.60}", "indices")
    for row in rows:
        if isinstance(row, bool) or not isinstance(row, int | np.integer) or not 0 <= row < count:
            raise UsageError(
                f"{row!r} is not one of the {count} rows that logits and bitmask both have",
                "indices",
            )
    return sorted({int(row) for row in rows})
