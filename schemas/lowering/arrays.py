"""Reasons about one array case, an item at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Set
from dataclasses import replace
from heapq import heappop, heappush

from ...automata.regular.terms import UNBOUNDED
from ...grammar import Limits
from ..logic.array_case import Arrays, Tally
from ..logic.nodes import Node, all_of, negation
from ..logic.values import first_value, interned_listing
from .classes import IsLive, value_classes

TextOf = Callable[[Node], str | None]

_FEW_ITEMS = 4


def excluding(node: Node, taken: frozenset[Hashable]) -> Node:
    return all_of([node, negation(interned_listing(taken))]) if taken else node


def is_uniform(case: Arrays) -> bool:
    return not (case.prefix or case.tallies or case.avoid)


def compares_items(case: Arrays) -> bool:
    return case.unique or any(member.unique for member in case.family())


def with_taken(case: Arrays, values: Set[Hashable]) -> Arrays:
    avoid = tuple([with_taken(other, values) for other in case.avoid])
    return replace(case, avoid=avoid, taken=case.taken | values if case.unique else case.taken)


def next_items(case: Arrays, is_live: IsLive, limits: Limits) -> list[tuple[Node, Arrays]]:
    """The classes of the next item, each with what the later items must satisfy.

    Where items are compared, the values of a class are interchangeable at every later place too.
    The item itself is not yet among the `taken`.
    """
    if not case.most:
        return []
    compares = compares_items(case)
    tests: list[Node] = []
    for member in case.family():
        tests += [*member.prefix, member.rest] if compares else [member.item(0)]
        tests += [tally.node for tally in member.tallies]
        if member.taken and member is not case:
            tests.append(interned_listing(member.taken))
    classes = value_classes(excluding(case.item(0), case.taken), tests, is_live, limits)
    moves = [(node, _after_item(case, passed)) for node, passed in classes]
    return [(node, following) for node, following in moves if following is not None]


def _after_item(case: Arrays, passed: frozenset[Node]) -> Arrays | None:
    tallies = []
    for tally in case.tallies:
        if tally.node in passed:
            if not tally.most:
                return None
            tally = Tally(tally.node, max(tally.least - 1, 0), _one_less(tally.most))
        if tally.least or tally.most != UNBOUNDED:
            tallies.append(tally)
    avoid = []
    for other in case.avoid:
        repeats = other.taken and interned_listing(other.taken) in passed
        if other.most and other.item(0) in passed and not repeats:
            avoid.append(_after_item(other, passed))
    return Arrays(
        case.prefix[1:],
        case.rest,
        max(case.least - 1, 0),
        _one_less(case.most),
        case.unique,
        tuple(tallies),
        tuple(dict.fromkeys([other for other in avoid if other is not None])),
        case.taken,
    )


def _one_less(most: int) -> int:
    return most - (most != UNBOUNDED)


def shortest_items(case: Arrays, text_of: TextOf, limits: Limits) -> list[str] | None:
    """The items of a shortest array. `text_of` must give real texts where items are compared."""
    if case.least > case.most:
        return None
    if case.least > limits.completion_bytes:
        raise limits.exceeded("completion_bytes", "the shortest array that fits")
    if case.tallies or case.avoid or (case.unique and case.prefix):
        return _search(case, text_of, limits)
    items: list[str] = []
    taken = case.taken
    while len(items) < case.least:
        text = text_of(excluding(case.item(len(items)), taken))
        if text is None:
            return None
        copies = 1 if case.unique or len(items) < len(case.prefix) else case.least - len(items)
        if copies * len(text) > limits.completion_bytes:
            raise limits.exceeded("completion_bytes", "the shortest array that fits")
        items += [text] * copies
        if case.unique and len(items) < case.least:
            taken |= {first_value(text)}
            if len(taken) ** 2 > 100 * limits.search_steps:
                raise limits.exceeded("search_steps", "the search for enough distinct items")
    return items


def _needed(case: Arrays) -> int:
    return max([case.least, *(tally.least for tally in case.tallies)])


def _items_by_count(case: Arrays, text_of: TextOf, limits: Limits) -> tuple[list[str] | None, bool]:
    """Meets tallies with a run of each class. Also says whether to find no items is a proof.

    It is one where no item counts towards two tallies, since then no choice can be regretted.
    """
    tests = [tally.node for tally in case.tallies]
    classes = [
        (text, {number for number, test in enumerate(tests) if test in passed})
        for node, passed in value_classes(
            case.rest, tests, lambda n: text_of(n) is not None, limits
        )
        if (text := text_of(node)) is not None
    ]
    due, room = [tally.least for tally in case.tallies], [tally.most for tally in case.tallies]
    items: list[str] = []
    while (unmet := {n for n, count in enumerate(due) if count > 0}) or len(items) < case.least:
        fitting = [each for each in classes if all(room[n] for n in each[1])]
        text, counted = min(
            fitting, key=lambda c: (-len(c[1] & unmet), len(c[0])), default=("", set())
        )
        wanted = min([due[n] for n in counted & unmet] or [case.least - len(items)])
        copies = min([wanted, *(room[n] for n in counted)])
        if not fitting or (unmet and not counted & unmet) or len(items) + copies > case.most:
            return None, all(len(each) <= 1 for _, each in classes)
        if (len(items) + copies) * (len(text) + 1) > limits.completion_bytes:
            raise limits.exceeded("completion_bytes", "the shortest array that fits")
        items += [text] * copies
        for number in counted:
            due[number] -= copies
            room[number] -= copies
    return items, True


def _search(start: Arrays, text_of: TextOf, limits: Limits) -> list[str] | None:
    """A* over what the later items must satisfy."""
    compares = compares_items(start)
    # An item that brings no goal nearer is of use only as the first of a pair of equal items.
    idle = sum(member.unique for member in start.family()) - start.unique
    queue: list[tuple[int, int, int, Arrays, int, tuple[str, ...]]] = [(0, 0, 0, start, idle, ())]
    roomiest: dict[Arrays, int] = {}
    steps = 0
    while queue:
        _, minus_cost, _, case, idle, items = heappop(queue)
        if case.may_end():
            return list(items)
        goals = replace(case, most=UNBOUNDED)
        if roomiest.get(goals, -1) >= case.most:
            continue
        roomiest[goals] = case.most
        if not (compares or case.prefix or case.avoid) and _needed(case) > _FEW_ITEMS:
            rest, is_exact = _items_by_count(case, text_of, limits)
            if rest is not None:
                return [*items, *rest]
            if is_exact:
                continue
        for node, following in next_items(case, lambda node: text_of(node) is not None, limits):
            steps += 10 if compares else 1
            if steps > limits.search_steps:
                raise limits.exceeded("search_steps", "the search for an array that fits")
            text = text_of(node)
            is_idle = replace(following, most=UNBOUNDED) == goals
            needed = _needed(following)
            if text is None or (is_idle and not idle) or needed > following.most:
                continue
            if compares:
                following = with_taken(following, {first_value(text)})
            cost = len(text) + 1 - minus_cost
            estimate = cost + needed * (len(text) + 1)
            heappush(queue, (estimate, -cost, steps, following, idle - is_idle, (*items, text)))
    return None
