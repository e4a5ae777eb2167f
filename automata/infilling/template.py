"""Turns byte fragments into a row of characters and gaps.

A character whose bytes are split between fragments and gaps becomes a *fork*: each way to put it
together allows some code points, and lands at some later position.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np

from ..jit import Words
from .kernels import layout as at

Pattern = tuple[int | None, ...]
"""The first bytes of a character. A gap supplies those that are None."""
Way = tuple[int, int, int, int, int]

# Marks are surrogates, which no text holds.
_GAP, _END, _FORK = "\ud800", "\ud801", "\ud802"

_PIECES = re.compile(
    rb"([\x80-\xbf]*)(.*?)([\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2}|)\Z", re.S
)
_RANGES = {2: [(0x80, 0x7FF)], 3: [(0x800, 0xD7FF), (0xE000, 0xFFFF)], 4: [(0x10000, 0x10FFFF)]}


def pieces(fragment: bytes) -> tuple[bytes, bytes, bytes]:
    """The end of a character that begins before it, whole ones, and the start of another."""
    found = _PIECES.match(fragment)
    assert found is not None
    return found[1], found[2], found[3]


class GapTemplate:
    def __init__(self, fragments: Sequence[bytes]) -> None:
        self.forks: dict[int, list[Way]] = {}
        try:
            self.marked = _GAP.join([each.decode() for each in fragments]) + _END
        except UnicodeDecodeError:
            self._add_forks(fragments)

    @cached_property
    def _codes(self) -> Words:
        return np.frombuffer(self.marked.encode("utf-32-le", "surrogatepass"), "<i4")

    def words(self, greedy: bool) -> Words:
        """If `greedy`, each fragment ranks above the gaps before it."""
        codes, size = self._codes, at.STRIDE * len(self.marked)
        words = np.zeros(size + at.STRIDE, np.int32)
        is_gap = codes == ord(_GAP)
        words[at.CODE : size : at.STRIDE] = np.where(is_gap, at.GAP, codes)
        words[size - at.STRIDE + at.CODE] = at.END_OF_TEXT
        if greedy:
            words[at.STRIDE + at.RANK :: at.STRIDE] = is_gap.cumsum()
        lists: list[int] = []
        for index, ways in self.forks.items():
            words[at.STRIDE * index + at.CODE] = -len(words) - len(lists)
            lists += [at.WAY_SIZE * len(ways), *(word for way in ways for word in way)]
        return np.concatenate([words, np.array(lists, np.int32)]) if lists else words

    def first_difference(self, other: GapTemplate) -> int:
        """The first position at which the two do not read alike."""
        size = min(len(self.marked), len(other.marked))
        differs = self._codes[:size] != other._codes[:size]
        index = int(differs.argmax())
        forks = [each for each, ways in self.forks.items() if ways != other.forks.get(each)]
        return at.STRIDE * min([index if differs[index] else size, *forks])

    def fragment_at(self, position: int) -> int:
        return self.marked.count(_GAP, 0, position // at.STRIDE)

    def _add_forks(self, fragments: Sequence[bytes]) -> None:
        self._pieces = [pieces(each) for each in fragments]
        texts = [
            _FORK * bool(head) + _decoded(body) + _FORK * bool(tail)
            for head, body, tail in self._pieces
        ]
        self.marked = _GAP.join(texts) + _END
        self._starts = [0, *accumulate(len(text) + 1 for text in texts)]
        self.forks = {found.start(): [] for found in re.finditer(_FORK, self.marked)}
        for number, (head, _, tail) in enumerate(self._pieces):
            if head and number:
                for length in _RANGES:
                    self.forks[self._starts[number]] += self._into((None,), length, number)
            if tail:
                length = 2 + (tail[0] >= 0xE0) + (tail[0] >= 0xF0)
                ways = self._from_gap(tuple(tail), length, number + 1)
                self.forks[self._starts[number + 1] - 2] += ways

    def _from_gap(self, pattern: Pattern, length: int, number: int) -> Iterator[Way]:
        """The ways to finish a character that has reached the gap before a fragment."""
        if number < len(self._pieces):
            whole = pattern + (None,) * (length - len(pattern))
            yield from _ways(whole, self._starts[number] - 1)
            yield from self._into(pattern, length, number)

    def _into(self, pattern: Pattern, length: int, number: int) -> Iterator[Way]:
        """Those of them that take in the first bytes of that fragment."""
        head, body, tail = self._pieces[number]
        for written in range(length - len(pattern) - len(head) + 1 if head else 0):
            longer = (*pattern, *(None,) * written, *head)
            if len(longer) == length:
                yield from _ways(longer, self._starts[number] + 1)
            elif not (body or tail):
                yield from self._from_gap(longer, length, number + 1)


def _decoded(body: bytes) -> str:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return _FORK  # with no way across


def _ways(pattern: Pattern, landing: int) -> Iterator[Way]:
    fixed = bits = 0
    for number, byte in enumerate(pattern):
        payload = 0x3F if number else 0x7F >> len(pattern)
        fixed = fixed << 6 | (0 if byte is None else payload)
        bits = bits << 6 | (byte or 0) & payload
    for low, high in _RANGES[len(pattern)]:
        yield low, high, fixed, bits, at.STRIDE * landing
