"""An LALR table, with what the contextual lexer reads in each of its states."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from ....grammar.cfg import Cfg, Contextual, LrState
from ..lexing.terminals import LexemeRegistry

Spot = tuple[int, bool]
"""A state in which the lexer runs, and whether a bracket is open."""
Contexts = dict[Spot, list[tuple[int, str | None]]]
"""The lexemes of each spot, with their terminals. An ignored one has none."""


class LalrTable(NamedTuple):
    states: Sequence[LrState]
    reads: dict[Spot, list[tuple[int, str | None, int]]]
    """The same as `Contexts`, with the boundaries at which each lexeme may end."""
    allows_text: bool


def layout_terminals(parser: Contextual) -> tuple[str, ...]:
    return (parser.indentation.indent, parser.indentation.dedent) if parser.indentation else ()


def contexts_of(cfg: Cfg, parser: Contextual, lexemes: LexemeRegistry) -> Contexts:
    newlines = {parser.indentation.newline} if parser.indentation else set()

    @cache
    def context(expected: frozenset[str], bracketed: bool) -> list[tuple[int, str | None]]:
        ignore = {*cfg.ignore, *(newlines if bracketed else ())}
        newline = min(newlines - ignore, default=None)
        found = lexemes.in_context(expected | ignore | newlines, parser, ignore, newline)
        soft = [(lexemes.on_its_own(name), name) for name in sorted(expected - {*parser.order})]
        return [(lexeme, name) for lexeme, name in found if name is None or name in expected] + soft

    entered = {0} | {
        target
        for state in parser.states
        for name, target in state.shifts.items()
        if name in lexemes.terminals
    }
    contexts = {}
    for number in sorted(entered):
        state = parser.states[number]
        expected = frozenset(lexemes.nodes.keys() & {*state.shifts, *state.reductions})
        for bracketed in (False, True) if newlines else (False,):
            contexts[number, bracketed] = context(expected, bracketed)
    return contexts
