"""Names the terminals that stand at a place, for messages."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

from .heaps import Heap
from .kernels import layout as at


class Expected(NamedTuple):
    unfinished: list[str]
    """Those in progress that cannot end here. Ignored text has no name."""
    following: list[str] | None
    """Those that may begin here, or None if no terminal ends here."""


def expected(heap: Heap, place: int, char: str) -> Expected:
    """`char` is the text's next character, if any, since a name does not end before a letter."""
    program, words = heap.program, heap.program.words.data
    permit = at.MAY_END
    if char:
        span = bisect_right(program.alphabet.span_starts, ord(char)) - 1
        permit = at.PERMITS + program.alphabet.span_classes[span]
    column = heap.view[(place >> 32) + at.COLUMN]
    unfinished, parses = set(), set()
    for dfa_state, terminal, parse in heap.rows(place >> 32, at.THREADS):
        boundary = program.dfa.exits[dfa_state]
        if boundary and words[boundary + permit] and (after := heap.scan(parse, terminal, column)):
            parses.add(after)
        else:
            unfinished.add(terminal)
    following = {
        terminal
        for parse in parses
        for terminal in {words[each + at.LEXEME_TERMINAL] for each in heap.lexemes(parse)}
        if heap.scan(parse, terminal)
    }

    def labels(terminals: set[int]) -> list[str]:
        return sorted({program.labels[each] for each in terminals - {at.IGNORED}})

    return Expected(labels(unfinished), labels(following) if parses else None)
