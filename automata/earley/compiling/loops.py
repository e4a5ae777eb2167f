"""Rewrites loops that can split one text in many ways. The language stays the same.

Under `e: e "+" e` or `(word+)+`, Earley's sets keep an item for every place where a part may have
begun, so work grows with the cube of the text. A recogniser has no use for those places. Such a
rule is turned into an automaton over symbols, whose items all begin where the rule does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace
from functools import cache
from itertools import count

from ....grammar.cfg import Cfg, Rule
from ....grammar.derivable import derivable

Body = tuple[str, ...]

# The rewriting is only a shortcut, so it stops at these sizes.
_MOST_EDGES = 1000
_MOST_NESTING = 50
_MOST_WORK = 200_000
_HARMLESS_GROWTH = 1.5


class _TooLargeError(Exception):
    pass


def untangled(cfg: Cfg) -> Cfg:
    survey, automata = _Survey(cfg), {}
    for name in survey.written:
        try:
            if inlined := survey.tangle(name):
                rules = _Automaton(name, inlined, survey).rules
                if not survey.is_worsened(name, inlined, rules):
                    automata[name] = rules
        except _TooLargeError:
            continue
    kept = [rule for rule in cfg.rules if rule.name not in automata]
    return replace(cfg, rules=(*kept, *(rule for rules in automata.values() for rule in rules)))


class _Survey:
    def __init__(self, cfg: Cfg) -> None:
        self.written: dict[str, list[Body]] = {}
        for rule in cfg.rules:
            self.written.setdefault(rule.name, []).append(rule.symbols)
        self._nullable = derivable(cfg.rules, ())
        self._work_left = _MOST_WORK
        self.bodies = cache(self._bodies)
        self._rounds = cache(self._rounds_of_plus)
        self._steps = cache(self._first_terminals_of_steps)
        self._heads = cache(lambda name: self._at_edge(self.written.get(name, ())))
        self._tails = cache(lambda name: self._at_edge(b[::-1] for b in self.written.get(name, ())))

    def spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise _TooLargeError

    def tangle(self, name: str) -> set[str]:
        """The rules that go into this one's automaton, or none if it needs no automaton."""
        on_left = any(body[:1] == (name,) for body in self.bodies(name))
        on_right = any(body[-1:] == (name,) for body in self.bodies(name))
        if not (on_left or on_right):
            later = {each for body in self.bodies(name) for each in self._rival_loops(body)}
            return later | {name} if later else set()
        last = self._at_edge(_middle(name, body)[::-1] for body in self.bodies(name))
        below = self._closure(last, self._tails)
        loops = {each for each in below - {name} if self._steps(each) & self._steps(name)}
        if not loops:
            return {name} if on_left and on_right else set()
        return {name} | {each for each in below if self._closure([each], self._tails) & loops}

    def is_worsened(self, name: str, inlined: Set[str], automaton: list[Rule]) -> bool:
        """Whether it has grown, and yet can end in a call of its own rules.

        Rules that all call each other are copied for each order of calls, and stay as ambiguous.
        """
        size = sum(len(body) + 1 for each in inlined for body in self.written[each])
        if len(automaton) <= _HARMLESS_GROWTH * size:
            return False
        last: dict[str, set[str]] = defaultdict(set)
        for rule in automaton:
            last[rule.name] |= self._at_edge([rule.symbols[::-1]])
        return not inlined.isdisjoint(self._closure(last[name], last.__getitem__))

    def _rival_loops(self, body: Body) -> Iterator[str]:
        """Those that can take over from an earlier loop at any place, as in `any* "x" any*`."""
        earlier: set[str] = set()
        for symbol in body:
            if (rounds := self._rounds(symbol)) and all(len(each) == 1 for each in rounds):
                if earlier & self._steps(symbol):
                    yield symbol
                earlier |= self._steps(symbol)

    def _bodies(self, name: str) -> list[Body]:
        """Its alternatives, with recursion that passes through another rule brought up."""
        found: list[Body] = []
        for body in self.written.get(name, ()):
            inner = self.written.get(body[0], []) if len(body) == 1 else []
            self.spend(len(inner))
            rounds = self._rounds(body[-1]) if body and body[-1] != name else []
            if body[:-1] == (name,) and any(each[-1] == name for each in rounds):
                found += [(name, *each) for each in rounds]  # e: e ("+" e)+
            elif len(body) == 1 and rounds == [(name,)]:
                found.append((name, name))  # e: e+
            elif body != (name,) and any(name in each[:1] + each[-1:] for each in inner):
                found += inner  # e: sum, where sum: e "+" e
            else:
                found.append(body)
        return [body for body in found if body != (name,)]

    def _rounds_of_plus(self, name: str) -> list[Body]:
        """The alternatives of `x`, if the rule spells `x+`."""
        bodies = self.written.get(name, [])
        once = [body for body in bodies if body[:1] != (name,)]
        again = {body[1:] for body in bodies if body[:1] == (name,)}
        return once if again == set(once) and all(once) else []

    def _first_terminals_of_steps(self, name: str) -> set[str]:
        """Those that can begin another round at a place where the rule could also end."""
        bodies = set(self.bodies(name))
        steps = [
            _middle(name, body)
            for body in bodies
            if body[:1] == (name,) or (body[-1:] == (name,) and bodies & {(), body[:-1]})
        ]
        reached = self._closure(self._at_edge(steps), self._heads)
        return {each for each in reached if each not in self.written}

    def _at_edge(self, bodies: Iterable[Body]) -> set[str]:
        found = set()
        for body in bodies:
            for symbol in body:
                found.add(symbol)
                if symbol not in self._nullable:
                    break
        return found

    def _closure(self, symbols: Iterable[str], following: Callable[[str], set[str]]) -> set[str]:
        reached = set(symbols)
        stack = list(reached)
        while stack:
            nearby = following(stack.pop())
            self.spend(1 + len(nearby))
            stack += nearby - reached
            reached |= nearby
        return reached


def _middle(name: str, body: Body) -> Body:
    body = body[1:] if body[:1] == (name,) else body
    return body[:-1] if body[-1:] == (name,) else body


class _Automaton:
    """Each state is a rule for the texts that lead to it."""

    def __init__(self, name: str, inlined: Set[str], survey: _Survey) -> None:
        self.rules: list[Rule] = []
        self._survey = survey
        self._inlined = inlined
        self._states: Iterator[str] = (f"{name} {number}" for number in count())
        self._before: dict[tuple[str, str], str] = {}
        last = next(self._states)
        self._add(name, last)
        self._add(self._state_before(name, last, ()))

    def _add(self, *symbols: str) -> None:
        self._survey.spend(1)
        if len(self.rules) > _MOST_EDGES:
            raise _TooLargeError
        self.rules.append(Rule(symbols[0], symbols[1:]))

    def _state_before(self, symbol: str, target: str, inside: Body) -> str:
        if (symbol, target) not in self._before:
            first = next(self._states)
            if symbol in self._inlined and symbol not in inside and len(inside) < _MOST_NESTING:
                self._inline(symbol, first, target, (*inside, symbol))
            else:
                self._add(target, first, symbol)
            self._before[symbol, target] = first
        return self._before[symbol, target]

    def _inline(self, name: str, first: str, target: str, inside: Body) -> None:
        """Recursion on the left goes on from the rule's end, and on the right back to its start."""
        last = next(self._states)
        self._add(target, last)
        for body in self._survey.bodies(name):
            state = first if body[-1:] == (name,) else last
            for symbol in reversed(_middle(name, body)):
                state = self._state_before(symbol, state, inside)
            self._add(state, last if body[:1] == (name,) else first)
