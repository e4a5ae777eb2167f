"""Runs an NFA as Pike's machine does, with lookarounds as conditions on the rest of the text.

A thread is a node and the conditions that it has taken on. A condition says that some thread of
a set will reach a match, or that none will. That also spells "no preferred branch matches later",
which is all there is to greedy and lazy matching.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from ....grammar import Limits
from .nfa import ACCEPTED, AHEAD, BEHIND, CHAR, ENTER, LEAVE, SPLIT, Nfa

Thread = tuple[int, "Guard"]
Threads = tuple[Thread, ...]
Condition = tuple[bool, frozenset[Thread]]
"""Whether it is negated, and its threads."""
Guard = frozenset[Condition]
"""Conditions that must all hold. None stands for a guard that cannot."""
Past = tuple[frozenset[Thread], ...]
"""For each lookbehind, its threads from every earlier position."""

ALWAYS: Guard = frozenset()
MATCHED: Thread = (ACCEPTED, ALWAYS)

_STEPS_PER_STATE = 40


def also(guard: Guard | None, negated: bool, threads: Iterable[Thread]) -> Guard | None:
    """`guard`, and that one of `threads` matches, or that none does."""
    members = frozenset(threads)
    if guard is None:
        return None
    if not members or MATCHED in members:
        return guard if bool(members) != negated else None
    if (not negated, members) in guard:
        return None
    return guard | {(negated, members)}


def matches_at_end(threads: Iterable[Thread]) -> bool:
    return any(node == ACCEPTED and holds_at_end(guard) for node, guard in threads)


def holds_at_end(guard: Guard) -> bool:
    return all(matches_at_end(threads) != negated for negated, threads in guard)


def _merged(guard: Guard) -> Guard:
    """With one negated condition, so that more equal guards are spelt alike."""
    refusals = {condition for condition in guard if condition[0]}
    if len(refusals) <= 1:
        return guard
    return guard - refusals | {(True, frozenset(t for _, threads in refusals for t in threads))}


class Cut(NamedTuple):
    """Matches if a match goes on beyond a place where `guard` holds for a text that ends there."""

    guard: Guard
    past: Past
    """What `guard` sees of the past."""
    match: Threads


class Machine:
    def __init__(self, nfa: Nfa, limits: Limits) -> None:
        self._nodes = list(nfa.nodes)
        self._lookbehinds = nfa.lookbehinds
        self._limits = limits
        self._cuts: dict[int, Cut] = {}
        self.cut = cache(self._cut)
        self._steps_left = _STEPS_PER_STATE * limits.lexer_states
        self.begin = cache(self._begin)
        self.step_guard = cache(self._step_guard)
        self.step_past = cache(self._step_past)
        self.guard_tests = cache(self._guard_tests)
        self.no_past = self._step_past(tuple(frozenset() for _ in nfa.lookbehinds), 0)

    def step(self, threads: Iterable[Thread], char: int, past: Past, ordered: bool) -> Threads:
        """The threads after a character, where `past` includes it.

        If they are `ordered`, a match rules out all the threads that come after it.
        """
        moved: list[Thread] = []
        unmatched: Guard | None = ALWAYS
        for node, guard in threads:
            if node == ACCEPTED:
                if ordered:
                    unmatched = also(unmatched, True, [(node, guard)])
            elif unmatched is not None and self._nodes[node][1] >> char & 1:
                after = self.step_guard(guard | unmatched, char, past)
                if after is not None and node in self._cuts:
                    following = self._step_cut(self._cuts[node], char, past)
                    moved += [(target, own | after) for target, own in following]
                elif after is not None:
                    moved.append((self._nodes[node][2], after))
        found = self._closure(moved, past)
        if ordered and MATCHED in found:
            return found[: found.index(MATCHED) + 1]
        return found if ordered else tuple(sorted(found, key=lambda thread: thread[0]))

    def first(self, threads: Iterable[Thread]) -> int:
        """The classes that some thread can read."""
        classes = 0
        for node, _ in threads:
            classes |= self._nodes[node][1] if node != ACCEPTED else 0
        return classes

    def before(self, guard: Guard, classes: int) -> Guard:
        """What is left of a guard where the next character is one of `classes`.

        Without this, a guard that never settles, such as one that waits for the end of a comment,
        would give every lexeme a start state for each terminal that may precede it.
        """
        kept = {condition for condition in guard if not condition[0]}
        for _, threads in guard - kept:
            if live := {t for t in threads if t[0] == ACCEPTED or self._nodes[t[0]][1] & classes}:
                kept.add((True, frozenset(live)))
        return frozenset(kept)

    def tests(self, threads: Iterable[Thread]) -> Iterator[int]:
        """The sets of classes that the next step depends on."""
        for node, guard in threads:
            if node != ACCEPTED:
                yield self._nodes[node][1]
            if cut := self._cuts.get(node):
                yield from self.guard_tests(cut.guard)
                for own in (cut.match, *cut.past):
                    yield from self.tests(own)
            yield from self.guard_tests(guard)

    def _cut(self, cut: Cut) -> Thread:
        """A thread that stands for `cut`. Its node has no fixed successor."""
        self._cuts[len(self._nodes)] = cut
        self._nodes.append((CHAR, self.first(cut.match)))
        return len(self._nodes) - 1, ALWAYS

    def _step_cut(self, cut: Cut, char: int, past: Past) -> Threads:
        match = self.step(cut.match, char, past, ordered=True)
        if not match or holds_at_end(cut.guard):
            return match
        own_past = cut.past and self.step_past(cut.past, char)
        guard = self.step_guard(cut.guard, char, own_past)
        return () if guard is None else (self.cut(Cut(guard, own_past, match)),)

    def _guard_tests(self, guard: Guard) -> frozenset[int]:
        return frozenset(test for _, threads in guard for test in self.tests(threads))

    def _begin(self, node: int, past: Past) -> Threads:
        return self._closure([(node, ALWAYS)], past)

    def _step_guard(self, guard: Guard, char: int, past: Past) -> Guard | None:
        after: Guard | None = ALWAYS
        for negated, threads in guard:
            following = list(self.step(threads, char, past, ordered=False))
            for node, own in threads:
                if node == ACCEPTED and (left := self.step_guard(own, char, past)) is not None:
                    following.append((node, left))
            after = also(after, negated, following)
        return after and _merged(after)

    def _step_past(self, past: Past, char: int) -> Past:
        after: Past = ()
        for start, threads in zip(self._lookbehinds, past, strict=True):
            going_on = self.step(threads, char, after, ordered=False)
            after = (*after, frozenset(going_on + self._closure([(start, ALWAYS)], after)))
        return after

    def _closure(self, threads: list[Thread], past: Past) -> Threads:
        """The threads at characters and matches that these lead to, in order of preference."""
        found: dict[Thread, None] = {}
        seen = set()
        stack: list[tuple[int, Guard | None, tuple[int, ...]]]
        stack = [(node, guard, ()) for node, guard in reversed(threads)]
        while stack:
            number, guard, loops = visit = stack.pop()  # `loops` were entered at this position
            if guard is None or visit in seen:
                continue
            seen.add(visit)
            self._steps_left -= 1 + len(guard)
            if self._steps_left < 0:
                raise self._limits.exceeded("lexer_states", "the work of compiling the terminals")
            kind, *fields = self._nodes[number]
            if number == ACCEPTED or kind == CHAR:
                found[number, guard] = None
            elif kind == SPLIT:
                stack += [(option, guard, loops) for option in reversed(fields[0])]
            elif kind == ENTER:
                stack.append((fields[1], guard, (*loops, fields[0])))
            elif kind == LEAVE:
                empty = fields[0] in loops
                stack.append((fields[2], guard, loops[:-1]) if empty else (fields[1], guard, loops))
            elif kind == AHEAD:
                stack.append(
                    (fields[2], also(guard, fields[0], self.begin(fields[1], past)), loops)
                )
            elif kind == BEHIND:
                ended = [thread for thread in past[fields[1]] if thread[0] == ACCEPTED]
                stack.append((fields[2], also(guard, fields[0], ended), loops))
        return tuple(found)
