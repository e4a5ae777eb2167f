"""Kernel helpers that follow a DFA whose current row is built."""

from __future__ import annotations

from ..jit import Words, inner
from . import layout as at
from .decoding import PIECES, piece


@inner
def _span_of(table: Words, partition: int, code: int) -> int:
    low, high = 0, table[partition + at.SPAN_COUNT]
    while high - low > 1:
        middle = (low + high) >> 1
        if table[partition + at.SPAN_STARTS + middle] <= code:
            low = middle
        else:
            high = middle
    return low


@inner
def target_of(table: Words, row: int, code: int) -> int:
    """The state that a character leads to, or 0."""
    partition = table[row + at.ROW_PARTITION]
    if code < 0x80:
        return int(table[row + at.ROW_TARGETS + table[partition + code]])
    classes = partition + at.SPAN_STARTS + table[partition + at.SPAN_COUNT]
    return int(table[row + at.ROW_TARGETS + table[classes + _span_of(table, partition, code)]])


@inner
def distance_after(table: Words, row: int, pending: int, spelling: int) -> int:
    """The least distance to a match once the pending character is whole, or NO_BOUND."""
    partition = table[row + at.ROW_PARTITION]
    spans = table[partition + at.SPAN_COUNT]
    starts = partition + at.SPAN_STARTS
    least = at.NO_BOUND
    for number in range(PIECES):
        low, high = piece(pending, spelling, number)
        if low > high:
            continue
        span = _span_of(table, partition, low)
        while span < spans and table[starts + span] <= high:
            target = table[row + at.ROW_TARGETS + table[starts + spans + span]]
            if target:
                least = min(least, table[target + at.DISTANCE])
                if least == 0:
                    return 0
            span += 1
    return least
