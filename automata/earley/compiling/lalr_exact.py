"""Exact goals for the lexemes of a small LALR table, however its conflicts were resolved.

An *outlook* is a set of pairs, each the next terminal and the boundary that it leaves, from which
a stack can still accept. A stack's outlook depends only on its top state and on the outlook after
each of that state's rules is reduced. So states are copied for each such tuple, as a least
fixpoint. That can take as many states as canonical LR(1), so the work is capped.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from ....grammar.cfg import END, Cfg, Contextual, LrState
from ..lexing.lexer import FIRST_BOUNDARY, Lexer
from .lalr_table import Contexts, LalrTable

Copy = tuple[int, tuple[int, ...]]
"""A state, and the outlook after each rule of its kernel."""

MOST_STEPS = 150_000

_FIRST: Copy = (0, ())


def exact_table(cfg: Cfg, parser: Contextual, contexts: Contexts, lexer: Lexer) -> LalrTable | None:
    """None if there is indentation, or if the work runs out."""
    if parser.indentation:
        return None
    solver = _Solver(cfg, parser, contexts, lexer)
    return solver.table() if solver.solve() else None


class _Solver:
    def __init__(self, cfg: Cfg, parser: Contextual, contexts: Contexts, lexer: Lexer) -> None:
        self._rules, self._states, self._contexts = cfg.rules, parser.states, contexts
        self._accepting = parser.states[0].shifts[cfg.start]
        # An outlook has a run of bits for each terminal, with a bit for each boundary.
        width = len(lexer.boundaries)
        self._all = (1 << width) - 1
        names = [END, *(each.name for each in cfg.terminals)]
        self._offsets = {name: number * width for number, name in enumerate(names)}
        self._endings = sum(each.may_end << n for n, each in enumerate(lexer.boundaries))
        self._before = cache(lexer.before)
        self._viable = cache(self._find_viable)
        self._outlooks: dict[Copy, int] = {}
        self._after: dict[Copy, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        self._shifts: dict[Copy, dict[str, Copy]] = {}

    def solve(self) -> bool:
        users: dict[Copy, dict[Copy, None]] = defaultdict(dict)
        waiting, steps = {_FIRST: None}, 0
        while waiting and steps < MOST_STEPS:
            copy, _ = waiting.popitem()
            state = self._states[copy[0]]
            steps += 1 + len(state.shifts) + len(state.reductions)
            earlier = dict(self._after[copy])
            outlook = self._outlooks.get(copy, 0) | self._update(copy)
            for target in self._shifts[copy].values():
                users[target][copy] = None
            if outlook != self._outlooks.get(copy, 0):
                waiting |= users[copy]
            self._outlooks[copy] = outlook
            if any(earlier.get(name, 0) != each for name, each in self._after[copy].items()):
                waiting[copy] = None
            waiting |= {
                each: None for each in self._shifts[copy].values() if each not in self._outlooks
            }
        return not waiting

    def table(self) -> LalrTable:
        numbers, queue, states, reads = {_FIRST: 0}, [_FIRST], [], {}
        for copy in queue:
            for target in self._shifts[copy].values():
                if target not in numbers:
                    numbers[target] = len(queue)
                    queue.append(target)
            shifts = {name: numbers[target] for name, target in self._shifts[copy].items()}
            state, outlook = self._states[copy[0]], self._outlooks[copy]
            states.append(LrState(shifts, state.reductions, state.kernel))
            reads[numbers[copy], False] = [
                (
                    lexeme,
                    name,
                    self._goal(outlook, name) if name else self._viable(copy[0], outlook),
                )
                for lexeme, name in self._contexts.get((copy[0], False), ())
            ]
        return LalrTable(
            states, reads, bool(self._viable(0, self._outlooks[_FIRST]) >> FIRST_BOUNDARY & 1)
        )

    def _update(self, copy: Copy) -> int:
        state, after = self._states[copy[0]], self._after[copy]
        of_item = dict(zip(state.kernel, copy[1], strict=True))
        shifts = self._shifts[copy] = {}
        outlook = self._all if copy[0] == self._accepting else 0
        for name, number in state.shifts.items():
            goals = tuple(
                after[self._rules[rule].name] if read == 1 else of_item[rule, read - 1]
                for rule, read in self._states[number].kernel
            )
            shifts[name] = (number, goals)
            following = self._outlooks.get(shifts[name], 0)
            if name in self._offsets:
                outlook |= self._viable(number, following) << self._offsets[name]
            else:
                after[name] |= following
        for name, number in state.reductions.items():
            rule = self._rules[number]
            reduced = of_item[number, len(rule.symbols)] if rule.symbols else after[rule.name]
            outlook |= reduced & self._all << self._offsets[name]
        return outlook

    def _goal(self, outlook: int, terminal: str) -> int:
        return outlook >> self._offsets[terminal] & self._all

    def _find_viable(self, state: int, outlook: int) -> int:
        """The boundaries from which the lexer can reach a pair of the outlook."""
        viable, earlier = self._endings * bool(self._goal(outlook, END)), -1
        while viable != earlier:
            earlier = viable
            for lexeme, name in self._contexts[state, False]:
                viable |= self._before(lexeme, self._goal(outlook, name) if name else viable)
        return viable
