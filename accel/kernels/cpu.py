"""Masks logits in host memory, 32 at a time.

A mask word is the predicate of one vector select. Where most words allow all their tokens, as
inside a string, only the others are visited.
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
_BLOCK, _MOST_VISITED = 32, 24
"""Words looked at together. If more of them forbid a token, a straight run is faster."""


@cache
def kernel_for(dtype: torch.dtype) -> Callable[[int, int, int, Words], None] | None:
    """`kernel(address, offset, width, words)` masks `width` adjacent logits from `offset` on.

    The words must be adjacent, aligned and writable.
    """
    kernels = {
        torch.float32: mask_float32,
        torch.float16: mask_float16,
        torch.bfloat16: mask_bfloat16,
    }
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


@intrinsic  # type: ignore[untyped-decorator]
def _forbidding(context: Any, address: Any) -> Any:
    """A bit for each of the `_BLOCK` words at `address` that forbids a token."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), _BLOCK)
        words = builder.load(
            builder.inttoptr(arguments[0], vector.as_pointer()), align=4, typ=vector
        )
        flags = builder.icmp_signed("!=", words, vector([-1] * _BLOCK))
        return builder.zext(builder.bitcast(flags, ir.IntType(_BLOCK)), ir.IntType(64))

    return types.int64(types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def _count_bits(context: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


_select_singles, _select_single = _selector(32, 32), _selector(32, 1)
_select_halves, _select_half = _selector(16, 32), _selector(16, 1)


def mask_float32(address: int, offset: int, width: int, words: Words) -> None:
    _mask(address + 4 * offset, 4, width, words, words.ctypes.data, _SINGLE_FILLER)


def mask_float16(address: int, offset: int, width: int, words: Words) -> None:
    _mask(address + 2 * offset, 2, width, words, words.ctypes.data, _HALF_FILLER)


def mask_bfloat16(address: int, offset: int, width: int, words: Words) -> None:
    _mask(address + 2 * offset, 2, width, words, words.ctypes.data, _BRAIN_FILLER)


@inner
def _mask(start: int, size: int, width: int, words: Words, words_at: int, filler: int) -> None:
    whole = width >> 5
    in_blocks = min(whole, len(words)) // _BLOCK * _BLOCK
    for first in range(0, in_blocks, _BLOCK):
        forbidding = _forbidding(words_at + 4 * first)
        if _count_bits(forbidding) > _MOST_VISITED:
            for place in range(first, first + _BLOCK):
                _select(start, size, place, words[place], filler)
            continue
        while forbidding:
            place = first + _count_bits(~forbidding & (forbidding - 1))
            _select(start, size, place, words[place], filler)
            forbidding &= forbidding - 1
    for place in range(in_blocks, whole):
        _select(start, size, place, _word(words, place), filler)
    for token in range(32 * whole, width):
        if size == 4:
            _select_single(start + 4 * token, _word(words, whole) >> (token & 31), filler)
        else:
            _select_half(start + 2 * token, _word(words, whole) >> (token & 31), filler)


@inner
def _select(start: int, size: int, place: int, word: int, filler: int) -> None:
    if size == 4:
        _select_singles(start + 128 * place, word, filler)
    else:
        _select_halves(start + 64 * place, word, filler)


@inner
def _word(words: Words, place: int) -> int:
    return int(words[place]) if place < len(words) else 0
