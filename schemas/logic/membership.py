"""Whether a whole value belongs to a node."""

from __future__ import annotations

from typing import Any

from ...automata.numeric.sets import AS_FLOAT, AS_INTEGER, exact
from .array_case import Arrays
from .nodes import ARRAY, CONSTANT, NUMBER, OBJECT, STRING, Node
from .object_case import Objects
from .values import freeze


def matches(node: Node, value: Any) -> bool:
    if isinstance(value, str):
        return any(case.has(value) for case in node.cases(STRING))
    if isinstance(value, dict):
        return any(_object_matches(case, value) for case in node.cases(OBJECT))
    if isinstance(value, list | tuple):
        return any(_array_matches(case, value) for case in node.cases(ARRAY))
    if value is None or isinstance(value, bool):
        return freeze(value) in node.cases(CONSTANT)
    spelling = AS_INTEGER if isinstance(value, int) else AS_FLOAT
    return any(
        case.members.spellings & spelling and case.members.has(exact(value))
        for case in node.cases(NUMBER)
    )


def _object_matches(case: Objects, value: dict[str, Any]) -> bool:
    return (
        case.least <= len(value) <= case.most
        and case.required <= value.keys()
        and all(matches(case.value_of(key), member) for key, member in value.items())
        and not any(_object_matches(other, value) for other in case.avoid)
    )


def _array_matches(case: Arrays, value: list[Any] | tuple[Any, ...]) -> bool:
    return (
        case.least <= len(value) <= case.most
        and all(matches(case.item(index), item) for index, item in enumerate(value))
        and (not case.unique or len(set(map(freeze, value))) == len(value))
        and all(
            tally.least <= sum(matches(tally.node, item) for item in value) <= tally.most
            for tally in case.tallies
        )
        and not any(_array_matches(other, value) for other in case.avoid)
    )
