"""Compiles Lark's LALR(1) table, with the lexemes of each state, for the kernels.

A lexeme may end only at boundaries from which some path through the table reaches the end of the
text. That search does not know the stack, so it keeps all that is viable and a little more.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache, reduce
from operator import or_

from ....grammar import GrammarError, Limits
from ....grammar.cfg import END, Cfg, Contextual
from ..kernels import layout as at
from ..lexing.lexer import FIRST_BOUNDARY, Lexer, members
from ..lexing.terminals import Lexemes, label
from .productions import Productions
from .program import Program, Writer

Spot = tuple[int, bool]
"""A state in which the lexer runs, and whether a bracket is open."""
Choice = tuple[int, str | None, int, tuple[bool, ...]]
"""A lexeme, its terminal, the set of states that it may lead to, and what brackets may be then."""


def lalr_program(cfg: Cfg, parser: Contextual, limits: Limits) -> Program:
    lexemes = Lexemes(cfg, limits)
    choices = _choices(cfg, parser, lexemes)
    lexer = lexemes.build()
    viable = _viable(choices, parser, lexer)
    if not viable[0, False] >> FIRST_BOUNDARY & 1:
        place = next(rule.place for rule in cfg.rules if rule.name == cfg.start)
        raise GrammarError("the grammar allows no text under the contextual lexer", place)

    names = dict.fromkeys([*lexemes.terminals, *(rule.name for rule in cfg.rules)])
    numbers = {END: at.END} | {name: n for n, name in enumerate(names, at.FIRST_SYMBOL)}
    writer = Writer(lexer, limits)
    costs = dict.fromkeys([at.END, *(numbers[name] for name in _layout_terminals(parser))], 0)
    record = cache(writer.lexeme)
    lists: dict[Spot, int] = {}
    for spot, options in choices.items():
        records = []
        for lexeme, name, targets, brackets in options:
            terminal = at.IGNORED if name is None else numbers[name]
            records += record(lexeme, terminal, _goal(viable, targets, brackets))
            if name is not None and not costs.get(terminal):
                costs[terminal] = lexer.length(lexeme)
        lists[spot] = writer.add_list(records)
    rules = [(numbers[rule.name], [numbers[each] for each in rule.symbols]) for rule in cfg.rules]
    productions = Productions([*rules, (at.ROOT, [numbers[cfg.start], at.END])], costs)
    addresses = _write_table(writer, cfg, parser, numbers, lists)
    kernels = {
        address: [(productions.first_dots[rule] + read, read) for rule, read in state.kernel]
        for address, state in zip(addresses, parser.states, strict=True)
    }
    kernels[addresses[0]].append((productions.first_dots[-1], 0))
    kernels[writer.words[at.ACCEPTING_STATE]].append((productions.first_dots[-1] + 1, 1))
    labels = {numbers[name]: label(each) for name, each in lexemes.terminals.items()}
    words = writer.finished()
    return Program(
        words, lexer.alphabet, writer.dfa, productions, labels, writer.first_state, 0, kernels
    )


def _layout_terminals(parser: Contextual) -> tuple[str, ...]:
    return (parser.indentation.indent, parser.indentation.dedent) if parser.indentation else ()


def _choices(cfg: Cfg, parser: Contextual, lexemes: Lexemes) -> dict[Spot, list[Choice]]:
    entered_by: dict[str, int] = defaultdict(int)
    for state in parser.states:
        for name, target in state.shifts.items():
            entered_by[name] |= 1 << target
    after_reductions = _shifts_after_reductions(cfg, parser)
    layout = parser.indentation
    newline = layout.newline if layout else None
    after_layout = reduce(or_, [entered_by[name] for name in _layout_terminals(parser)], 0)

    @cache
    def in_context(expected: frozenset[str], bracketed: bool) -> list[tuple[int, str | None]]:
        ignore = {*cfg.ignore, *([newline] if bracketed and newline else [])}
        expected |= {*cfg.ignore, *([newline] if newline else [])}
        return list(lexemes.in_context(expected, parser, ignore, None if bracketed else newline))

    choices: dict[Spot, list[Choice]] = {}
    queue, queued = [(0, False)], {False: 1, True: 0}
    for number, bracketed in queue:
        state = parser.states[number]
        options = choices[number, bracketed] = []
        expected = frozenset(lexemes.nodes.keys() & {*state.shifts, *state.reductions})
        for lexeme, terminal in in_context(expected, bracketed):
            targets = 1 << number
            brackets: tuple[bool, ...] = (bracketed,)
            if terminal in state.shifts:
                targets = 1 << state.shifts[terminal]
            elif terminal in state.reductions:
                targets = after_reductions[number] & entered_by[terminal]
            elif terminal is not None:
                continue
            if layout and terminal in layout.opening:
                brackets = (True,)
            elif layout and terminal in layout.closing:
                brackets = (False, True) if bracketed else ()
            elif layout and terminal == newline:
                targets |= after_layout
            options.append((lexeme, terminal, targets, brackets))
            for inside in brackets:
                queue += [(target, inside) for target in members(targets & ~queued[inside])]
                queued[inside] |= targets
    return choices


def _shifts_after_reductions(cfg: Cfg, parser: Contextual) -> list[int]:
    """For each state, those that a shift can enter after any run of reductions."""
    sources = defaultdict(set)
    for number, state in enumerate(parser.states):
        for target in state.shifts.values():
            sources[target].add(number)
    reduced_from = defaultdict(set)
    for number, state in enumerate(parser.states):
        for rule in (cfg.rules[each] for each in set(state.reductions.values())):
            origins = {number}
            for _ in rule.symbols:
                origins = set().union(*(sources[origin] for origin in origins))
            for origin in origins:
                reduced_from[parser.states[origin].shifts[rule.name]].add(number)
    found = [sum(1 << target for target in state.shifts.values()) for state in parser.states]
    changed = set(reduced_from)
    while changed:
        for source in reduced_from[target := changed.pop()]:
            if found[target] & ~found[source]:
                found[source] |= found[target]
                changed.add(source)
    return found


def _goal(viable: dict[Spot, int], targets: int, brackets: tuple[bool, ...]) -> int:
    return reduce(
        or_, [viable[each, inside] for each in members(targets) for inside in brackets], 0
    )


def _viable(choices: dict[Spot, list[Choice]], parser: Contextual, lexer: Lexer) -> dict[Spot, int]:
    """For each spot, the boundaries from which the text may be able to end."""
    endings = sum(each.may_end << number for number, each in enumerate(lexer.boundaries))
    closers = {END, *_layout_terminals(parser)[1:]}
    viable = {}
    for spot in choices:
        state = parser.states[spot[0]]
        viable[spot] = endings * bool(closers & {*state.shifts, *state.reductions})
    before = cache(lexer.before)
    while True:
        earlier = dict(viable)
        for spot, options in reversed(choices.items()):
            for lexeme, _, targets, brackets in options:
                viable[spot] |= before(lexeme, _goal(viable, targets, brackets))
        if viable == earlier:
            return viable


def _write_table(
    writer: Writer, cfg: Cfg, parser: Contextual, numbers: dict[str, int], lists: dict[Spot, int]
) -> list[int]:
    words, width = writer.words, max(numbers.values()) + 1
    reductions = [writer.add([len(rule.symbols), numbers[rule.name]]) for rule in cfg.rules]
    addresses = [
        writer.add([lists.get((number, False), 0), lists.get((number, True), 0)] + [0] * width)
        for number in range(len(parser.states))
    ]
    for address, state in zip(addresses, parser.states, strict=True):
        for name, target in state.shifts.items():
            words[address + at.ACTIONS + numbers[name]] = addresses[target]
        for name, rule in state.reductions.items():
            words[address + at.ACTIONS + numbers[name]] = -reductions[rule]
    words[at.ACCEPTING_STATE] = addresses[parser.states[0].shifts[cfg.start]]
    words[at.STATE_COUNT] = len(addresses)
    words[at.BRACKETS] = brackets = writer.add([0] * width)
    if layout := parser.indentation:
        words[at.NEWLINE], words[at.TAB_WIDTH] = numbers[layout.newline], layout.tab_width
        words[at.INDENT], words[at.DEDENT] = numbers[layout.indent], numbers[layout.dedent]
        for name in numbers.keys() & {*layout.opening, *layout.closing}:
            words[brackets + numbers[name]] = 1 if name in layout.opening else -1
    return addresses
