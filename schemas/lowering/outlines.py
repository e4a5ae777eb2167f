"""Simpler cases that hold all of a case, for a search that cannot afford the exact one."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from ..logic.array_case import Arrays
from ..logic.nodes import NOTHING
from ..logic.object_case import Objects
from .arrays import compares_items


def without_comparing(case: Arrays) -> list[Arrays]:
    """Cases that avoid no unique array. An array escapes one by a repeat, or in another way."""
    kept = tuple([other for other in case.avoid if not compares_items(other)])
    if kept == case.avoid:
        return [case]
    unique = [
        replace(other, unique=False)
        for other in case.avoid
        if other.unique and not any(map(compares_items, other.avoid))
    ]
    otherwise = replace(case, avoid=(*kept, *unique))
    return [otherwise] + (
        [] if case.unique else [replace(case, avoid=kept, least=max(case.least, 2))]
    )


def identity(case: Objects) -> Hashable:
    """The same for the cases that different members leave of one object, if they agree."""
    named = case.named
    in_reach = [
        other
        for other in case.avoid
        if all(named.get(key) is not NOTHING for key in other.required)
    ]
    return tuple(named.items()), case.rules, _progress(case, in_reach)


def _progress(case: Objects, avoid: list[Objects] | tuple[Objects, ...]) -> Hashable:
    # The members of an avoided case stay the same mapping from one shape to the next.
    avoided = [(id(each.named), each.rules, _progress(each, each.avoid)) for each in avoid]
    return case.required, case.least, case.most, tuple(avoided)
