"""Masks logits in host memory, 32 at a time and without a branch.

A mask word is the predicate of one vector select, so the time does not depend on the mask.
Logits are handled as integers of their own width, which spares numba the half-precision types.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ...automata.jit import Words, inner, unchecked

_SINGLE_FILLER, _HALF_FILLER, _BRAIN_FILLER = 0xFF800000, 0xFC00, 0xFF80
"""The bits of minus infinity in float32, float16 and bfloat16."""


@cache
def kernel_for(dtype: torch.dtype) -> Callable[[int, int, int, Words], None] | None:
    """`kernel(address, offset, width, words)` masks `width` adjacent logits from `offset` on.

    The words must be adjacent, aligned and writable.
    """
    kernels = {torch.float32: _float32, torch.float16: _float16, torch.bfloat16: _bfloat16}
    return None if dtype not in kernels or numba.config.DISABLE_JIT else unchecked(kernels[dtype])


def _selector(bits: int, lanes: int) -> Any:
    """`select(address, word, filler)` overwrites each lane whose bit in `word` is clear."""
    lane = ir.IntType(bits)
    vector = ir.VectorType(lane, lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, word, filler = arguments
        pointer = builder.inttoptr(address, vector.as_pointer())
        flags = builder.trunc(word, ir.IntType(lanes))
        allowed = builder.bitcast(flags, ir.VectorType(ir.IntType(1), lanes))
        first = builder.insert_element(vector(None), builder.trunc(filler, lane), ir.IntType(32)(0))
        fillers = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))
        logits = builder.load(pointer, align=bits // 8, typ=vector)
        builder.store(builder.select(allowed, logits, fillers), pointer, align=bits // 8)
        return context.get_dummy_value()

    def select(context: Any, address: Any, word: Any, filler: Any) -> Any:
        return types.void(types.int64, types.int64, types.int64), emit

    return intrinsic(select)


_select_singles, _select_single = _selector(32, 32), _selector(32, 1)
_select_halves, _select_half = _selector(16, 32), _selector(16, 1)


def _float32(address: int, offset: int, width: int, words: Words) -> None:
    start, whole = address + 4 * offset, width >> 5
    for place in range(whole):
        _select_singles(start + 128 * place, _word(words, place), _SINGLE_FILLER)
    for token in range(32 * whole, width):
        _select_single(start + 4 * token, _word(words, whole) >> (token & 31), _SINGLE_FILLER)


def _float16(address: int, offset: int, width: int, words: Words) -> None:
    _mask_halves(address + 2 * offset, width, words, _HALF_FILLER)


def _bfloat16(address: int, offset: int, width: int, words: Words) -> None:
    _mask_halves(address + 2 * offset, width, words, _BRAIN_FILLER)


@inner
def _mask_halves(start: int, width: int, words: Words, filler: int) -> None:
    whole = width >> 5
    for place in range(whole):
        _select_halves(start + 64 * place, _word(words, place), filler)
    for token in range(32 * whole, width):
        _select_half(start + 2 * token, _word(words, whole) >> (token & 31), filler)


@inner
def _word(words: Words, place: int) -> int:
    return int(words[place]) if place < len(words) else 0
