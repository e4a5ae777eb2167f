"""The cases for null, booleans, numbers and strings. Their operations are exact."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar

from ...automata.numeric.sets import NumberSet
from ...automata.regular import terms
from ...automata.regular.derivatives import accepts
from ...automata.regular.terms import ANY_TEXT, UNBOUNDED, Term
from .nodes import ANYTHING, CONSTANT, NUMBER, STRING, every_rival, rivals_by_tag


class Constant(Enum):
    NULL = "null"
    TRUE = "true"
    FALSE = "false"

    @property
    def kind(self) -> int:
        return CONSTANT

    def meet(self, other: Constant) -> Constant | None:
        return self if self is other else None

    def minus(self, other: Constant) -> list[Constant]:
        return [] if self is other else [self]

    def surely_live(self) -> bool:
        return True

    @staticmethod
    def rivals(branches: Sequence[Sequence[Constant]]) -> Iterator[list[Any]]:
        return every_rival(branches)


@dataclass(slots=True, unsafe_hash=True)
class Numbers:
    """A set that is never empty."""

    kind: ClassVar[int] = NUMBER
    members: NumberSet

    def meet(self, other: Numbers) -> Numbers | None:
        members = self.members.meet(other.members)
        return None if members is None else Numbers(members)

    def minus(self, other: Numbers) -> list[Numbers]:
        if self.members.meet(other.members) is None:
            return [self]
        pieces = (self.members.meet(piece) for piece in other.members.outside())
        return [Numbers(piece) for piece in pieces if piece is not None]

    def surely_live(self) -> bool:
        return not self.members.is_empty()

    @staticmethod
    def rivals(branches: Sequence[Sequence[Numbers]]) -> Iterator[list[Any]]:
        return rivals_by_tag(branches, [[c.members.points for c in cases] for cases in branches])

    @staticmethod
    def joined(cases: Sequence[Numbers]) -> tuple[Numbers, ...]:
        """The same union, with its lists of points made one."""
        listed = [c for c in cases if c.members == NumberSet(points=c.members.points or None)]
        points = frozenset(point for case in listed for point in case.members.points or ())
        if len(listed) < 2 or ANY_NUMBER in listed:
            return (ANY_NUMBER,) if ANY_NUMBER in listed else tuple(cases)
        merged = set(listed)
        return (Numbers(NumberSet(points=points)), *(c for c in cases if c not in merged))


@dataclass(slots=True, unsafe_hash=True)
class Strings:
    kind: ClassVar[int] = STRING
    pattern: Term = ANY_TEXT
    least: int = 0
    most: int = UNBOUNDED
    choices: frozenset[str] | None = None
    """If given, these are the members, and the other fields say nothing."""

    def has(self, text: str) -> bool:
        if self.choices is not None:
            return text in self.choices
        return self.least <= len(text) <= self.most and accepts(self.pattern, text)

    def meet(self, other: Strings) -> Strings | None:
        if self.choices is not None and other.choices is not None:
            return _listed(self.choices & other.choices)
        if self.choices is not None or other.choices is not None:
            listed, rule = (self, other) if self.choices is not None else (other, self)
            return _listed(frozenset(filter(rule.has, listed.choices or ())))
        pattern = terms.both([self.pattern, other.pattern])
        least, most = max(self.least, other.least), min(self.most, other.most)
        if max(least, pattern.low) > min(most, pattern.high):
            return None
        return Strings(pattern, least, most)

    def minus(self, other: Strings) -> list[Strings]:
        if self.choices is not None:
            left = _listed(frozenset(text for text in self.choices if not other.has(text)))
            return [] if left is None else [left]
        shared = self.meet(other)
        if shared is None:
            return [self]
        if shared.choices is not None:
            outside = [Strings(terms.complement(terms.literals(shared.choices)))]
        else:
            outside = [Strings(terms.complement(other.pattern))]
            if other.least:
                outside.append(Strings(most=other.least - 1))
            if other.most != UNBOUNDED:
                outside.append(Strings(least=other.most + 1))
        return [piece for each in outside if (piece := self.meet(each)) is not None]

    def surely_live(self) -> bool:
        if self.choices is not None:
            return bool(self.choices)
        if self.pattern is ANY_TEXT:
            return self.least <= self.most
        distance = self.pattern.distance
        return distance is not None and self.least <= distance < min(self.most + 1, UNBOUNDED)

    def language(self) -> Term:
        """The members, but for `most`, which is left to a counter."""
        if self.choices is not None:
            return terms.literals(self.choices)
        if self.least <= self.pattern.low:
            return self.pattern
        return terms.both([self.pattern, terms.length_between(self.least, UNBOUNDED)])

    @staticmethod
    def rivals(branches: Sequence[Sequence[Strings]]) -> Iterator[list[Any]]:
        return rivals_by_tag(branches, [[case.choices for case in cases] for cases in branches])

    @staticmethod
    def joined(cases: Sequence[Strings]) -> tuple[Strings, ...]:
        """The same union, with its lists of choices made one."""
        if ANY_STRING in cases:
            return (ANY_STRING,)
        listed = _listed(frozenset().union(*(case.choices or () for case in cases)))
        rules = tuple(case for case in cases if case.choices is None)
        return rules if listed is None else (listed, *rules)


def _listed(choices: frozenset[str]) -> Strings | None:
    return Strings(choices=choices) if choices else None


NULL, TRUE, FALSE = Constant
ANY_NUMBER = Numbers(NumberSet())
ANY_STRING = Strings()
ANYTHING.listed += (NULL, TRUE, FALSE, ANY_NUMBER, ANY_STRING)
