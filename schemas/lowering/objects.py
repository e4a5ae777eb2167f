"""Reasons about one object case: the ways to escape what it avoids, and what a member leaves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace
from itertools import dropwhile, islice
from typing import NamedTuple

from ...automata.regular import terms
from ...automata.regular.reach import PLENTY, has_plenty
from ...automata.regular.terms import ANY_TEXT, NO_TEXT, UNBOUNDED
from ...grammar import Limits
from ..logic.nodes import ANYTHING, NOTHING, Node, all_of, negation
from ..logic.object_case import Objects
from .classes import IsLive, key_classes, unused_keys

_STEPS_FOR_MORE_WAYS = 200


class Way(NamedTuple):
    """Objects that escape some of the avoided cases."""

    case: Objects
    still_to_avoid: tuple[Objects, ...]
    is_exact: bool
    """False if one key stands for its whole class, so that the way is only an example."""


def with_names(case: Objects, members: Iterable[Objects]) -> Objects:
    """The same case, which now names every key that one of `members` names."""
    added = {key: None for member in members for key in member.named if key not in case.named}
    if not added:
        return case
    return replace(case, named={**case.named, **{key: case.value_of(key) for key in added}})


def closed(case: Objects) -> Objects:
    """The case without the keys that its schema neither declares nor asks for."""
    members, invited = [case], case.invited
    if case.avoid:
        for member in members:  # What an avoided case avoids in turn is asked for.
            members += [inner for other in member.avoid for inner in other.avoid]
        case = with_names(case, members)
        invited = terms.union([member.invited for member in members])
    declares = case.declares or any(member.declares for member in members)
    if not declares or invited is ANY_TEXT or case.least > len(case.named):
        return case
    rules = ((terms.complement(invited), NOTHING), *(() if invited is NO_TEXT else case.rules))
    return case if rules == case.rules else replace(case, rules=rules)


def spare_members(case: Objects, is_live: IsLive, limits: Limits, wanted: int) -> int:
    """How many keys beside the names can be written, counted as far as `wanted`."""
    count = 0
    for keys in key_classes(case, limits):
        unused = unused_keys(case, keys, limits)
        first = next(unused, None)
        if first is not None and is_live(case.value_of(first)):
            if has_plenty(keys, limits) and (wanted < PLENTY // 2 or keys is ANY_TEXT):
                return wanted
            count += 1 + sum(1 for _ in islice(unused, min(wanted, limits.search_steps)))
            if limits.search_steps < count < wanted:
                raise limits.exceeded("search_steps", "counting the keys for minProperties")
    return min(count, wanted)


def can_be_met(case: Objects, is_live: IsLive, limits: Limits) -> bool:
    """Whether some object fits a case, leaving aside what it avoids."""
    named, required = case.named, case.required
    if max(case.least, len(required)) > case.most:
        return False
    for key in required:
        if not (named[key].live or is_live(named[key])):
            return False
    if case.least <= len(required):
        return True
    wanted = case.least - sum(1 for _ in islice(filter(is_live, named.values()), case.least))
    return not wanted or spare_members(case, is_live, limits, wanted) == wanted


def resolutions(case: Objects, is_live: IsLive, limits: Limits) -> Iterator[Way]:
    """Cases that hold an object and avoid nothing. There is one if `case` holds an object.

    Their union is `case` if all are exact. The search for further ones is brief.
    """
    start = replace(with_names(case, case.family()), avoid=())
    escapes = _Escapes(case, is_live, limits)
    order, moved_up = case.avoid, set[Objects]()
    stack: list[tuple[Objects, Iterator[Way]]] = [(case, iter([Way(start, order, True)]))]
    found: Way | None = None
    steps_left = limits.search_steps
    while stack:
        steps_left -= 1
        if steps_left < 0:
            if found is None:
                raise limits.exceeded("search_steps", "the search for an object that fits")
            yield found._replace(is_exact=False)
            return
        way = next(stack[-1][1], None)
        if way is None:
            blocker = stack.pop()[0]
            # Starting again from what blocked the search spares retrying all that came before it.
            if found is None and len(stack) > 2 and blocker not in moved_up and blocker in order:
                moved_up.add(blocker)
                order = (blocker, *(other for other in order if other is not blocker))
                stack = [(case, iter([Way(start, order, True)]))]
        elif can_be_met(way.case, is_live, limits):
            left = tuple(dropwhile(way.case.surely_apart, way.still_to_avoid))
            if left:
                stack.append((left[0], escapes.ways(way.case, left[0], left[1:], way.is_exact)))
            else:
                steps_left, found = min(steps_left, _STEPS_FOR_MORE_WAYS), way
                yield way


class _Escapes:
    def __init__(self, whole: Objects, is_live: IsLive, limits: Limits) -> None:
        self._whole = whole
        self._is_live = is_live
        self._limits = limits
        self._classes: list[terms.Term] | None = None

    def ways(
        self, case: Objects, other: Objects, left: tuple[Objects, ...], is_exact: bool
    ) -> Iterator[Way]:
        """The ways for an object of `case` not to be `other`. Later ones exclude earlier ones."""
        for key in self._stand_ins(case) if other.rules else ():
            bad = all_of([case.value_of(key), negation(other.value_of(key))])
            if self._is_live(bad):
                yield Way(_with(case, key, bad, required=True), left, False)
        for key in other.named:
            if key in other.required and key not in case.required:
                yield Way(_with(case, key, NOTHING), left, is_exact)
                case = replace(case, required=case.required | {key})
        for key in case.named if other.rules else other.named:
            own, theirs = case.named[key], other.value_of(key)
            if theirs is ANYTHING or theirs is own:
                continue
            if self._is_live(bad := all_of([own, negation(theirs)])):
                yield Way(_with(case, key, bad, required=True), left, is_exact)
                case = _with(case, key, all_of([own, theirs]))
                if key in case.required and not self._is_live(case.named[key]):
                    return
        if other.least > case.least:
            yield Way(replace(case, most=min(case.most, other.least - 1)), left, is_exact)
            case = replace(case, least=other.least)
        if other.most < case.most:
            yield Way(replace(case, least=max(case.least, other.most + 1)), left, is_exact)
            case = replace(case, most=other.most)
        for inner in other.avoid:
            if (met := case.meet(replace(inner, avoid=()))) is not None:
                yield Way(met, inner.avoid + left, is_exact)

    def _stand_ins(self, case: Objects) -> list[str]:
        if self._classes is None:
            self._classes = key_classes(self._whole, self._limits)
        firsts = (next(unused_keys(case, keys, self._limits), None) for keys in self._classes)
        return [key for key in firsts if key is not None]


def _with(case: Objects, key: str, node: Node, required: bool = False) -> Objects:
    keys = case.required | {key} if required else case.required
    return replace(case, named={**case.named, key: node}, required=keys)


def after_member(case: Objects, key: str, passes: Callable[[Node], bool]) -> Objects | None:
    """What the other members must satisfy; the same object if nothing changes.

    Whoever calls this must rule the key out itself.
    """
    if not case.most or not passes(case.value_of(key)):
        return None
    following = (after_member(other, key, passes) for other in case.avoid)
    avoid = tuple([other for other in following if other is not None])
    if avoid == case.avoid and not (case.least or case.most != UNBOUNDED or key in case.required):
        return case
    return replace(
        case,
        required=case.required - {key},
        least=max(case.least - 1, 0),
        most=case.most - (case.most != UNBOUNDED),
        avoid=avoid,
    )


def after_shared_members(case: Objects, names: Set[str]) -> Objects:
    """What is left after members that fit the case and all that it avoids. No count changes."""

    def unrequired(member: Objects) -> Objects:
        avoid = tuple(map(unrequired, member.avoid))
        return replace(member, required=member.required - names, avoid=avoid)

    return without_names(unrequired(case), names) if names else case


def without_names(case: Objects, names: Set[str] | list[str]) -> Objects:
    """The case with these names ruled out."""
    if all(case.named[name] is NOTHING for name in names):
        return case
    return replace(case, named={**case.named, **dict.fromkeys(names, NOTHING)})
