"""Terminals of equal priority that match the same text.

interegular compares the plain regexes. It has no anchors, reads `\\w` as ASCII and builds its
automata without a bound, so all other terminals are intersected as terms.
"""

from __future__ import annotations

import re
from itertools import combinations
from typing import Any, NamedTuple

import interegular

from ..automata.regular import terms, translate
from ..automata.regular.derivatives import accepts, moves
from ..automata.regular.reach import shortest
from ..grammar import LimitError, Limits
from ..grammar.cfg import Cfg, Terminal
from .findings import Finding

_PLAIN_PATTERN = re.compile(
    r"(?:\[\^|\(\?:|\\[^\w\s]|\\[nrt]|(?!\(\?|[*+?]\+)[^\\^${]){1,200}+", re.A
)
_MOST_STATES = 64
_LITERALS_NAMED = 4


class _Compared(NamedTuple):
    terminal: Terminal
    term: terms.Term
    automaton: Any
    """interegular's, or None."""


def overlapping_terminals(cfg: Cfg, limits: Limits) -> list[Finding]:
    """The contextual lexer prefers a literal to a regex, so there such pairs are not reported."""
    named = [each for each in cfg.terminals if each.pattern]
    literals = [] if cfg.contextual else [each for each in named if each.literal is not None]
    findings = []
    patterns = [_compared(each) for each in named if each.literal is None]
    for first, second in combinations(patterns, 2):
        if first.terminal.priority == second.terminal.priority:
            findings += _overlap(first, second, limits)
    for pattern in patterns:
        findings += _shadowed_literals(pattern, literals)
    return findings


def _compared(terminal: Terminal) -> _Compared:
    assert terminal.tree is not None, "it has a pattern"
    term, automaton = translate.full_match(terminal.tree), None
    if _PLAIN_PATTERN.fullmatch(terminal.pattern) and _is_small(term):
        try:
            automaton = interegular.parse_pattern(terminal.pattern).to_fsm()
        except (interegular.Unsupported, interegular.InvalidSyntax):
            automaton = None
    return _Compared(terminal, term, automaton)


def _is_small(term: terms.Term) -> bool:
    seen, agenda = {term}, [term]
    while agenda and len(seen) <= _MOST_STATES:
        new = set(moves(agenda.pop())[1]) - seen
        seen |= new
        agenda += new
    return not agenda


def _overlap(first: _Compared, second: _Compared, limits: Limits) -> list[Finding]:
    automata = (first.automaton, second.automaton)
    # Not `isdisjoint`, which misses overlaps between automata of different alphabets.
    if all(each is not None for each in automata) and (automata[0] & automata[1]).empty():
        return []
    pair = f"the terminals {_label(first.terminal)} and {_label(second.terminal)}"
    try:
        example = shortest(terms.both([first.term, second.term]), limits)
    except LimitError:
        return [Finding(second.terminal.place, f"{pair} are too large to check for overlap")]
    if example is None:
        return []
    return [Finding(second.terminal.place, f"{pair} overlap: both match {example!r:.60}")]


def _shadowed_literals(pattern: _Compared, literals: list[Terminal]) -> list[Finding]:
    terminal = pattern.terminal
    texts = [
        repr(each.literal)
        for each in literals
        if each.priority == terminal.priority and accepts(pattern.term, each.literal or "")
    ]
    if not texts:
        return []
    more = f" and {len(texts) - _LITERALS_NAMED} more" if len(texts) > _LITERALS_NAMED else ""
    listed = ", ".join(texts[:_LITERALS_NAMED]) + more
    plural = "s" if len(texts) > 1 else ""
    message = f"the terminal {_label(terminal)} overlaps the literal{plural} {listed}"
    return [Finding(terminal.place, message)]


def _label(terminal: Terminal) -> str:
    return f"/{terminal.pattern:.60}/" if terminal.name.startswith("__") else f"`{terminal.name}`"
