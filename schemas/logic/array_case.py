"""The case for arrays: what each place may hold, and other arrays that it must not be."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from ...automata.regular.terms import UNBOUNDED
from .nodes import ANYTHING, ARRAY, Node, all_of, every_rival, surely_disjoint


class Tally(NamedTuple):
    """How many of the items must belong to a node."""

    node: Node
    least: int
    most: int


@dataclass(slots=True, unsafe_hash=True)
class Arrays:
    kind: ClassVar[int] = ARRAY
    prefix: tuple[Node, ...] = ()
    rest: Node = ANYTHING
    least: int = 0
    most: int = UNBOUNDED
    unique: bool = False
    tallies: tuple[Tally, ...] = ()
    avoid: tuple[Arrays, ...] = ()
    taken: frozenset[Hashable] = frozenset()
    """Under `unique`, the frozen items that are already written."""

    def item(self, index: int) -> Node:
        return self.prefix[index] if index < len(self.prefix) else self.rest

    def family(self) -> Iterator[Arrays]:
        """This case and all that it avoids, at any depth."""
        yield self
        for other in self.avoid:
            yield from other.family()

    def may_end(self) -> bool:
        """Whether the empty array belongs."""
        if self.least or any(tally.least for tally in self.tallies):
            return False
        return not any(other.may_end() for other in self.avoid)

    def surely_live(self) -> bool:
        if self.avoid or self.tallies or self.least > self.most:
            return False
        if self.least == 0:
            return True
        if self.prefix or (self.unique and (self.least > 1 or self.taken)):
            return False
        return bool(self.rest.live)

    def meet(self, other: Arrays) -> Arrays | None:
        if self.surely_apart(other):
            return None
        places = range(max(len(self.prefix), len(other.prefix)))
        return Arrays(
            tuple(all_of([self.item(index), other.item(index)]) for index in places),
            all_of([self.rest, other.rest]),
            max(self.least, other.least),
            min(self.most, other.most),
            self.unique or other.unique,
            tuple(dict.fromkeys(self.tallies + other.tallies)),
            tuple(dict.fromkeys(self.avoid + other.avoid)),
            self.taken | other.taken,
        )

    def minus(self, other: Arrays) -> list[Arrays]:
        if self.surely_apart(other):
            return [self]
        if other in (self, ANY_ARRAY):
            return []
        return [replace(self, avoid=(*self.avoid, other))]

    def surely_apart(self, other: Arrays) -> bool:
        least = max(self.least, other.least)
        if least > min(self.most, other.most):
            return True
        places = range(min(least, max(len(self.prefix), len(other.prefix)) + 1))
        return any(surely_disjoint(self.item(index), other.item(index)) for index in places)

    @staticmethod
    def rivals(branches: Sequence[Sequence[Arrays]]) -> Iterator[list[Any]]:
        return every_rival(branches)


ANY_ARRAY = Arrays()
ANYTHING.listed += (ANY_ARRAY,)
