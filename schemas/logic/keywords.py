"""Builds cases and nodes from the values of JSON Schema's keywords."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from ...automata.numeric.sets import ANY_SPELLING, AS_INTEGER, NumberSet, common_step, exact
from ...automata.regular import terms, translate
from ...automata.regular.derivatives import accepts
from ...automata.regular.terms import ANY_TEXT, NO_TEXT, UNBOUNDED, Term
from ...grammar.regex.tree import Tree
from .array_case import ANY_ARRAY, Arrays, Tally
from .nodes import ANYTHING, NOTHING, OBJECT, STRING, Combination, Node, all_of, any_of, typed
from .object_case import NO_OTHER_KEYS, Objects
from .scalar_cases import ANY_NUMBER, ANY_STRING, FALSE, NULL, TRUE, Numbers, Strings

Number = int | float | Decimal

_NOT_OBJECTS = (NULL, TRUE, FALSE, ANY_NUMBER, ANY_STRING, ANY_ARRAY)
_LONG_REPEAT = 8
_REMEMBERED_TREES = 1024

# By identity, as hashing a tree costs as much as translating it. Each entry keeps its tree alive.
_translated: dict[tuple[int, bool], tuple[Tree, Term]] = {}


def _language(tree: Tree, in_full: bool) -> Term:
    entry = _translated.get((id(tree), in_full))
    if entry is None:
        if len(_translated) >= _REMEMBERED_TREES:
            _translated.clear()
        term = translate.full_match(tree) if in_full else translate.search(tree)
        entry = _translated[id(tree), in_full] = (tree, term)
    return entry[1]


def _counted_outside(pattern: Term) -> tuple[Term, int]:
    """Rewrite `a[b-z]{0,62}` as `a[b-z]*` with at most 63 characters: few states and a counter."""
    if not pattern.plain or not _LONG_REPEAT < pattern.high < UNBOUNDED:
        return pattern, UNBOUNDED
    pieces = []
    rest = pattern
    while rest.kind == terms.CONCAT:
        pieces.append(rest.parts[0])
        rest = rest.parts[1]
    pieces.append(rest)
    varying = [piece for piece in pieces if piece.low != piece.high]
    if len(varying) != 1 or varying[0].kind != terms.REPEAT:
        return pattern, UNBOUNDED
    item = varying[0].parts[0]
    if item.low != item.high:
        return pattern, UNBOUNDED
    opened = terms.EMPTY_TEXT
    for piece in reversed(pieces):
        if piece is varying[0]:
            piece = terms.repeat(item, piece.detail[0], UNBOUNDED)
        opened = terms.concat(piece, opened)
    return opened, pattern.high


def _at_most(count: int | None) -> int:
    return UNBOUNDED if count is None else min(count, UNBOUNDED)


def strings(
    min_length: int = 0,
    max_length: int | None = None,
    pattern: Tree | None = None,
    full: Tree | None = None,
) -> Strings:
    language, most = ANY_TEXT, UNBOUNDED
    if pattern is not None:
        language, most = _counted_outside(_language(pattern, in_full=False))
    if full is not None:
        language = terms.both([language, _language(full, in_full=True)])
    return Strings(language, min_length, min(most, _at_most(max_length)))


def numbers(
    minimum: Number | None = None,
    maximum: Number | None = None,
    exclusive_minimum: Number | None = None,
    exclusive_maximum: Number | None = None,
    multiple_of: Number | None = None,
    integer: bool = False,
    integer_spelling: bool = False,
) -> Numbers:
    low = None if minimum is None else exact(minimum)
    high = None if maximum is None else exact(maximum)
    low_open = high_open = False
    if exclusive_minimum is not None and (low is None or exact(exclusive_minimum) >= low):
        low, low_open = exact(exclusive_minimum), True
    if exclusive_maximum is not None and (high is None or exact(exclusive_maximum) <= high):
        high, high_open = exact(exclusive_maximum), True
    step = None if multiple_of is None else exact(multiple_of)
    if integer or integer_spelling:
        step = common_step(step or 1, 1)
    spellings = AS_INTEGER if integer_spelling else ANY_SPELLING
    return Numbers(NumberSet(low, high, low_open, high_open, step, spellings=spellings))


def arrays(
    prefix: Iterable[Node] = (),
    rest: Node = ANYTHING,
    min_items: int = 0,
    max_items: int | None = None,
    unique: bool = False,
    contains: Iterable[tuple[Node, int, int | None]] = (),
) -> Arrays:
    tallies = tuple(
        [
            Tally(node, low, _at_most(high))
            for node, low, high in contains
            if low or high is not None
        ]
    )
    return Arrays(tuple(prefix), rest, min_items, _at_most(max_items), unique, tallies)


def objects(
    properties: dict[str, Node],
    required: Iterable[str] = (),
    patterns: Iterable[tuple[Tree, Node]] = (),
    additional: Node | None = None,
    min_properties: int = 0,
    max_properties: int | None = None,
) -> Objects:
    """`additional` is None where the schema does not state it. `properties` is kept, not copied."""
    named: Mapping[str, Node] = properties
    rules: tuple[tuple[Term, Node], ...] = ()
    invited = NO_TEXT
    if patterns:
        rules = tuple([(_language(tree, in_full=False), node) for tree, node in patterns])
        invited = terms.union([keys for keys, _ in rules])
        named = {
            key: all_of([node, *(extra for keys, extra in rules if accepts(keys, key))])
            for key, node in properties.items()
        }
    if additional is NOTHING and not rules:
        rules = NO_OTHER_KEYS
    elif additional is not None:
        if additional is not ANYTHING:
            rules += ((terms.complement(invited), additional),)
        if additional is not NOTHING:
            invited = ANY_TEXT
    most = UNBOUNDED if max_properties is None else min(max_properties, UNBOUNDED)
    keys = frozenset(required)
    case = Objects(named, keys, rules, min_properties, most, bool(properties), invited)
    if not keys <= properties.keys():
        case.named = {**named, **{key: case.value_of(key) for key in required if key not in named}}
    return case


class _PropertyNames(Combination):
    __slots__ = ()

    def _find_kinds(self) -> int:
        return ANYTHING.kinds

    def _find_cases(self, kind: int) -> tuple[Any, ...]:
        if kind != OBJECT:
            return ANYTHING.cases(kind)
        allowed = terms.union(
            terms.both([case.language(), terms.length_between(0, case.most)])
            for case in self.parts[0].cases(STRING)
        )
        return (Objects({}, rules=((terms.complement(allowed), NOTHING),)),)


def property_names(names: Node) -> Node:
    node = _PropertyNames((names,))
    node.live = True
    return node


def dependency(key: str, consequence: Node) -> Node:
    absent = typed(*_NOT_OBJECTS, Objects({key: NOTHING}))
    present = typed(Objects({key: ANYTHING}, frozenset([key])))
    return any_of([absent, all_of([present, consequence])])
