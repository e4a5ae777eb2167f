"""The shortest JSON text of a node, and the shortest members that finish a container."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from heapq import nsmallest
from itertools import islice

from ...automata.json.forms import Style
from ..logic.array_case import Arrays
from ..logic.nodes import ARRAY, Node
from ..logic.object_case import Objects
from . import arrays, objects
from .classes import key_classes, unused_keys
from .fixpoint import Fixpoint
from .scalars import quoted, shortest_scalars

_WAYS_COMPARED = 32
_FEW_ITEMS = 4


class Examples:
    def __init__(
        self,
        style: Style,
        object_cases: Callable[[Node], Sequence[Objects]],
        distinct_items: Callable[[Arrays], list[str] | None] | None = None,
    ) -> None:
        """`distinct_items` is quick for a long array with no repeats, but may find nothing."""
        self._distinct_items = distinct_items
        self._style = style
        self._limits = style.limits
        self._object_cases = object_cases
        self._texts: dict[Node, str | None] = {}
        self._fixpoint = Fixpoint(self._evaluate, len, self._texts.__setitem__)

    def text_of(self, node: Node) -> str | None:
        node = node.resolved()
        if node.live is False:
            return None
        return self._texts[node] if node in self._texts else self._fixpoint.value(node)

    def _has_text(self, node: Node) -> bool:
        return self.text_of(node) is not None

    def _evaluate(self, node: Node) -> str | None:
        texts = list(shortest_scalars(node, self._style))
        if not any(len(text) <= 2 for text in texts):
            for array in node.cases(ARRAY):
                texts += self.enclosed("[]", self.items(array))
            for case in self._object_cases(node):
                texts += self.enclosed("{}", self.members(case))
        return min(texts, key=len, default=None)

    def enclosed(self, brackets: str, members: list[str] | None) -> list[str]:
        if members is None:
            return []
        if sum(map(len, members)) > self._limits.completion_bytes:
            raise self._limits.exceeded("completion_bytes", "the shortest value that fits")
        return [brackets[0] + self._style.comma.join(members) + brackets[1]]

    def items(self, case: Arrays) -> list[str] | None:
        is_long = case.unique and _FEW_ITEMS < case.least <= case.most and arrays.is_uniform(case)
        if is_long and self._distinct_items and (items := self._distinct_items(case)):
            return items
        return arrays.shortest_items(case, self.text_of, self._limits)

    def members(self, case: Objects) -> list[str] | None:
        if not case.avoid or case.may_end():
            return self._plain_members(case)
        ways = islice(objects.resolutions(case, self._has_text, self._limits), _WAYS_COMPARED)
        options = [found for way in ways if (found := self._plain_members(way.case)) is not None]
        return min(options, key=lambda members: sum(map(len, members)) + len(members), default=None)

    def _plain_members(self, case: Objects) -> list[str] | None:
        if max(case.least, len(case.required)) > case.most:
            return None
        chosen = {key: self._member(case, key) for key in case.required}
        wanted = case.least - len(chosen)
        if wanted > 0:
            if wanted > self._limits.completion_bytes // 16:
                raise self._limits.exceeded("completion_bytes", "the shortest object that fits")
            keys = [key for key in case.named if key not in chosen]
            for language in key_classes(case, self._limits):
                keys += islice(unused_keys(case, language, self._limits), wanted)
            spare = {key: member for key in keys if (member := self._member(case, key))}
            chosen.update(nsmallest(wanted, spare.items(), key=lambda pair: len(pair[1])))
        if len(chosen) < case.least or not all(chosen.values()):
            return None
        declared = [chosen.pop(key) for key in case.named if key in chosen]
        return [*declared, *chosen.values()]

    def _member(self, case: Objects, key: str) -> str:
        """Empty if the key can hold no value."""
        value = self.text_of(case.value_of(key))
        return "" if value is None else quoted(key) + self._style.colon + value
