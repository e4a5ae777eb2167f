"""Set algebra over code point ranges. Every result is a canonical `Ranges`."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from .tree import Ranges

_LAST_BEFORE_SURROGATES = 0xD7FF
_FIRST_AFTER_SURROGATES = 0xE000
_LAST_CHAR = 0x10FFFF

ALL_CHARS: Ranges = ((0, _LAST_BEFORE_SURROGATES), (_FIRST_AFTER_SURROGATES, _LAST_CHAR))
"""Every character that UTF-8 can spell."""


def normalise(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """Sorts and merges inclusive ranges, and drops surrogates and empty ranges."""
    merged: list[tuple[int, int]] = []
    end = -2
    for first, last in sorted(ranges):
        if last < first or last <= end:
            continue
        if first <= end + 1:
            merged[-1] = (merged[-1][0], last)
        else:
            merged.append((first, last))
        end = last
    if end <= _LAST_BEFORE_SURROGATES:
        return tuple(merged)
    return intersection(tuple(merged), ALL_CHARS)


def union(*sets: Ranges) -> Ranges:
    return normalise(chain.from_iterable(sets))


def intersection(left: Ranges, right: Ranges) -> Ranges:
    common = []
    i = j = 0
    while i < len(left) and j < len(right):
        first = max(left[i][0], right[j][0])
        last = min(left[i][1], right[j][1])
        if first <= last:
            common.append((first, last))
        if left[i][1] == last:
            i += 1
        else:
            j += 1
    return tuple(common)


def complement(ranges: Ranges) -> Ranges:
    starts = [0, *(last + 1 for _, last in ranges)]
    ends = [*(first - 1 for first, _ in ranges), _LAST_CHAR]
    return normalise(zip(starts, ends, strict=True))


def ranges_of(characters: Iterable[str]) -> Ranges:
    """The set that holds just these characters."""
    return normalise((point, point) for point in map(ord, characters))
