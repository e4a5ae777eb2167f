"""The members that a container may take next, in the form that the JSON driver reads.

A plain case is one shape, whose counters and seen keys live in the matcher. A case that avoids
others, or whose items differ by place, leads to a new shape after each member.
"""

from __future__ import annotations

from dataclasses import replace

from ...automata.json.forms import Move, ShapeForm
from ...automata.json.layout import DERIVE_SHAPES, REMEMBER_STRINGS, REPEATS_ALLOWED
from ...automata.regular.terms import ANY_TEXT, UNBOUNDED, Term
from ..logic.array_case import Arrays
from ..logic.nodes import ANYTHING, NOTHING, Node
from ..logic.object_case import Objects
from ..logic.values import first_value
from . import arrays, objects
from .classes import key_classes, unused_keys, value_classes, without_used_up
from .liveness import Liveness

_NO_OTHER_KEYS = ((ANY_TEXT, NOTHING),)


def object_form(case: Objects, liveness: Liveness, ordered: bool) -> ShapeForm:
    if case.avoid:
        return _stepwise_object_form(objects.with_names(case, case.family()), liveness, ordered)
    is_live = liveness.is_live
    moves: list[tuple[Move, ...]] = [
        ((node, None),) if node.live else ((node.resolved(), None),) if is_live(node) else ()
        for node in case.named.values()
    ]
    classes = []
    for keys, node in _other_members(case, liveness):
        if is_live(node):
            classes.append(keys)
            moves.append(((node.resolved(), None),))
    spare = objects.spare_members(case, is_live, liveness.limits, case.least) if case.least else 0
    return ShapeForm(
        case.least, case.most, True, moves, list(case.named), case.required, classes, spare
    )


def _other_members(case: Objects, liveness: Liveness) -> list[tuple[Term, Node]]:
    if not case.rules or case.rules == _NO_OTHER_KEYS:
        return [] if case.rules else [(ANY_TEXT, ANYTHING)]
    if len(case.rules) == 1 and case.rules[0][0] is ANY_TEXT:
        return list(case.rules)
    return [(keys, case.value_of(key)) for keys, key in _classes_with_a_key(case, liveness)]


def _classes_with_a_key(case: Objects, liveness: Liveness) -> list[tuple[Term, str]]:
    limits = liveness.limits
    return [
        (without_used_up(case, keys, limits), key)
        for keys in key_classes(case, limits)
        if (key := next(unused_keys(case, keys, limits), None)) is not None
    ]


def _stepwise_object_form(case: Objects, liveness: Liveness, ordered: bool) -> ShapeForm:
    names, family = list(case.named), list(case.family())

    def moves_of(key: str, used_up: list[str]) -> list[Move]:
        tests = [member.value_of(key) for member in family]
        moves: list[Move] = []
        for node, passed in value_classes(tests[0], tests, liveness.is_live, liveness.limits):
            following = objects.after_member(case, key, passed.__contains__)
            if following is not None:
                following = objects.without_names(following, used_up)
                if liveness.has_object(replace(following, taken=following.taken | {key})):
                    moves.append((node.resolved(), None if following is case else following))
        return moves

    moves = [moves_of(name, names[: i + 1] if ordered else [name]) for i, name in enumerate(names)]
    classes = _classes_with_a_key(case, liveness)
    moves += [moves_of(key, names if ordered else []) for _, key in classes]
    languages = [keys for keys, _ in classes]
    return ShapeForm(0, UNBOUNDED, case.may_end(), moves, names, key_classes=languages)


def array_form(case: Arrays, liveness: Liveness) -> ShapeForm:
    if arrays.is_uniform(case):
        item = arrays.excluding(case.rest, case.taken).resolved()
        distinct = REMEMBER_STRINGS if case.unique else REPEATS_ALLOWED
        only = [(item, None)] if liveness.is_live(item) else []
        return ShapeForm(case.least, case.most, True, [only], distinct=distinct)
    compares = arrays.compares_items(case)
    moves: list[Move] = []
    for node, following in arrays.next_items(case, liveness.is_live, liveness.limits):
        later = following
        if compares:
            later = arrays.with_taken(later, {first_value(liveness.witnesses.text_of(node) or "")})
        if not (compares or case.tallies or case.avoid) or liveness.has_array(later):
            moves.append((node.resolved(), None if following == case else following))
    distinct = DERIVE_SHAPES if compares else REPEATS_ALLOWED
    return ShapeForm(0, UNBOUNDED, case.may_end(), [moves], distinct=distinct)
