"""Cheap lower bounds on how many values a node has. They stop at PLENTY."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from ...automata.numeric.sets import NumberSet
from ...automata.regular.reach import PLENTY, count_matches
from ...automata.regular.terms import ANY_TEXT
from ...grammar import Limits
from ..logic.array_case import Arrays
from ..logic.nodes import ARRAY, CONSTANT, NUMBER, STRING, Node
from ..logic.object_case import Objects
from ..logic.scalar_cases import Strings
from .scalars import string_rule

_DEEPEST_LOOK = 3
_FURTHEST_LOOK = PLENTY.bit_length()


class Plenty:
    """Counts the objects that `object_cases` gives, so one style of writing has its own."""

    def __init__(self, object_cases: Callable[[Node], Sequence[Objects]], limits: Limits) -> None:
        self._object_cases = object_cases
        self._limits = limits
        self._counts: dict[tuple[Node, int], tuple[int, ...]] = {}

    def count(self, node: Node, depth: int = 0) -> int:
        return min(len(node.cases(CONSTANT)) + sum(self._by_kind(node, depth)), PLENTY)

    def begin_with(self, node: Node, opening: str) -> bool:
        """True only if plenty of the node's values begin with this text."""
        numbers, strings, arrays, objects = self._by_kind(node, 0)
        counts = {'"': strings, "[": arrays, "{": objects, '{"': objects}
        return (counts.get(opening, 0) if opening else max(numbers, *counts.values())) >= PLENTY

    def in_case(self, case: Objects | Arrays, depth: int = 1) -> int:
        if case.avoid or case.least > case.most:
            return 0
        count = (
            self._objects(case, depth) if isinstance(case, Objects) else self._arrays(case, depth)
        )
        return min(count, PLENTY)

    def _by_kind(self, node: Node, depth: int) -> tuple[int, ...]:
        """The cases of one kind may overlap, so the largest stands for them."""
        if (node, depth) not in self._counts:
            deep = depth >= _DEEPEST_LOOK
            kinds = (
                [_numbers(case.members) for case in node.cases(NUMBER)],
                map(self._strings, node.cases(STRING)),
                [] if deep else [self.in_case(case, depth + 1) for case in node.cases(ARRAY)],
                []
                if deep
                else [self.in_case(case, depth + 1) for case in self._object_cases(node)],
            )
            self._counts[node, depth] = tuple([max(counts, default=0) for counts in kinds])
        return self._counts[node, depth]

    def _strings(self, case: Strings) -> int:
        if case.choices is not None:
            return len(case.choices)
        if (rule := string_rule(case, self._limits)) is None:
            return 0
        pattern, _, most = rule
        return (
            PLENTY if pattern is ANY_TEXT and most else count_matches(pattern, self._limits, most)
        )

    def _objects(self, case: Objects, depth: int) -> int:
        named, required = case.named, case.required
        if not case.least <= len(required) <= case.most:
            return 0
        count = prod(self.count(named[key], depth) for key in required)
        if case.most == len(required) or not 0 < count < PLENTY:
            return count
        if not case.rules:
            return PLENTY
        others = [self.count(node, depth) for key, node in named.items() if key not in required]
        return count * (prod(n + 1 for n in others) if case.most >= len(named) else 1 + sum(others))

    def _arrays(self, case: Arrays, depth: int) -> int:
        if case.tallies or case.unique:
            return 0
        total, of_length = 0, 1
        for length in range(min(case.most, len(case.prefix) + _FURTHEST_LOOK)):
            total += of_length * (length >= case.least)
            of_length = min(of_length * self.count(case.item(length), depth), PLENTY)
        return total + of_length


def _numbers(members: NumberSet) -> int:
    low, high, step = members.low, members.high, members.step
    if members.points is not None or members.is_empty():
        return len(members.points or ())
    if low is None or high is None:
        return PLENTY
    if members.bad_steps or step is None:
        return PLENTY if not members.bad_steps and high - low > PLENTY * 1e-9 else 1
    ends = (members.low_open and not low % step) + (members.high_open and not high % step)
    return max(int(high // step + -low // step) + 1 - ends - len(members.holes), 1)
