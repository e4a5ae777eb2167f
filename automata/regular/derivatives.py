"""The DFA of a term, one state at a time, by Brzozowski derivatives. Exact.

A lookahead turns into an intersection with the rest of the text. A lookbehind is tracked by a
second state that reads the same text.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from .alphabet import Partition
from .terms import (
    AHEAD,
    ANY_TEXT,
    BEHIND,
    BOTH,
    CHARS,
    CONCAT,
    CONTEXT,
    EMPTY_TEXT,
    EXCEPT,
    NO_TEXT,
    NOT,
    REPEAT,
    UNBOUNDED,
    UNION,
    Term,
    both,
    chars,
    complement,
    concat,
    context,
    excepting,
    links,
    repeat,
    union,
)

REMEMBERED_STATES = 100_000

_remembered: list[Term] = []
_NONE: frozenset[Term] = frozenset()


def moves(term: Term) -> tuple[Partition, tuple[Term, ...]]:
    """The character classes of a state, and the state that each one leads to."""
    known = term.moves
    if known is None:
        partition = _partition(_firsts(term))
        known = (
            partition,
            tuple(
                _Reading(code, members, _NONE).consume(term, EMPTY_TEXT)
                for code, members in zip(partition.examples, partition.members, strict=True)
            ),
        )
        if len(_remembered) >= REMEMBERED_STATES:
            forget_moves()
        _remembered.append(term)
        term.moves = known
    return known


def forget_moves() -> None:
    """Let go of every state reached so far. This changes no answer."""
    with suppress(IndexError):  # Another thread may be doing the same.
        for _ in range(len(_remembered)):
            _remembered.pop().moves = None


def derive(term: Term, code: int) -> Term:
    partition, targets = moves(term)
    return targets[partition.class_of(code)]


def after(term: Term, text: str) -> Term:
    for char in text:
        if term is NO_TEXT or term is ANY_TEXT:
            break
        term = derive(term, ord(char))
    return term


def accepts(term: Term, text: str) -> bool:
    return after(term, text).nullable


def without_text(term: Term, text: str) -> Term:
    """The other matches. Only the states on the text's own path are new."""
    path = [term]
    for char in text:
        state, code = path[-1], ord(char)
        if state.kind == EXCEPT:
            path.append(state.detail[0].get(code) or derive(state.parts[0], code))
        else:
            path.append(derive(state, code))
    if not path[-1].nullable:
        return term
    left = excepting(path.pop(), False, {})
    for state, char in zip(reversed(path), reversed(text), strict=True):
        left = excepting(state, state.nullable, {ord(char): left})
    return left


def at_text_start(term: Term) -> Term:
    """Give the lookbehinds of `term` their meaning for a match that starts the text."""
    return _in_context(term, ((look, look.parts[0]) for look in term.behinds))


def _in_context(body: Term, trackers: Iterable[tuple[Term, Term]]) -> Term:
    if not body.behinds:
        return body
    needed = tuple((look, state) for look, state in trackers if look in body.behinds)
    truths = frozenset(look for look, state in needed if state.nullable)
    return context(body, needed, _may_end(body, truths))


def _may_end(term: Term, truths: frozenset[Term]) -> bool:
    while term.behinds and term.kind == CONCAT:
        if not _may_end(term.parts[0], truths):
            return False
        term = term.parts[1]
    if not term.behinds:
        return term.nullable
    if term.kind == BEHIND:
        return term in truths
    if term.kind == REPEAT and term.detail[0] == 0:
        return True
    verdicts = (_may_end(part, truths) for part in term.parts)
    if term.kind == UNION:
        return any(verdicts)
    return all(verdicts) != (term.kind == NOT)


@lru_cache(maxsize=2048)
def _partition(sets: frozenset[Term]) -> Partition:
    return Partition({charset: charset.detail for charset in sets})


@lru_cache(maxsize=4096)
def _one_char(code: int) -> Term:
    return chars(((code, code),))


def _firsts(term: Term) -> frozenset[Term]:
    """The character sets that the first character can be tested against."""
    if term.firsts is None:
        found: set[Term] = set()
        rest = term
        while rest.kind == CONCAT and rest.parts[0].low == 0:
            found |= _firsts(rest.parts[0])
            rest = rest.parts[1]
        if rest.kind == CHARS:
            found.add(rest)
        elif rest.kind == CONCAT:
            found |= _firsts(rest.parts[0])
        elif rest.kind != BEHIND:
            for part in rest.parts:
                found |= _firsts(part)
            if rest.kind == CONTEXT:
                for _, state in rest.detail:
                    found |= _firsts(state)
            elif rest.kind == EXCEPT:
                found.update(map(_one_char, rest.detail[0]))
        term.firsts = frozenset(found)
    return term.firsts


class _Reading:
    """One character, with the sets that hold it and the lookbehinds that are true before it."""

    __slots__ = ("code", "members", "truths")

    def __init__(self, code: int, members: frozenset[object], truths: frozenset[Term]) -> None:
        self.code = code
        self.members = members
        self.truths = truths

    def consume(self, term: Term, tail: Term) -> Term:
        """What is left of `term` then `tail`, once `term` has taken the character."""
        kind = term.kind
        if kind == CHARS:
            return tail if term in self.members else NO_TEXT
        if term.firsts is not None and term.plain and self.members.isdisjoint(term.firsts):
            return NO_TEXT
        if kind == CONCAT:
            return self._consume_chain(term, tail)
        if kind == UNION:
            return union([self.consume(option, tail) for option in term.parts])
        if kind == REPEAT:
            return self._consume_repeat(term, tail)
        if kind == BOTH:
            return concat(both([self._derive(part) for part in term.parts]), tail)
        if kind == NOT:
            return concat(complement(self._derive(term.parts[0])), tail)
        if kind == EXCEPT:
            return concat(term.detail[0].get(self.code) or derive(term.parts[0], self.code), tail)
        if kind == CONTEXT:
            truths = frozenset(look for look, state in term.detail if state.nullable)
            body = _Reading(self.code, self.members, truths).consume(term.parts[0], EMPTY_TEXT)
            trackers = ((look, derive(state, self.code)) for look, state in term.detail)
            return concat(_in_context(body, trackers), tail)
        return NO_TEXT

    def _may_take(self, term: Term) -> bool:
        """Asked before the tail is built, which is most of a derivative's cost."""
        if term.kind == CHARS:
            return term in self.members
        return not (term.plain and term.firsts is not None and self.members.isdisjoint(term.firsts))

    def _derive(self, term: Term) -> Term:
        return self.consume(term, EMPTY_TEXT) if term.behinds else derive(term, self.code)

    def _consume_chain(self, term: Term, tail: Term) -> Term:
        options = []
        condition = ANY_TEXT
        skipped: set[Term] = set()  # A later copy of one leaves less than the first does.
        while True:
            head, term = links(term)
            if head not in skipped and self._may_take(head):
                option = self.consume(head, concat(term, tail))
                options.append(option if condition is ANY_TEXT else both([condition, option]))
            if head.low or term is EMPTY_TEXT:
                break
            if head.plain:
                skipped.add(head)
            else:
                skipped.clear()
                condition = both([condition, self._skip(head)])
                if condition is NO_TEXT:
                    break
        return options[0] if len(options) == 1 else union(options)

    def _consume_repeat(self, term: Term, tail: Term) -> Term:
        item = term.parts[0]
        least, most = term.detail
        fewer = most if most == UNBOUNDED else most - 1
        option = self.consume(item, concat(repeat(item, max(least - 1, 0), fewer), tail))
        if item.plain or item.low or least <= 1:
            return option
        # The other required rounds may all match nothing, right here.
        shortcut = self.consume(item, concat(repeat(item, 0, fewer), tail))
        return union([option, both([self._skip(item), shortcut])])

    def _skip(self, term: Term) -> Term:
        """What must follow the character if `term` matches nothing just before it."""
        conditions = []
        while term.kind == CONCAT and not term.plain and not term.low:
            conditions.append(self._skip(term.parts[0]))
            term = term.parts[1]
        if term.low:
            return NO_TEXT
        if term.kind == AHEAD:
            conditions.append(self._derive(term.parts[0]))
        elif term.kind == UNION and not term.plain:
            conditions.append(union([self._skip(option) for option in term.parts]))
        elif term.kind == REPEAT and term.detail[0]:
            conditions.append(self._skip(term.parts[0]))
        elif not _may_end(term, self.truths):
            return NO_TEXT
        return both(conditions)
