"""Cheap, one-sided tests that a node has more values than one array could use up."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ...automata.regular.reach import PLENTY, has_plenty
from ...automata.regular.terms import ANY_TEXT, UNBOUNDED
from ...grammar import Limits
from ..logic.nodes import ARRAY, NUMBER, STRING, Node
from ..logic.object_case import Objects
from .arrays import is_uniform
from .classes import IsLive
from .scalars import string_rule

_DEEPEST_LOOK = 3


def has_plenty_of_strings(node: Node, limits: Limits) -> bool:
    for case in node.cases(STRING):
        if not case.choices and (rule := string_rule(case, limits)):
            pattern, _, most = rule
            if (
                most > 0
                if pattern is ANY_TEXT
                else most == UNBOUNDED and has_plenty(pattern, limits)
            ):
                return True
    return False


def has_plenty_of_numbers(node: Node) -> bool:
    for case in node.cases(NUMBER):
        low, high, step = case.members.low, case.members.high, case.members.step
        if case.members.points is None and case.surely_live():
            is_wide = low is None or high is None
            if is_wide or (not case.members.bad_steps and high - low > PLENTY * (step or 1e-9)):
                return True
    return False


class Plenty:
    """Looks at the containers of one style of writing."""

    def __init__(
        self, object_shapes: Callable[[Node], Sequence[Objects]], is_live: IsLive, limits: Limits
    ) -> None:
        self._object_shapes = object_shapes
        self._is_live = is_live
        self._limits = limits
        self._known: dict[tuple[Node, int], frozenset[str]] = {}

    def openings(self, node: Node, depth: int = 0) -> frozenset[str]:
        """Texts that plenty of the node's values begin with."""
        if (node, depth) not in self._known:
            found = set()
            if has_plenty_of_strings(node, self._limits):
                found |= {"", '"'}
            if has_plenty_of_numbers(node):
                found |= {""}
            if depth < _DEEPEST_LOOK and any(self._objects(node, depth + 1)):
                found |= {"", "{", '{"'}
            if depth < _DEEPEST_LOOK and any(self._arrays(node, depth + 1)):
                found |= {"", "["}
            self._known[node, depth] = frozenset(found)
        return self._known[node, depth]

    def _objects(self, node: Node, depth: int) -> Iterator[bool]:
        for case in self._object_shapes(node):
            if not case.avoid and case.most > len(case.required):
                yield not case.rules
                yield from (bool(self.openings(value, depth)) for value in case.named.values())

    def _arrays(self, node: Node, depth: int) -> Iterator[bool]:
        for case in node.cases(ARRAY):
            if is_uniform(case) and case.most >= max(case.least, 1):
                yield case.most == UNBOUNDED and not case.unique and self._is_live(case.rest)
                yield bool(self.openings(case.rest, depth))
