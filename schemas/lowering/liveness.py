"""Whether a node or a case holds any value. Exact, whatever the style of writing."""

from __future__ import annotations

from functools import cached_property

from ...automata.json.forms import Style
from ...grammar import Limits
from ..logic.array_case import Arrays
from ..logic.nodes import ARRAY, CONSTANT, NUMBER, OBJECT, STRING, Node, listed_scalars
from ..logic.object_case import Objects
from . import arrays, objects
from .examples import Examples
from .fixpoint import Fixpoint
from .plenty import Plenty
from .scalars import string_rule


class Liveness:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._fixpoint = Fixpoint(self._evaluate, lambda _: 0, _settle)
        self._plenty = Plenty(lambda node: node.cases(OBJECT), limits)

    @cached_property
    def witnesses(self) -> Examples:
        """Any values at all. They never ask about liveness, so liveness may ask for them."""
        return Examples(
            Style("flexible", "any", True, self.limits), lambda node: node.cases(OBJECT)
        )

    def is_live(self, node: Node) -> bool:
        if node.live is None:
            node = node.resolved()
            if node.live is None:
                return bool(self._fixpoint.value(node))
        return node.live

    def _evaluate(self, node: Node) -> bool | None:
        found = (
            node.cases(CONSTANT)
            or any(case.surely_live() for case in node.cases(NUMBER))
            or any(case.choices or string_rule(case, self.limits) for case in node.cases(STRING))
            or any(map(self.has_object, node.cases(OBJECT)))
            or any(map(self.has_array, node.cases(ARRAY)))
        )
        return True if found else None

    def has_object(self, case: Objects) -> bool:
        required = case.required
        # The object with only the required keys escapes whatever requires another.
        if not case.avoid or (
            case.least <= len(required) and not any(o.required <= required for o in case.avoid)
        ):
            return objects.can_be_met(case, self.is_live, self.limits)
        if any(map(case.surely_within, case.avoid)):
            return False
        return case.may_end() or any(objects.resolutions(case, self.is_live, self.limits))

    def has_array(self, case: Arrays) -> bool:
        if case.least > case.most or case.may_end():
            return case.least <= case.most
        if not (case.tallies or case.avoid):
            places = range(min(case.least, len(case.prefix) + 1))
            if not all(self.is_live(arrays.excluding(case.item(i), case.taken)) for i in places):
                return False
            if not case.unique or case.least == 1:
                return True
            if all(
                self._plenty.count(case.item(i)) >= case.least + len(case.taken) for i in places
            ):
                return True
            if not case.prefix and (values := listed_scalars(case.rest)) is not None:
                return len(values - case.taken) >= case.least
        text_of = self.witnesses.text_of if arrays.compares_items(case) else self._blank_text
        return arrays.shortest_items(case, text_of, self.limits) is not None

    def _blank_text(self, node: Node) -> str | None:
        return "" if self.is_live(node) else None


def _settle(node: Node, found: bool | None) -> None:
    node.live = bool(found)
