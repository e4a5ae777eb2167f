"""Objects that avoid others, as shapes that most members leave unchanged. Exact.

A member that fits every avoided case brings the object no nearer to escaping one. It matters only
by using up its name, and the matcher can keep track of that: if the name could never help to
escape, or if each avoided case has two other names held in reserve. Whatever comes next then
leaves one of the two, so every move is live, and a new shape is due only when a reserve is used.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import islice

from ...automata.json.forms import Move, ShapeForm
from ...automata.regular.terms import ANY_TEXT, UNBOUNDED
from ..logic.object_case import Objects
from . import objects
from .classes import ValueClass, key_classes, unused_keys, value_classes
from .liveness import Liveness
from .shapes import AfterMember, stepwise_object_form


def overlapping_form(case: Objects, liveness: Liveness) -> ShapeForm | None:
    """For keys in any order. None if members are counted, or the other keys could run out."""
    limits, family = liveness.limits, list(case.family())
    if any(member.least or member.most != UNBOUNDED for member in family):
        return None
    if (languages := key_classes(case, limits)) not in ([], [ANY_TEXT]):
        return None
    case = family[0] = objects.with_names(case, family)
    split = cache(lambda *tests: value_classes(tests[0], tests, liveness.is_live, limits))
    keys = [*case.named, *(next(unused_keys(case, each, limits)) for each in languages)]
    tests = {key: [member.value_of(key) for member in family] for key in keys}
    classes = {key: split(*tests[key]) for key in keys}
    reserves = _reserves(case, classes)
    awaited = {key for other in family for key in other.required} - case.required

    settled: dict[str, list[Move]] = {}
    for rank, name in enumerate(case.named):
        fits_all = [passed.issuperset(tests[name]) for _, passed in classes[name]]
        if reserves is not None or (all(fits_all) and name not in awaited):
            is_spare = reserves is None or name not in reserves
            settled[name] = [
                (
                    node.resolved(),
                    None
                    if fits and is_spare
                    else AfterMember(case, name, passed, slice(rank, rank + 1)),
                )
                for (node, passed), fits in zip(classes[name], fits_all, strict=True)
            ]
    return replace(
        stepwise_object_form(case, liveness, False, settled),
        may_end=objects.after_shared_members(case, case.required).may_end(),
        required=case.required,
        hands_on_names=True,
    )


def _reserves(case: Objects, classes: Mapping[str, list[ValueClass]]) -> set[str] | None:
    """They are taken from the end, since texts tend to follow the declared order."""
    reserves: set[str] = set()
    for other in case.avoid:
        if any(not classes[key] for key in other.required):
            continue
        escapes = (
            key
            for key in reversed([*classes])
            if key not in reserves
            and (
                (key in other.required and key not in case.required)
                or any(other.value_of(key) not in passed for _, passed in classes[key])
            )
        )
        pair = list(islice(escapes, 2))
        if pair and pair[0] not in case.named:  # Any new key will do.
            continue
        if len(pair) < 2:
            return None
        reserves.update(pair)
    # Whether the object may end must not depend on the names that the matcher keeps track of.
    for other in case.family():
        if (missing := other.required - case.required) and missing.isdisjoint(reserves):
            reserves.add(next(key for key in reversed([*case.named]) if key in missing))
    return reserves
