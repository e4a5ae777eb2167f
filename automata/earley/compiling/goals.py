"""Compiles a grammar for the Earley kernels, with no dead ends. Exact.

Terminals constrain their neighbours: under `start: A A` with `A: /a+/`, no text is valid. So
each symbol gets a *goal*, the boundaries at which it may end for the rest to be possible. Goals
flow from right to left through every rule, and a symbol is copied for each goal that it meets.
Where ignored text can part any two terminals, there is one copy of each.
"""

from __future__ import annotations

from collections import defaultdict, deque
from functools import cache, reduce
from operator import or_

from ....grammar import GrammarError, Limits
from ....grammar.cfg import Cfg
from ..kernels import layout as at
from ..lexing.lexer import FIRST_BOUNDARY, Lexer, members
from ..lexing.terminals import LexemeRegistry, label
from .loops import untangled
from .productions import Production, Productions
from .program import CfgProgram, ProgramWriter

Relation = tuple[int, ...]
"""For each boundary, those at which a symbol that starts there can end."""

_COPIES_PER_RULE = 4


def earley_program(cfg: Cfg, limits: Limits) -> CfgProgram:
    lexemes = LexemeRegistry(cfg, limits)
    in_rules = {symbol for rule in cfg.rules for symbol in rule.symbols} | {cfg.start}
    own = {name: lexemes.on_its_own(name) for name in lexemes.nodes if name in in_rules}
    ignored = [lexemes.on_its_own(name, ignored=True) for name in cfg.ignore]
    lexer = lexemes.build()
    optional = {name for name in own if lexemes.may_be_empty(name)}
    rewritten = untangled(cfg)
    relations = _Relations(rewritten, lexer, own, ignored, optional)
    if not relations.before(cfg.start, relations.at_end) >> FIRST_BOUNDARY & 1:
        raise _why_empty(cfg, relations)

    copies = _Copies(rewritten, relations, optional, limits)
    writer = ProgramWriter(lexer, limits)

    def skipping_to(goal: int) -> list[int]:
        return [each for lexeme in ignored for each in writer.lexeme(lexeme, at.IGNORED, goal)]

    reads = {at.END: skipping_to(relations.at_end)}
    costs, labels = {at.END: 0}, {}
    for number, (name, goal) in copies.terminals.items():
        reads[number] = writer.lexeme(own[name], number, goal)
        reads[number] += skipping_to(relations.before(name, goal)) if ignored else []
        costs[number], labels[number] = lexer.length(own[name]), label(lexemes.terminals[name])
    productions = Productions(copies.rules, costs)
    first_dot = _write_rules(writer, productions, reads, copies.count)
    writer.words[at.MOST_STEPS] = limits.parser_steps
    words = writer.finished()
    return CfgProgram(
        words, lexer.alphabet, writer.dfa, productions, labels, writer.first_state, first_dot
    )


@cache
def _identity(size: int) -> Relation:
    return tuple(1 << boundary for boundary in range(size))


def _join(left: Relation, right: Relation) -> Relation:
    images = {row: reduce(or_, [right[each] for each in members(row)], 0) for row in set(left)}
    return tuple(map(images.__getitem__, left))


def _either(left: Relation, right: Relation) -> Relation:
    return tuple(map(or_, left, right))


class _Relations:
    def __init__(
        self, cfg: Cfg, lexer: Lexer, own: dict[str, int], ignored: list[int], optional: set[str]
    ) -> None:
        def of_lexeme(lexeme: int) -> Relation:
            return tuple(lexer.reach[state] for state in lexer.starts[lexeme])

        stay = _identity(len(lexer.boundaries))
        skip = reduce(_either, map(of_lexeme, ignored), stay)
        while (further := _join(skip, skip)) != skip:
            skip = further
        self.of: dict[str, Relation] = defaultdict(lambda: (0,) * len(stay))
        for name, lexeme in own.items():
            self.of[name] = _join(skip, of_lexeme(lexeme))
        for name in optional:
            self.of[name] = _either(self.of[name], stay)
        endings = sum(each.may_end << number for number, each in enumerate(lexer.boundaries))
        self.at_end = _sources(skip, endings)
        self._solve(cfg, stay)
        self.before = cache(lambda name, goal: _sources(self.of[name], goal))
        self.ends = cache(lambda name: reduce(or_, self.of[name]))

    def _solve(self, cfg: Cfg, stay: Relation) -> None:
        users = defaultdict(list)
        for number, rule in enumerate(cfg.rules):
            for symbol in set(rule.symbols):
                users[symbol].append(number)
        join = cache(_join)
        queue = deque(reversed(range(len(cfg.rules))))
        waiting = set(queue)
        while queue:
            waiting.remove(number := queue.popleft())
            rule = cfg.rules[number]
            whole = reduce(join, map(self.of.__getitem__, rule.symbols), stay)
            if (grown := _either(self.of[rule.name], whole)) != self.of[rule.name]:
                self.of[rule.name] = grown
                queue += [user for user in users[rule.name] if user not in waiting]
                waiting.update(users[rule.name])


def _sources(relation: Relation, goal: int) -> int:
    return sum(1 << boundary for boundary, row in enumerate(relation) if row & goal)


class _Copies:
    """The rules over numbered pairs of a symbol and a goal."""

    def __init__(self, cfg: Cfg, relations: _Relations, optional: set[str], limits: Limits) -> None:
        self.count = at.FIRST_SYMBOL
        self.terminals: dict[int, tuple[str, int]] = {}
        self._relations = relations
        self._numbers: dict[tuple[str, int], int] = {}
        self._queue: list[tuple[int, str, int]] = []
        self.rules: list[Production] = [
            (at.ROOT, [self._copy(cfg.start, relations.at_end), at.END])
        ]
        bodies = defaultdict(list)
        for rule in cfg.rules:
            bodies[rule.name].append(rule.symbols)
        for number, name, goal in self._queue:
            if name in optional:
                self.rules += [(number, []), (number, [self.count])]
                self.terminals[self.count] = (name, goal)
                self.count += 1
            elif name not in bodies:
                self.terminals[number] = (name, goal)
            for symbols in bodies.get(name, ()):
                self._add_rule(number, symbols, goal)
            if len(self.rules) > _COPIES_PER_RULE * limits.grammar_size:
                raise limits.exceeded("grammar_size", "the number of compiled rules", "grammar")

    def _add_rule(self, owner: int, symbols: tuple[str, ...], goal: int) -> None:
        goals = [goal]
        for symbol in reversed(symbols):
            goals.append(self._relations.before(symbol, goals[-1]))
        if goals.pop():
            self.rules.append((owner, list(map(self._copy, symbols, reversed(goals)))))

    def _copy(self, name: str, goal: int) -> int:
        key = (name, goal & self._relations.ends(name))
        if key not in self._numbers:
            self._numbers[key] = self.count
            self._queue.append((self.count, *key))
            self.count += 1
        return self._numbers[key]


def _write_rules(
    writer: ProgramWriter, rules: Productions, reads: dict[int, list[int]], count: int
) -> int:
    first_dot = writer.add(
        word for pair in zip(rules.next, rules.owner, strict=True) for word in pair
    )
    begins_with = defaultdict(list)
    for symbol, dots in rules.opens.items():
        for dot in dots:
            begins_with[rules.owner[dot]].append(symbol)
    records = []
    for symbol in range(count):
        opens = [first_dot + at.DOT_SIZE * dot for dot in rules.opens.get(symbol, ())]
        lists = (opens, begins_with[symbol], reads.get(symbol, []))
        records += [int(symbol in rules.nullable), *map(writer.add_list, lists)]
    writer.words[at.SYMBOLS], writer.words[at.SYMBOL_COUNT] = writer.add(records), count
    return first_dot


def _why_empty(cfg: Cfg, relations: _Relations) -> GrammarError:
    """Follows the first alternatives down to a rule or terminal that has no text."""
    rules = {rule.name: rule for rule in reversed(cfg.rules)}
    terminals = {each.name: each for each in cfg.terminals}
    name, seen = cfg.start, set()
    while name in rules and name not in seen:
        seen.add(name)
        barren = [symbol for symbol in rules[name].symbols if not relations.ends(symbol)]
        if not barren:
            cause = f"in {name}, a terminal always runs into the text that should follow it"
            return GrammarError(f"the grammar allows no text: {cause}", rules[name].place)
        name = barren[0]
    if name in rules:
        cause, place = f"{name} never stops recursing", rules[name].place
    else:
        cause, place = f"{label(terminals[name])} matches nothing", terminals[name].place
    return GrammarError(f"the grammar allows no text: {cause}", place)
