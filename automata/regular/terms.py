"""Regular languages over code points, as shared terms with intersection and complement.

The constructors simplify and intern, so equal terms are the same object and a term can serve as
a DFA state (Owens, Reppy and Turon, "Regular-expression derivatives re-examined"). Counted
repeats stay one term. A term that holds an assertion describes all the rest of the text.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import partial
from operator import add
from typing import Any
from weakref import WeakValueDictionary

from ...grammar.regex.tree import Ranges
from ..locks import interned
from .alphabet import Partition

UNBOUNDED = sys.maxsize
"""A length or count with no upper end, and the distance to a match that does not exist."""

EMPTY, EPSILON, CHARS, CONCAT, UNION, REPEAT, BOTH, NOT, AHEAD, BEHIND, CONTEXT, EXCEPT = range(12)

_NO_TERMS: frozenset[Term] = frozenset()
_LONGEST_SHARED_START = 32


class Term:
    """One language. Build it with this module's functions."""

    __slots__ = (
        "__weakref__",
        "behinds",
        "counted",
        "detail",
        "distance",
        "firsts",
        "high",
        "kind",
        "low",
        "moves",
        "nullable",
        "parts",
        "plain",
    )

    def __init__(
        self,
        kind: int,
        parts: tuple[Term, ...],
        detail: Any,
        nullable: bool,
        low: int,
        high: int,
    ) -> None:
        self.kind = kind
        self.parts = parts
        self.detail = detail  # ranges, repeat counts, a context's trackers, or exceptions
        self.nullable = nullable
        self.low = low  # bounds on the length of a match; exact for a plain term
        self.high = high
        plain, behinds = kind <= REPEAT, _NO_TERMS
        for part in parts:
            if not part.plain:
                plain = False
                behinds |= part.behinds
        self.plain: bool = plain  # free of intersections, complements and assertions
        self.behinds: frozenset[Term] = behinds  # lookbehinds that no context tracks yet
        # Whether some link of its chain repeats, or can be skipped.
        self.counted: bool = kind == REPEAT or (
            kind == CONCAT and (parts[1].counted or parts[0].kind == REPEAT or parts[0].nullable)
        )
        self.distance: int | None = low if plain else 0 if nullable else None
        self.firsts: frozenset[Term] | None = None
        self.moves: tuple[Partition, tuple[Term, ...]] | None = None


_interned: WeakValueDictionary[object, Term] = WeakValueDictionary()
_keep = partial(interned, _interned)

NO_TEXT = Term(EMPTY, (), None, False, UNBOUNDED, 0)
EMPTY_TEXT = Term(EPSILON, (), None, True, 0, 0)


def chars(ranges: Ranges) -> Term:
    if not ranges:
        return NO_TEXT
    key = (CHARS, ranges)
    return _interned.get(key) or _keep(key, Term(CHARS, (), ranges, False, 1, 1))


def links(term: Term) -> tuple[Term, ...]:
    """The first link of a chain, and the rest."""
    return term.parts if term.kind == CONCAT else (term, EMPTY_TEXT)


def concat(head: Term, tail: Term) -> Term:
    if head is EMPTY_TEXT or tail is NO_TEXT:
        return tail
    if tail is EMPTY_TEXT or head is NO_TEXT:
        return head
    if head.nullable and head.plain and tail is ANY_TEXT:
        return ANY_TEXT
    # Keys hold ids: a key that held its parts would free a long chain by deep recursion.
    key = (CONCAT, id(head), id(tail))
    term = _interned.get(key)
    if term is None:
        if head.kind == REPEAT:
            second, rest = links(tail)
            if second.kind == REPEAT and second.parts[0] is head.parts[0]:
                least, most = map(add, head.detail, second.detail)
                return concat(repeat(head.parts[0], least, min(most, UNBOUNDED)), rest)
        low = min(head.low + tail.low, UNBOUNDED - 1)
        high = min(head.high + tail.high, UNBOUNDED)
        nullable = head.nullable and tail.nullable
        term = _keep(key, Term(CONCAT, (head, tail), None, nullable, low, high))
    return term


def repeat(item: Term, least: int, most: int) -> Term:
    if most == 0 or item is EMPTY_TEXT:
        return EMPTY_TEXT
    if item is NO_TEXT:
        return NO_TEXT if least else EMPTY_TEXT
    if least == most == 1:
        return item
    if item.plain and item.nullable:
        least = 0
    if item.plain and item.kind == REPEAT:
        fewest, greatest = item.detail
        if (least + 1) * fewest <= least * greatest + 1:  # No count is left out.
            return repeat(item.parts[0], least * fewest, min(most * greatest, UNBOUNDED))
    key = (REPEAT, id(item), least, most)
    term = _interned.get(key)
    if term is None:
        low = min(item.low * least, UNBOUNDED - 1)
        high = min(item.high * most, UNBOUNDED)
        nullable = least == 0 or item.nullable
        term = _keep(key, Term(REPEAT, (item,), (least, most), nullable, low, high))
    return term


ANY_CHAR = chars(((0, 0xD7FF), (0xE000, 0x10FFFF)))
ANY_TEXT = repeat(ANY_CHAR, 0, UNBOUNDED)


def _flatten(kind: int, terms: Iterable[Term]) -> dict[Term, None]:
    flat: dict[Term, None] = {}
    for term in terms:
        if term.kind == kind:
            flat.update(dict.fromkeys(term.parts))
        else:
            flat[term] = None
    return flat


def _merge_counts(options: dict[Term, None]) -> dict[Term, None]:
    """Join `x{1,3}y | x{2,4}y`, which keeps the states of a search for `x{500}` small."""
    merged: dict[Term, None] = {}
    spans: dict[tuple[Term, Term], list[tuple[int, int]]] = {}
    for option in options:
        head, tail = links(option)
        if head.kind == REPEAT:
            spans.setdefault((head.parts[0], tail), []).append(head.detail)
        else:
            merged[option] = None
    if len(merged) + len(spans) == len(options):
        return options
    for (item, tail), counts in spans.items():
        counts.sort()
        least, most = counts[0]
        for next_least, next_most in counts[1:]:
            if next_least > most + 1:
                merged[concat(repeat(item, least, most), tail)] = None
                least = next_least
            most = max(most, next_most)
        merged[concat(repeat(item, least, most), tail)] = None
    return _flatten(UNION, merged)


def _merged(options: dict[Term, None], depth: int = 0) -> dict[Term, None]:
    """The same union in fewer options.

    Where a text can be split between the turns of `(\\w+ ?){1,50}` or `a?b?a?b?` in many ways,
    each leaves an option. They differ only in how much is left after the same start.
    """
    if not any(option.counted for option in options):
        return options
    options = _merge_counts(options)
    tails: dict[Term, dict[Term, None]] = {}
    covered = set()
    for option in options:
        if option.kind == CONCAT and option.counted:
            head, rest = option.parts
            tails.setdefault(head, {})[rest] = None
            while head.nullable and head.plain and rest.kind == CONCAT and rest not in covered:
                covered.add(rest)
                head, rest = rest.parts
    merged = {option: None for option in options if option not in covered} if covered else options
    for head, rests in tails.items():
        if len(rests) > 1 and depth < _LONGEST_SHARED_START:
            fewer = _merged(rests.copy(), depth + 1)
            if len(fewer) < len(rests):
                for rest in rests.keys() - fewer.keys():
                    merged.pop(concat(head, rest), None)
                merged |= {concat(head, rest): None for rest in fewer if rest not in rests}
    return merged if depth else _flatten(UNION, merged)


def union(terms: Iterable[Term]) -> Term:
    options = _flatten(UNION, terms)
    options.pop(NO_TEXT, None)
    if len(options) > 1:
        options = _merged(options)
    if len(options) <= 1:
        return next(iter(options), NO_TEXT)
    if ANY_TEXT in options:
        return ANY_TEXT
    key = (UNION, frozenset(map(id, options)))
    term = _interned.get(key)
    if term is None:
        low = min([option.low for option in options])
        high = max([option.high for option in options])
        nullable = any(option.nullable for option in options)
        term = _keep(key, Term(UNION, tuple(options), None, nullable, low, high))
    return term


def both(terms: Iterable[Term]) -> Term:
    """The texts that all of `terms` match."""
    parts = _flatten(BOTH, terms)
    parts.pop(ANY_TEXT, None)
    if len(parts) <= 1:
        return next(iter(parts), ANY_TEXT)
    key = (BOTH, frozenset(map(id, parts)))
    term = _interned.get(key)
    if term is None:
        low = max([part.low for part in parts])
        high = min([part.high for part in parts])
        if low > high or any(part.kind == NOT and part.parts[0] in parts for part in parts):
            return NO_TEXT
        nullable = all(part.nullable for part in parts)
        if high == 0 and not any(part.behinds for part in parts):
            return EMPTY_TEXT if nullable else NO_TEXT
        term = _keep(key, Term(BOTH, tuple(parts), None, nullable, low, high))
    return term


def complement(term: Term) -> Term:
    if term.kind == NOT:
        return term.parts[0]
    if term is NO_TEXT:
        return ANY_TEXT
    if term is ANY_TEXT:
        return NO_TEXT
    key = (NOT, id(term))
    low = int(term.nullable and not term.behinds)
    return _interned.get(key) or _keep(
        key, Term(NOT, (term,), None, not term.nullable, low, UNBOUNDED)
    )


def ahead(rest: Term) -> Term:
    """Matches no character, where all that follows is in `rest`."""
    key = (AHEAD, id(rest))
    return _interned.get(key) or _keep(key, Term(AHEAD, (rest,), None, rest.nullable, 0, 0))


def behind(before: Term) -> Term:
    """Matches no character, where all that came before is in `before`.

    It has a meaning only inside a `context`, which also decides `nullable`.
    """
    key = (BEHIND, id(before))
    term = _interned.get(key)
    if term is None:
        term = Term(BEHIND, (before,), None, False, 0, 0)
        term.behinds = frozenset([term])
        term = _keep(key, term)
    return term


def context(body: Term, trackers: tuple[tuple[Term, Term], ...], nullable: bool) -> Term:
    """`body`, with the state that each of its lookbehinds has reached on the text so far."""
    key = (CONTEXT, id(body), frozenset((id(look), id(state)) for look, state in trackers))
    term = _interned.get(key)
    if term is None:
        term = Term(CONTEXT, (body,), trackers, nullable, body.low, body.high)
        term.behinds = _NO_TERMS
        term = _keep(key, term)
    return term


def excepting(term: Term, nullable: bool, targets: dict[int, Term]) -> Term:
    """`term`, less some texts: these characters lead to other states, and it may no longer end.

    It is not interned. It keeps the whole language as its part, and `term` as the last it was.
    """
    whole, before = (term.parts[0], term.detail[0]) if term.kind == EXCEPT else (term, {})
    if not (nullable or whole.high):
        return NO_TEXT
    return Term(EXCEPT, (whole,), (before | targets, term), nullable, whole.low, whole.high)


def length_between(least: int, most: int) -> Term:
    return repeat(ANY_CHAR, least, most) if least <= most else NO_TEXT


def split_length(term: Term) -> tuple[Term, int, int]:
    """An intersection without its `length_between`, and the bounds of that."""
    for part in term.parts if term.kind == BOTH else ():
        if part.kind == REPEAT and part.parts[0] is ANY_CHAR and part.detail[0]:
            least, most = part.detail
            return both([other for other in term.parts if other is not part]), least, most
    return term, 0, UNBOUNDED


def starting_with(first: Ranges, term: Term) -> Term:
    return both([concat(chars(first), ANY_TEXT), term])


def literal(text: str, tail: Term = EMPTY_TEXT) -> Term:
    for char in reversed(text):
        tail = concat(chars(((ord(char), ord(char)),)), tail)
    return tail


def literals(texts: Iterable[str]) -> Term:
    """Exactly these texts, with shared prefixes, so that no state grows with their number."""
    branches: list[list[Term]] = [[]]  # the options at each depth of the last text
    last = ""

    def fold_down_to(depth: int) -> None:
        while len(branches) > depth + 1:
            below = union(branches.pop())
            branches[-1].append(literal(last[len(branches) - 1], below))

    for text in sorted(set(texts)):
        shared = 0
        while shared < len(last) and last[shared] == text[shared]:
            shared += 1
        fold_down_to(shared)
        branches.extend([] for _ in text[shared:])
        branches[-1].append(EMPTY_TEXT)
        last = text
    fold_down_to(0)
    return union(branches[0])
