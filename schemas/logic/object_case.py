"""The case for objects: what each key may hold, and other objects that it must not be."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from ...automata.regular import terms
from ...automata.regular.derivatives import accepts
from ...automata.regular.terms import ANY_TEXT, NO_TEXT, UNBOUNDED, Term
from .nodes import (
    ANYTHING,
    NOTHING,
    OBJECT,
    Node,
    all_of,
    every_rival,
    listed_scalars,
    rivals_by_tag,
    surely_disjoint,
    surely_within,
)

NO_OTHER_KEYS = ((ANY_TEXT, NOTHING),)
"""The rules of an object that holds only its names."""

_FEW_BRANCHES = 3


@dataclass(slots=True, eq=False)
class Objects:
    kind: ClassVar[int] = OBJECT
    named: Mapping[str, Node]
    """All that holds for each of these keys, in declared order. Required keys are among them."""
    required: frozenset[str] = frozenset()
    rules: tuple[tuple[Term, Node], ...] = ()
    """For the other keys: one in the language must hold a value of the node."""
    least: int = 0
    most: int = UNBOUNDED
    declares: bool = False
    """Whether the schema lists properties, so that the writing profile allows no others..."""
    invited: Term = NO_TEXT
    """...except these, which the schema asks for."""
    avoid: tuple[Objects, ...] = ()
    taken: frozenset[str] = frozenset()
    """Keys outside `named` that are already written."""
    in_turn: bool = False
    """Whether it is written with its required keys in order, and the others anywhere."""

    def value_of(self, key: str) -> Node:
        node = self.named.get(key)
        if node is not None:
            return node
        if not self.rules:
            return ANYTHING
        return all_of([node for keys, node in self.rules if accepts(keys, key)])

    def family(self) -> Iterator[Objects]:
        """This case and all that it avoids, at any depth."""
        yield self
        for other in self.avoid:
            yield from other.family()

    def may_end(self) -> bool:
        """Whether the empty object belongs."""
        return not (self.required or self.least or any(other.may_end() for other in self.avoid))

    def surely_live(self) -> bool:
        if self.avoid or not self.least <= len(self.required) <= self.most:
            return False
        named = self.named
        for key in self.required:  # noqa: SIM110 - a generator costs more, once per subschema
            if not named[key].live:
                return False
        return True

    def meet(self, other: Objects) -> Objects | None:
        if self.surely_apart(other):
            return None
        named = {key: all_of([node, other.value_of(key)]) for key, node in self.named.items()}
        for key, node in other.named.items():
            if key not in named:
                named[key] = all_of([self.value_of(key), node])
        met = Objects(
            named,
            self.required | other.required,
            tuple(dict.fromkeys(self.rules + other.rules)),
            max(self.least, other.least),
            min(self.most, other.most),
            self.declares or other.declares,
            terms.union([self.invited, other.invited]),
            (),
            self.taken | other.taken,
        )
        for banned in dict.fromkeys(self.avoid + other.avoid):
            if not met.surely_apart(banned):
                if met.surely_within(banned):
                    return None
                met.avoid += (banned,)
        return met

    def minus(self, other: Objects) -> list[Objects]:
        if self.surely_apart(other):
            return [self]
        if self.surely_within(other):
            return []
        return [replace(self, avoid=(*self.avoid, other))]

    def surely_apart(self, other: Objects) -> bool:
        required = self.required | other.required
        if max(self.least, other.least, len(required)) > min(self.most, other.most):
            return True
        return any(surely_disjoint(self.value_of(key), other.value_of(key)) for key in required)

    def surely_within(self, other: Objects) -> bool:
        if self is other:
            return True
        if other.rules or other.avoid or not other.required <= self.required:
            return False
        if other.least > max(self.least, len(self.required)) or other.most < self.most:
            return False
        return all(surely_within(self.value_of(key), node) for key, node in other.named.items())

    def _tags(self, key: str) -> frozenset[object] | None:
        """The scalars that `key` must hold one of, if the case says so."""
        return listed_scalars(self.named[key]) if key in self.required else None

    @staticmethod
    def rivals(branches: Sequence[Sequence[Objects]]) -> Iterator[list[Any]]:
        if len(branches) > _FEW_BRANCHES:
            first, last = branches[0][0], branches[-1][0]
            for key in sorted(first.required & last.required):
                if first._tags(key) not in (None, last._tags(key)):
                    tags = [[case._tags(key) for case in cases] for cases in branches]
                    return rivals_by_tag(branches, tags)
        return every_rival(branches)


ANY_OBJECT = Objects({})
ANYTHING.listed += (ANY_OBJECT,)
