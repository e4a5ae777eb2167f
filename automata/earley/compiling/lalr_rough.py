"""Goals for the lexemes of any LALR table, from a search that does not know the stack.

A lexeme may end only at boundaries from which some path through the table reaches the end of the
text. That keeps all that is viable, and at times a little more.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache, reduce
from operator import or_

from ....grammar.cfg import END, Cfg, Contextual
from ..lexing.lexer import FIRST_BOUNDARY, Lexer, members
from .lalr_table import Contexts, LalrTable, Spot, layout_terminals

Choice = tuple[int, str | None, int, tuple[bool, ...]]
"""A lexeme, its terminal, the set of states that it may lead to, and what brackets may be then."""


def rough_table(cfg: Cfg, parser: Contextual, contexts: Contexts, lexer: Lexer) -> LalrTable:
    choices = _choices(cfg, parser, contexts)
    viable = _viable(choices, parser, lexer)
    reads = {
        spot: [
            (lexeme, name, _goal(viable, targets, brackets))
            for lexeme, name, targets, brackets in options
        ]
        for spot, options in choices.items()
    }
    return LalrTable(parser.states, reads, bool(viable[0, False] >> FIRST_BOUNDARY & 1))


def _choices(cfg: Cfg, parser: Contextual, contexts: Contexts) -> dict[Spot, list[Choice]]:
    entered_by: dict[str, int] = defaultdict(int)
    for state in parser.states:
        for name, target in state.shifts.items():
            entered_by[name] |= 1 << target
    after_reductions = _shifts_after_reductions(cfg, parser)
    layout = parser.indentation
    newline = layout.newline if layout else None
    after_layout = reduce(or_, [entered_by[name] for name in layout_terminals(parser)], 0)

    choices: dict[Spot, list[Choice]] = {}
    queue, queued = [(0, False)], {False: 1, True: 0}
    for number, bracketed in queue:
        state = parser.states[number]
        options = choices[number, bracketed] = []
        for lexeme, terminal in contexts[number, bracketed]:
            targets = 1 << number
            brackets: tuple[bool, ...] = (bracketed,)
            if terminal is not None and terminal in state.shifts:
                targets = 1 << state.shifts[terminal]
            elif terminal is not None:
                targets = after_reductions[number] & entered_by[terminal]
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
    closers = {END, *layout_terminals(parser)[1:]}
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
