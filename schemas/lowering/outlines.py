"""Simpler cases that hold all of a case, for a search that cannot afford the exact one."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from ...automata.regular.terms import UNBOUNDED
from ..logic.array_case import Arrays, Tally
from ..logic.nodes import ANYTHING, NOTHING
from ..logic.object_case import Objects
from ..logic.values import interned_listing
from .arrays import compares_items, excluding


def without_comparing(case: Arrays, values: Sequence[Hashable]) -> Iterator[tuple[Arrays, bool]]:
    """Cases that avoid no unique array, each with whether it holds only arrays of `case`.

    An array escapes a unique one by holding one of `values` twice, by holding two other items
    (which may not be equal after all), or in some way that has nothing to do with repeats.
    """
    for other in case.avoid:
        if any(map(compares_items, other.avoid)):
            rest = replace(case, avoid=tuple([each for each in case.avoid if each is not other]))
            outside = replace(rest, avoid=(*rest.avoid, replace(other, avoid=())))
            for way in (outside, *filter(None, map(rest.meet, other.avoid))):
                yield from without_comparing(way, values)
            return
    kept = tuple([other for other in case.avoid if not other.unique])
    if kept == case.avoid:
        yield case, True
        return
    yield replace(case, avoid=tuple([replace(other, unique=False) for other in case.avoid])), True
    if not case.unique:
        listed = [interned_listing(frozenset([value])) for value in values]
        others = excluding(ANYTHING, frozenset(values))
        for node in (*listed, others):
            tallies = (*case.tallies, Tally(node, 2, UNBOUNDED))
            yield replace(case, avoid=kept, tallies=tallies), node is not others


def identity(case: Objects) -> Hashable:
    """The same for the cases that different members leave of one object, if they agree."""
    named = case.named
    in_reach = [
        other
        for other in case.avoid
        if all(named.get(key) is not NOTHING for key in other.required)
    ]
    return tuple(named.items()), case.rules, _progress(case, in_reach)


def _progress(case: Objects, avoid: Sequence[Objects]) -> Hashable:
    # The members of an avoided case stay the same mapping from one shape to the next.
    avoided = [(id(each.named), each.rules, _progress(each, each.avoid)) for each in avoid]
    return case.required, case.least, case.most, tuple(avoided)
