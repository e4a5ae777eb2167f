"""The innermost loops. Each keeps a few rows of sums in registers, and adds to every row one of
its own numbers times vectors that all rows share."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .layout import (
    BFLOAT16,
    BFLOAT16_PAIRS,
    BLOCK,
    BLOCK_BYTES,
    FLOAT16,
    FLOAT32,
    HAS_BFLOAT16_DOTS,
    HAS_INT8_DOTS,
    INT8,
    LANES,
    PANEL,
    ROWS_AT_ONCE,
    TILE,
    WIDENS_HALVES,
)
from .vectors import FLOAT, FLOATS, INT, WORD, WORDS, call, fused, instruction, read, spread, write

Rows = list[list[Any]]

_VECTOR_BYTES = 4 * LANES
_STEP_BYTES = {
    BFLOAT16: 2 * PANEL,
    FLOAT16: 2 * PANEL,
    FLOAT32: 4 * PANEL,
    BFLOAT16_PAIRS: 4 * PANEL,
    INT8: (BLOCK + 2) * PANEL,
}


def _loop(builder: Any, starts: Rows, steps: Any, advance: Callable[[Any, Rows], Rows]) -> Rows:
    slots = [[cgutils.alloca_once_value(builder, each) for each in row] for row in starts]

    def held() -> Rows:
        return [[builder.load(slot) for slot in row] for row in slots]

    with cgutils.for_range(builder, steps) as loop:
        for slot, value in zip(chain(*slots), chain(*advance(loop.index, held())), strict=True):
            builder.store(value, slot)
    return held()


def _added(
    builder: Any,
    sums: Rows,
    vectors: list[Any],
    numbers: list[Any],
    add: Callable[..., Any] = fused,
) -> Rows:
    """Each row gains the vectors, times the number at its address."""
    found = []
    for row, address in zip(sums, numbers, strict=True):
        number = spread(builder, read(builder, address, FLOAT))
        found.append([add(builder, number, *pair) for pair in zip(vectors, row, strict=True)])
    return found


def _at(builder: Any, address: Any, index: Any, stride: Any) -> Any:
    index, stride = (INT(each) if isinstance(each, int) else each for each in (index, stride))
    return builder.add(address, builder.mul(index, stride))


def _pair(builder: Any, address: Any, kind: Any) -> list[Any]:
    size = LANES * (2 if isinstance(kind.element, ir.HalfType) else 4)
    return [read(builder, address, kind, half * size) for half in range(2)]


def _widened(builder: Any, kind: int, address: Any) -> list[Any]:
    if kind in (FLOAT32, BFLOAT16_PAIRS):
        return _pair(builder, address, FLOATS)
    if kind == FLOAT16:
        halves = _pair(builder, address, ir.VectorType(ir.HalfType(), LANES))
        return [builder.fpext(each, FLOATS) for each in halves]
    pairs = read(builder, address, WORDS)  # A bfloat16 is the upper half of a float.
    low, high = (
        builder.shl(pairs, WORDS([16] * LANES)),
        builder.and_(pairs, WORDS([-65536] * LANES)),
    )
    return [builder.bitcast(low, FLOATS), builder.bitcast(high, FLOATS)]


def _pair_dots(builder: Any, first: Any, second: Any, addend: Any) -> Any:
    words = (builder.bitcast(each, WORDS) for each in (first, second))
    return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, addend, *words)


def _byte_dots(builder: Any, unsigned: Any, signed: Any, addend: Any) -> Any:
    """Each lane gains the dot product of its four bytes."""
    if HAS_INT8_DOTS:
        return call(
            builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", WORDS, addend, unsigned, signed
        )
    shorts, wide = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(WORD, 2 * LANES)
    eight, unsigned, signed = (
        shorts([8] * 2 * LANES),
        builder.bitcast(unsigned, shorts),
        builder.bitcast(signed, shorts),
    )
    for shift in (eight, shorts(None)):
        first = builder.lshr(builder.shl(unsigned, shift), eight)
        second = builder.ashr(builder.shl(signed, shift), eight)
        products = builder.mul(builder.sext(first, wide), builder.sext(second, wide))
        halves = (
            builder.shuffle_vector(products, products, WORDS(list(range(odd, 2 * LANES, 2))))
            for odd in range(2)
        )
        addend = builder.add(addend, builder.add(*halves))
    return addend


def _add_block(builder: Any, sums: Rows, weights: Any, sources: list[Any]) -> Rows:
    def word(address: Any, offset: int) -> Any:
        return builder.bitcast(spread(builder, read(builder, address, FLOAT, offset)), WORDS)

    dots = [[word(source, BLOCK + 4)] * 2 for source in sources]
    for quad in range(BLOCK // 4):
        pair = _pair(builder, _at(builder, weights, quad, 4 * PANEL), WORDS)
        dots = [
            [
                _byte_dots(builder, each, word(source, 4 * quad), dot)
                for each, dot in zip(pair, row, strict=True)
            ]
            for source, row in zip(sources, dots, strict=True)
        ]
    scales, found = _widened(builder, BFLOAT16, _at(builder, weights, BLOCK, PANEL)), []
    for source, row, earlier in zip(sources, dots, sums, strict=True):
        own = spread(builder, read(builder, source, FLOAT, BLOCK))
        terms = zip(row, scales, earlier, strict=True)
        found.append(
            [
                fused(builder, builder.sitofp(dot, FLOATS), builder.fmul(own, scale), total)
                for dot, scale, total in terms
            ]
        )
    return found


@instruction("iiiiiiiiiiii", "")
def multiply(builder: Any, kind: Any, tokens: Any, *arguments: Any) -> None:
    """`target = start + source @ panel` for one tile of tokens. It prefetches from `ahead` on."""
    source, source_stride, panel, steps, start, start_stride, target, target_stride = arguments[:8]
    ahead, ahead_step = arguments[8:]

    def emit(stored: int, rows: int) -> None:
        size = _STEP_BYTES[stored]
        lines, sources = (
            -(-size // 64),
            [_at(builder, source, row, source_stride) for row in range(rows)],
        )
        line_step = builder.udiv(ahead_step, INT(lines))

        def advance(step: Any, sums: Rows) -> Rows:
            for line in range(lines):
                wanted = _at(builder, _at(builder, ahead, step, ahead_step), line, line_step)
                pointer = builder.inttoptr(wanted, cgutils.voidptr_t)
                call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, WORD(0), WORD(2), WORD(1))
            weights = _at(builder, panel, step, size)
            numbers = [
                _at(builder, each, step, BLOCK_BYTES if stored == INT8 else 4) for each in sources
            ]
            if stored == INT8:
                return _add_block(builder, sums, weights, numbers)
            add = _pair_dots if stored == BFLOAT16_PAIRS else fused
            return _added(builder, sums, _widened(builder, stored, weights), numbers, add)

        starts = [
            _pair(builder, _at(builder, start, row, start_stride), FLOATS) for row in range(rows)
        ]
        for row, found in enumerate(_loop(builder, starts, steps, advance)):
            for half, vector in enumerate(found):
                write(
                    builder, _at(builder, target, row, target_stride), vector, half * _VECTOR_BYTES
                )

    end = builder.append_basic_block()
    switch = builder.switch(_at(builder, tokens, kind, TILE), end)
    lacks = {FLOAT16: not WIDENS_HALVES, BFLOAT16_PAIRS: not HAS_BFLOAT16_DOTS}
    for stored in (each for each in _STEP_BYTES if not lacks.get(each)):
        for rows in range(1, TILE // (1 + (stored == INT8)) + 1):
            switch.add_case(stored * TILE + rows, block := builder.append_basic_block())
            builder.position_at_end(block)
            emit(stored, rows)
            builder.branch(end)
    builder.position_at_end(end)


@instruction("ii", "")
def narrow_to_bfloat16(builder: Any, source: Any, target: Any) -> None:
    """One block, rounded to the nearest."""
    words = ir.VectorType(WORD, BLOCK)
    rounded = builder.lshr(
        builder.add(read(builder, source, words), words([0x8000] * BLOCK)), words([16] * BLOCK)
    )
    write(builder, target, builder.trunc(rounded, ir.VectorType(ir.IntType(16), BLOCK)))


@instruction("ii", "")
def narrow_to_int8(builder: Any, source: Any, target: Any) -> None:
    """One block, scaled so that its largest number is 127."""
    floats, words = ir.VectorType(FLOAT, BLOCK), ir.VectorType(WORD, BLOCK)
    sizes = builder.and_(read(builder, source, words), words([0x7FFFFFFF] * BLOCK))
    largest = builder.bitcast(
        call(builder, f"llvm.vector.reduce.umax.v{BLOCK}i32", WORD, sizes), FLOAT
    )
    scale = builder.fadd(builder.fmul(largest, FLOAT(1 / 127)), FLOAT(1e-30))
    inverse = builder.insert_element(floats(None), builder.fdiv(FLOAT(1), scale), WORD(0))
    scaled = builder.fmul(
        read(builder, source, floats), builder.shuffle_vector(inverse, inverse, words(None))
    )
    # Adding this leaves the nearest integer in the low bits.
    shifted = builder.bitcast(builder.fadd(scaled, floats([1.5 * 2**23] * BLOCK)), words)
    levels = builder.trunc(shifted, ir.VectorType(ir.IntType(8), BLOCK))
    total = call(builder, f"llvm.vector.reduce.add.v{BLOCK}i32", WORD, builder.sext(levels, words))
    for offset, value in ((0, levels), (BLOCK, scale), (BLOCK + 4, builder.mul(total, WORD(-128)))):
        write(builder, target, value, offset)


@instruction("iiiii", "")
def score_keys(builder: Any, cache: Any, slots: Any, queries: Any, size: Any, scores: Any) -> None:
    """For ROWS_AT_ONCE keys. Each lane is a query."""
    keys = [builder.add(cache, read(builder, slots, INT, 8 * row)) for row in range(ROWS_AT_ONCE)]

    def advance(step: Any, earlier: Rows) -> Rows:
        vector = read(builder, _at(builder, queries, step, _VECTOR_BYTES), FLOATS)
        return _added(builder, earlier, [vector], [_at(builder, key, step, 4) for key in keys])

    for row, (found,) in enumerate(_loop(builder, [[FLOATS(None)]] * ROWS_AT_ONCE, size, advance)):
        write(builder, scores, found, row * _VECTOR_BYTES)


@instruction("iiiiiv", "")
def mix_values(
    builder: Any, cache: Any, slots: Any, keys: Any, weights: Any, sums: Any, fading: Any
) -> None:
    """Adds ROWS_AT_ONCE dimensions of the values to `sums`, which first fade."""

    def advance(step: Any, earlier: Rows) -> Rows:
        value = builder.add(cache, read(builder, _at(builder, slots, step, 8), INT))
        vector = read(builder, _at(builder, weights, step, _VECTOR_BYTES), FLOATS)
        return _added(
            builder, earlier, [vector], [_at(builder, value, row, 4) for row in range(ROWS_AT_ONCE)]
        )

    earlier = (read(builder, sums, FLOATS, row * _VECTOR_BYTES) for row in range(ROWS_AT_ONCE))
    starts = [[builder.fmul(each, fading)] for each in earlier]
    for row, (found,) in enumerate(_loop(builder, starts, keys, advance)):
        write(builder, sums, found, row * _VECTOR_BYTES)
