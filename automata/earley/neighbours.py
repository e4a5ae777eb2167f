"""Proves that no valid text ends with a given suffix, from which terminals can be neighbours.

It ignores nesting, lookarounds and which match a terminal prefers, so it errs only towards "may".
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from ...grammar import Limits
from ...grammar.cfg import Cfg
from ...grammar.derivable import derivable
from ...grammar.following import follow_sets
from .lexing.nfa import ACCEPTED, CHAR, LEAVE, SPLIT, Alphabet, Nfa

Threads = frozenset[tuple[int, int]]
"""Nodes of the terminals' automaton, each with the terminals that may follow, as bits."""

_END = 1
_MOST_WORK = 1_000_000


def may_end_with(cfg: Cfg, suffix: str, limits: Limits) -> bool:
    reader = _TerminalReader(cfg, limits)
    threads, step = reader.anywhere(), cache(reader.step)
    for char in suffix:
        threads = step(threads, char)
        if reader.work > _MOST_WORK:
            return True
    return any(node == ACCEPTED and following & _END for node, following in threads)


class _TerminalReader:
    def __init__(self, cfg: Cfg, limits: Limits) -> None:
        self.work = 0
        trees = {each.name: each.tree for each in cfg.terminals if each.tree}
        self._alphabet = Alphabet(trees.values())
        self._nfa = Nfa(self._alphabet, limits)
        self._closure = cache(lambda node: self._reached(node, through_characters=False))
        self._starts = {name: self._nfa.add(tree) for name, tree in trees.items()}
        self._bits = {name: 2 << number for number, name in enumerate(trees)}
        layout = cfg.contextual and cfg.contextual.indentation
        self._ignored = {*cfg.ignore, *([layout.newline] if layout else [])}
        unwritten = [
            each.name
            for each in cfg.terminals
            if not each.tree or ACCEPTED in self._closure(self._starts[each.name])
        ]
        self._follow = follow_sets(cfg, self._bits, derivable(cfg.rules, unwritten), _END)

    def anywhere(self) -> Threads:
        threads = {(ACCEPTED, -1)}
        for name, start in self._starts.items():
            following = -1 if name in self._ignored else self._follow[name]
            threads |= {(node, following) for node in self._reached(start, through_characters=True)}
        return frozenset(threads)

    def step(self, threads: Threads, char: str) -> Threads:
        alphabet, after = self._alphabet, defaultdict[int, int](int)
        kind = alphabet.span_classes[bisect_right(alphabet.span_starts, ord(char)) - 1]
        for node, following in self._with_openings(threads):
            self.work += 1
            if node != ACCEPTED and self._nfa.nodes[node][1] >> kind & 1:
                for target in self._closure(self._nfa.nodes[node][2]):
                    after[target] |= following
                    self.work += 1
        return frozenset(after.items())

    def _with_openings(self, threads: Threads) -> Iterator[tuple[int, int]]:
        expected = 0
        for node, following in threads:
            expected |= following if node == ACCEPTED else 0
            yield node, following
        for name, start in self._starts.items():
            following = self._follow[name] if expected & self._bits[name] else 0
            following |= expected if name in self._ignored else 0
            if following:
                yield from ((node, following) for node in self._closure(start))

    def _reached(self, start: int, through_characters: bool) -> list[int]:
        nodes, seen, stack = self._nfa.nodes, set(), [start]
        while stack:
            if (number := stack.pop()) not in seen:
                seen.add(number)
                kind, *fields = nodes[number]
                if number != ACCEPTED and (kind != CHAR or through_characters):
                    stack += fields[0] if kind == SPLIT else fields[-1 - (kind == LEAVE) :]
        self.work += len(seen)
        return [each for each in seen if each == ACCEPTED or nodes[each][0] == CHAR]
