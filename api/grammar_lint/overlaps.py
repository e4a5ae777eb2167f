"""Terminals of equal priority that match the same text.

interegular intersects their automata. Those come from our own terms, because its parser has no
anchors, reads `\\w` as ASCII and builds without a bound.
"""

from __future__ import annotations

from itertools import combinations
from typing import Any

from interegular.fsm import FSM, Alphabet

from ..automata.regular import terms, translate
from ..automata.regular.alphabet import Partition, example_rank
from ..automata.regular.derivatives import accepts, moves
from ..grammar.cfg import Cfg, Terminal
from .findings import GrammarFinding

_MOST_STATES = 2_000
_MOST_STATE_PAIRS = 10_000
"""interegular's time grows with the square of this."""
_TOO_LARGE = "are too large to check for overlap"
_LITERALS_NAMED = 4

_States = dict[terms.Term, tuple[Partition, tuple[terms.Term, ...]]]


def overlapping_terminals(cfg: Cfg) -> list[GrammarFinding]:
    """The contextual lexer prefers a literal to a regex, so there such pairs are not reported."""
    named = [each for each in cfg.terminals if each.pattern]
    literals = [] if cfg.contextual else [each for each in named if each.literal is not None]
    patterns = [
        (each, translate.full_match(each.tree)) for each in named if each.tree and not each.literal
    ]
    explored = [(terminal, _explore(term)) for terminal, term in patterns]
    findings = []
    for (first, one), (second, other) in combinations(explored, 2):
        if first.priority == second.priority and (verdict := _overlap(one, other)):
            message = f"the terminals {_label(first)} and {_label(second)} {verdict}"
            findings.append(GrammarFinding(second.place, message))
    for terminal, term in patterns:
        findings += _shadowed_literals(terminal, term, literals)
    return findings


def _explore(start: terms.Term) -> _States | None:
    states, agenda = _States(), [start]
    while agenda and len(states) <= _MOST_STATES:
        if (term := agenda.pop()) not in states:
            states[term] = moves(term)
            agenda += states[term][1]
    return None if agenda else states


def _overlap(one: _States | None, other: _States | None) -> str | None:
    if one is None or other is None:
        return _TOO_LARGE
    partitions = {partition for partition, _ in (*one.values(), *other.values())}
    sets: set[Any] = {term for each in partitions for members in each.members for term in members}
    letters = sorted(Partition({term: term.detail for term in sets}).examples, key=example_rank)
    if not _first_letters(one, letters) & _first_letters(other, letters):
        return None
    if len(one) * len(other) > _MOST_STATE_PAIRS:
        return _TOO_LARGE
    both = _automaton(one, letters) & _automaton(other, letters)
    texts = {both.initial: ""}
    for state, row in both.map.items():  # States are numbered breadth first.
        for symbol, code in enumerate(letters):
            texts.setdefault(row[both.alphabet[symbol]], texts[state] + chr(code))
    example = next((text for state, text in texts.items() if state in both.finals), None)
    return None if example is None else f"overlap: both match {example!r:.60}"


def _first_letters(states: _States, letters: list[int]) -> set[int]:
    partition, targets = next(iter(states.values()))
    return {code for code in letters if targets[partition.class_of(code)] is not terms.NO_TEXT}


def _automaton(states: _States, letters: list[int]) -> FSM:
    """Its symbols are places in `letters`, which has one character of each class."""
    steps = {
        term: {key: targets[partition.class_of(code)] for key, code in enumerate(letters)}
        for term, (partition, targets) in states.items()
    }
    alphabet = Alphabet({key: key for key in range(len(letters))})
    return FSM(alphabet, set(states), next(iter(states)), {s for s in states if s.nullable}, steps)


def _shadowed_literals(
    terminal: Terminal, term: terms.Term, literals: list[Terminal]
) -> list[GrammarFinding]:
    texts = [
        repr(each.literal)
        for each in literals
        if each.priority == terminal.priority and accepts(term, each.literal or "")
    ]
    if not texts:
        return []
    more = f" and {len(texts) - _LITERALS_NAMED} more" if len(texts) > _LITERALS_NAMED else ""
    listed = ", ".join(texts[:_LITERALS_NAMED]) + more
    plural = "s" if len(texts) > 1 else ""
    message = f"the terminal {_label(terminal)} overlaps the literal{plural} {listed}"
    return [GrammarFinding(terminal.place, message)]


def _label(terminal: Terminal) -> str:
    return f"/{terminal.pattern:.60}/" if terminal.name.startswith("__") else f"`{terminal.name}`"
