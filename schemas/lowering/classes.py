"""Splits values, or keys, into the classes that some tests cannot tell apart."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from ...automata.numeric.sets import ANY_SPELLING
from ...automata.regular import terms
from ...automata.regular.derivatives import after
from ...automata.regular.reach import has_plenty, is_empty, texts_by_length
from ...automata.regular.terms import ANY_TEXT, NO_TEXT, Term
from ...grammar import Limits
from ..logic.nodes import ANYTHING, NOTHING, NUMBER, Node, all_of, listed_scalars, negation
from ..logic.object_case import Objects
from ..logic.values import interned_listing

IsLive = Callable[[Node], bool]
ValueClass = tuple[Node, frozenset[Node]]

_FEW_TESTS = 3


def value_classes(
    base: Node, tests: Iterable[Node], is_live: IsLive, limits: Limits
) -> list[ValueClass]:
    """The parts of `base` that hold a value, each with the tests that it passes."""
    tests = [test for test in dict.fromkeys(tests) if test not in (base, ANYTHING, NOTHING)]
    classes = [(base, frozenset([ANYTHING, base]))]
    if len(tests) > _FEW_TESTS:
        classes, tests = _split_by_lists(base, tests)
    classes = [each for each in classes if is_live(each[0])]
    for test in tests:
        parts = []
        for node, passed in classes:
            inside, outside = all_of([node, test]), all_of([node, negation(test)])
            # A half is known to be empty only once that is settled; `is_live` may be guessing.
            if not is_live(inside) and inside.live is False:
                parts.append((node, passed))
            elif not is_live(outside) and outside.live is False:
                parts.append((node, passed | {test}))
            else:
                halves = ((inside, passed | {test}), (outside, passed))
                parts += [half for half in halves if is_live(half[0])]
        classes = parts
        if len(classes) > limits.alternatives:
            raise limits.exceeded("alternatives", "the number of cases for one value")
    return classes


def _split_by_lists(base: Node, tests: list[Node]) -> tuple[list[ValueClass], list[Node]]:
    """Splits by all the tests that only list scalars at once, and returns the others too."""
    holders: dict[object, list[Node]] = {}
    others = []
    for test in tests:
        values = listed_scalars(test)
        if values is None or any(c.members.spellings != ANY_SPELLING for c in test.cases(NUMBER)):
            others.append(test)
        else:
            for value in values:
                holders.setdefault(value, []).append(test)
    groups: dict[frozenset[Node], list[object]] = {}
    for value, passed_tests in holders.items():
        groups.setdefault(frozenset([ANYTHING, base, *passed_tests]), []).append(value)
    classes = [(all_of([base, interned_listing(frozenset(v))]), key) for key, v in groups.items()]
    unlisted = all_of([base, negation(interned_listing(frozenset(holders)))])
    return [*classes, (unlisted, frozenset([ANYTHING, base]))], others


def key_classes(case: Objects, limits: Limits) -> list[Term]:
    """Disjoint languages that cover the keys which the case's rules do not forbid."""
    banned = [keys for keys, node in case.rules if node is NOTHING]
    allowed = terms.complement(terms.union(banned)) if banned else ANY_TEXT
    if allowed is NO_TEXT or is_empty(allowed, limits):
        return []
    tests: dict[tuple[Objects, Node], list[Term]] = {}
    for member in case.family():
        for keys, node in member.rules:
            if node is not ANYTHING and not (node is NOTHING and member is case):
                tests.setdefault((member, node), []).append(keys)
    classes = [allowed]
    for test in dict.fromkeys(map(terms.union, tests.values())):
        parts: list[Term] = []
        for keys in classes:
            halves = (terms.both([keys, test]), terms.both([keys, terms.complement(test)]))
            parts += [keys] if any(is_empty(half, limits) for half in halves) else halves
        classes = parts
        if len(classes) > limits.alternatives:
            raise limits.exceeded("alternatives", "the number of overlaps among key patterns")
    return classes


def unused_keys(case: Objects, keys: Term, limits: Limits) -> Iterator[str]:
    """The keys of a class that are neither names nor written, shortest first."""
    return (k for k in texts_by_length(keys, limits) if k not in case.named and k not in case.taken)


def without_used_up(case: Objects, keys: Term, limits: Limits) -> Term:
    """A class less its used keys, where a prefix could otherwise lead to nothing else."""
    if keys is ANY_TEXT:
        return keys
    used = [
        key
        for key in (*case.named, *case.taken)
        if (state := after(keys, key)).nullable and not has_plenty(state, limits)
    ]
    return terms.both([keys, terms.complement(terms.literals(used))]) if used else keys
