"""Splits the code points into the classes that a state cannot tell apart."""

from __future__ import annotations

from bisect import bisect_right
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
        toggles: dict[int, list[Label]] = {0: []}
        for label, ranges in sets.items():
            for low, high in ranges:
                toggles.setdefault(low, []).append(label)
                toggles.setdefault(high + 1, []).append(label)
        toggles.pop(CODE_POINTS, None)

        self.span_starts: list[int] = []
        self.span_classes: list[int] = []
        self.sizes: list[int] = []
        self.examples: list[int] = []
        numbers: dict[frozenset[Label], int] = {}
        ranks: list[tuple[int, int]] = []
        inside: frozenset[Label] = frozenset()
        starts = sorted(toggles)
        for start, stop in zip(starts, [*starts[1:], CODE_POINTS], strict=True):
            inside = inside.symmetric_difference(toggles[start])
            if start in SURROGATES:
                start = SURROGATES.stop
            if start >= stop:
                continue
            number = numbers.setdefault(inside, len(numbers))
            rank = _best_example(start, stop - 1)
            if number == len(ranks):
                ranks.append(rank)
                self.sizes.append(0)
            ranks[number] = min(ranks[number], rank)
            self.sizes[number] += stop - start
            self.span_starts.append(start)
            self.span_classes.append(number)
        self.members = list(numbers)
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
