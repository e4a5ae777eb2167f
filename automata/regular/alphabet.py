"""Splits the code points into the classes that a state cannot tell apart."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Set
from typing import Generic, TypeVar

from ...grammar.regex.tree import Ranges

Label = TypeVar("Label", bound=Hashable)

CODE_POINTS = 0x110000
SURROGATES = range(0xD800, 0xE000)

# Where a class is free to choose, examples read best in this order.
_FAVOURITES = (
    *((0x61, 0x7A), (0x30, 0x39), (0x41, 0x5A)),
    *((0x23, 0x2F), (0x3A, 0x40), (0x5B, 0x5B), (0x5D, 0x60), (0x7B, 0x7E), (0x20, 0x21)),
)
_THE_REST = ((0x7F, 0xD7FF), (0xE000, 0x10FFFF), (0x22, 0x22), (0x5C, 0x5C), (0, 0x1F))


class Classes(Generic[Label]):
    """The coarsest classes that keep the given sets apart. Surrogates form no class."""

    __slots__ = ("examples", "members", "sizes", "span_classes", "span_starts")

    def __init__(self, sets: Mapping[Label, Ranges]) -> None:
        toggles = defaultdict[int, int](int, {0: 0})  # a bit for each set
        for number, ranges in enumerate(sets.values()):
            for low, high in ranges:
                toggles[low] ^= 1 << number
                toggles[high + 1] ^= 1 << number
        toggles.pop(CODE_POINTS, None)

        self.span_starts: list[int] = []
        self.span_classes: list[int] = []
        self.sizes: list[int] = []
        self.examples: list[int] = []
        numbers: dict[int, int] = {}
        ranks: list[tuple[int, int]] = []
        inside = 0
        starts = sorted(toggles)
        for start, stop in zip(starts, [*starts[1:], CODE_POINTS], strict=True):
            inside ^= toggles[start]
            if start in SURROGATES:
                start = SURROGATES.stop
            if start >= stop:
                continue
            number = numbers.setdefault(inside, len(numbers))
            if number == len(ranks):
                ranks.append(_best_example(start, stop - 1))
                self.sizes.append(0)
            elif start < 0x80 or ranks[number][1] < 0x20:
                ranks[number] = min(ranks[number], _best_example(start, stop - 1))
            self.sizes[number] += stop - start
            self.span_starts.append(start)
            self.span_classes.append(number)
        labels = list(sets)
        self.members = [frozenset(map(labels.__getitem__, _set_bits(each))) for each in numbers]
        self.examples = [code for _, code in ranks]

    def class_of(self, code: int) -> int:
        return self.span_classes[bisect_right(self.span_starts, code) - 1]

    def codes(self, classes: Set[int]) -> Iterator[tuple[int, int]]:
        """The code points of these classes, each with its class, best examples first."""
        for low, high in (*_FAVOURITES, *_THE_REST):
            span = bisect_right(self.span_starts, low) - 1
            while low <= high:
                span += 1
                stop = self.span_starts[span] if span < len(self.span_starts) else CODE_POINTS
                if (number := self.span_classes[span - 1]) in classes:
                    yield from ((code, number) for code in range(low, min(stop, high + 1)))
                low = stop


def _set_bits(bits: int) -> Iterator[int]:
    while bits:
        yield (number := bits.bit_length() - 1)
        bits ^= 1 << number


def _best_example(low: int, high: int) -> tuple[int, int]:
    if low < 0x80:
        for rank, (first, last) in enumerate(_FAVOURITES):
            if low <= last and first <= high:
                return rank, max(low, first)
    return len(_FAVOURITES) + (low < 0x20), low


def example_rank(code: int) -> tuple[int, int]:
    """Sorts characters from the best to the worst to write in an example."""
    return _best_example(code, code)


Partition = Classes[Hashable]
