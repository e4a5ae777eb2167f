"""The innermost loops. Each keeps a few rows of sums in registers, and adds to every row one of
its own numbers times vectors that all rows share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .layout import BFLOAT16, FLOAT16, FLOAT32, LANES, PANEL, ROWS_AT_ONCE, TILE, WIDENS_HALVES
from .vectors import FLOAT, FLOATS, INT, WORD, WORDS, call, fused, instruction, read, spread, write

_VECTOR_BYTES = 4 * LANES


def _sums(
    builder: Any,
    starts: list[list[Any]],
    steps: Any,
    operands: Callable[[Any], tuple[list[Any], list[Any]]],
) -> list[list[Any]]:
    """`operands` gives a step's vectors, and the address of each row's number."""
    slots = [[cgutils.alloca_once_value(builder, each) for each in row] for row in starts]
    with cgutils.for_range(builder, steps) as loop:
        vectors, addresses = operands(loop.index)
        for row, address in zip(slots, addresses, strict=True):
            number = spread(builder, read(builder, address, FLOAT))
            for slot, vector in zip(row, vectors, strict=True):
                builder.store(fused(builder, number, vector, builder.load(slot)), slot)
    return [[builder.load(slot) for slot in row] for row in slots]


def _at(builder: Any, address: Any, index: Any, stride: Any) -> Any:
    index, stride = (INT(each) if isinstance(each, int) else each for each in (index, stride))
    return builder.add(address, builder.mul(index, stride))


def _widened(builder: Any, kind: int, panel: Any, step: Any) -> list[Any]:
    address = _at(builder, panel, step, PANEL * (4 if kind == FLOAT32 else 2))
    if kind == FLOAT32:
        return [read(builder, address, FLOATS, half * _VECTOR_BYTES) for half in range(2)]
    if kind == FLOAT16:
        halves = ir.VectorType(ir.HalfType(), LANES)
        return [
            builder.fpext(read(builder, address, halves, half * 2 * LANES), FLOATS)
            for half in range(2)
        ]
    pairs = read(builder, address, WORDS)  # A bfloat16 is the upper half of a float.
    low, high = (
        builder.shl(pairs, WORDS([16] * LANES)),
        builder.and_(pairs, WORDS([-65536] * LANES)),
    )
    return [builder.bitcast(low, FLOATS), builder.bitcast(high, FLOATS)]


@instruction("iiiiiiiiiiii", "")
def multiply(builder: Any, kind: Any, tokens: Any, *arguments: Any) -> None:
    """`target = start + source @ panel` for up to TILE tokens. It prefetches from `ahead` on."""
    source, source_stride, panel, depth, start, start_stride, target, target_stride = arguments[:8]
    ahead, ahead_step = arguments[8:]

    def emit(stored: int, rows: int) -> None:
        def operands(step: Any) -> tuple[list[Any], list[Any]]:
            wanted = builder.inttoptr(_at(builder, ahead, step, ahead_step), cgutils.voidptr_t)
            call(builder, "llvm.prefetch.p0", ir.VoidType(), wanted, WORD(0), WORD(2), WORD(1))
            return _widened(builder, stored, panel, step), [
                _at(builder, each, step, 4) for each in sources
            ]

        sources = [_at(builder, source, row, source_stride) for row in range(rows)]
        places = [(row, half * _VECTOR_BYTES) for row in range(rows) for half in range(2)]
        firsts = [
            read(builder, _at(builder, start, row, start_stride), FLOATS, at) for row, at in places
        ]
        found = _sums(
            builder, [firsts[2 * row : 2 * row + 2] for row in range(rows)], depth, operands
        )
        for row, at in places:
            write(builder, _at(builder, target, row, target_stride), found[row][at > 0], at)

    end = builder.append_basic_block()
    switch = builder.switch(_at(builder, tokens, kind, TILE), end)
    for stored in (BFLOAT16, FLOAT16, FLOAT32) if WIDENS_HALVES else (BFLOAT16, FLOAT32):
        for rows in range(1, TILE + 1):
            switch.add_case(stored * TILE + rows, block := builder.append_basic_block())
            builder.position_at_end(block)
            emit(stored, rows)
            builder.branch(end)
    builder.position_at_end(end)


@instruction("iiiii", "")
def score_keys(builder: Any, cache: Any, slots: Any, queries: Any, size: Any, scores: Any) -> None:
    """For ROWS_AT_ONCE keys. Each lane is a query."""
    keys = [builder.add(cache, read(builder, slots, INT, 8 * row)) for row in range(ROWS_AT_ONCE)]

    def operands(step: Any) -> tuple[list[Any], list[Any]]:
        vector = read(builder, _at(builder, queries, step, _VECTOR_BYTES), FLOATS)
        return [vector], [_at(builder, key, step, 4) for key in keys]

    for row, (found,) in enumerate(_sums(builder, [[FLOATS(None)]] * ROWS_AT_ONCE, size, operands)):
        write(builder, scores, found, row * _VECTOR_BYTES)


@instruction("iiiiiv", "")
def mix_values(
    builder: Any, cache: Any, slots: Any, keys: Any, weights: Any, sums: Any, fading: Any
) -> None:
    """Adds ROWS_AT_ONCE dimensions of the values to `sums`, which first fade."""

    def operands(step: Any) -> tuple[list[Any], list[Any]]:
        value = builder.add(cache, read(builder, _at(builder, slots, step, 8), INT))
        vector = read(builder, _at(builder, weights, step, _VECTOR_BYTES), FLOATS)
        return [vector], [_at(builder, value, row, 4) for row in range(ROWS_AT_ONCE)]

    earlier = (read(builder, sums, FLOATS, row * _VECTOR_BYTES) for row in range(ROWS_AT_ONCE))
    starts = [[builder.fmul(each, fading)] for each in earlier]
    for row, (found,) in enumerate(_sums(builder, starts, keys, operands)):
        write(builder, sums, found, row * _VECTOR_BYTES)
