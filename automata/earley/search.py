"""Finds short texts that finish a parse, a lexeme at a time.

The rules only guide the search. Each step is read by the kernels, so what it finds is valid.
"""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from ...grammar import Limits
from ..dfa.layout import RAW
from ..dfa.pending import pending_ranges, rest_of_character
from ..regular.alphabet import example_rank
from .compiling.productions import UNREACHABLE
from .costs import FinishingCosts
from .heaps import Heap
from .kernels import layout as at
from .kernels.stepping import PENDING_BITS


class Move(NamedTuple):
    left: int
    """The least cost that remains after it."""
    weight: int
    """Its length, or 1 for a separator or an indentation, which the costs do not foresee."""
    text: bytes

    @property
    def rank(self) -> int:
        return self.weight + _GREED * self.left


_GREED = 3  # how much more a byte still to write counts than one written
_INDENT = b"    "
_MOST_NOTES = 100_000


class CompletionSearch:
    def __init__(self, heap: Heap, limits: Limits) -> None:
        if sum(map(len, heap.notes.values())) > _MOST_NOTES:
            heap.notes.clear()
        self.heap = heap
        self.limits = limits
        self._costs = FinishingCosts(heap)
        self._program = heap.program.words.data
        self._dfa = heap.program.dfa
        self._openings: dict[tuple[int, int], list[Move]] = heap.notes.setdefault("openings", {})
        self._plans: dict[int, tuple[bytes, int]] = heap.notes.setdefault("plans", {})
        """For a place, the next text to write and the place after it."""

    def plan(self, place: int, steps: int | None = None) -> list[tuple[bytes, int]] | None:
        """Texts that finish the parse, each with the place after it, or None at a dead end."""
        if not self._find_plan(place, steps or self.limits.search_steps):
            return None
        plan = []
        while not self.heap.is_complete(place):
            plan.append(self._plans[place])
            place = plan[-1][1]
        return plan

    def moves(self, place: int) -> list[Move]:
        """Ways to end a lexeme in progress, or to write a whole one. The best come first."""
        state, pending = place >> 32, place & PENDING_BITS
        if pending:
            return [Move(0, 1, text) for text in self._rests_of_character(pending)]
        column = self.heap.view[state + at.COLUMN]
        found = []
        for dfa_state, terminal, parse in self.heap.rows(state, at.THREADS):
            found += self._endings(dfa_state, terminal, parse, column)
            boundary = self._dfa.exits[dfa_state]
            if boundary and (after := self.heap.scan(parse, terminal, column)):
                found += self._beginnings(after, boundary)
        return sorted(
            set(found),
            key=lambda move: (
                move.rank,
                move.left,
                len(move.text),
                _ugliness(move.text),
                move.text,
            ),
        )

    def _find_plan(self, first: int, steps: int) -> bool:
        heap, order = self.heap, count()
        sources: dict[int, tuple[bytes, int]] = {first: (b"", 0)}
        queue: list[tuple[int, int, int, int, Iterator[Move], Move]] = []

        def offer(written: int, place: int, moves: Iterator[Move]) -> None:
            if move := next(moves, None):
                heappush(queue, (written + move.rank, -next(order), written, place, moves, move))

        place, written, best, idle = first, 0, UNREACHABLE, 0
        while not (heap.is_complete(place) or place in self._plans):
            offer(written, place, iter(self.moves(place)))
            while place in sources:
                if not queue:
                    return False
                _, _, written, source, moves, (left, weight, text) = heappop(queue)
                offer(written, source, moves)
                best, idle = (left, 0) if 0 < left < best else (best, idle + 1)
                if idle > steps:
                    raise self.limits.exceeded("search_steps", "the search for a completion")
                if written + left > self.limits.completion_bytes:
                    raise self.limits.exceeded("completion_bytes", "the shortest completion")
                place, taken = heap.read_bytes(source, text)
                place = place if taken == len(text) else source
            sources[place], written = (text, source), written + weight
        while place != first:
            text, source = sources[place]
            self._plans[source], place = (text, place), source
        return True

    def _beginnings(self, parse: int, boundary: int) -> list[Move]:
        if (parse, boundary) not in self._openings:
            program, moves = self._program, []
            offset = at.LEXEME_STARTS + program[boundary + at.BOUNDARY_NUMBER]
            for lexeme in self.heap.lexemes(parse):
                if start := program[lexeme + offset]:
                    moves += self._endings(start, program[lexeme + at.LEXEME_TERMINAL], parse, 0)
            self._openings[parse, boundary] = moves
        return self._openings[parse, boundary]

    def _endings(self, dfa_state: int, terminal: int, parse: int, column: int) -> list[Move]:
        after = self.heap.scan(parse, terminal)
        if not after or (left := self._costs.total(after)) >= UNREACHABLE:
            return []
        texts = self._dfa.endings(dfa_state)
        if terminal != self._program[at.NEWLINE]:
            return [Move(left, len(text) if terminal else 1, text) for text in texts if text]
        moves = []
        line_breaks = dict.fromkeys([*texts, b"\n"])
        for width in self._widths(parse):
            if after := self.heap.scan(parse, terminal, width):
                for text in line_breaks:
                    spaces = width - (0 if b"\n" in text else column)
                    if spaces >= 0 and (text or spaces):
                        moves.append(Move(self._costs.total(after), 1, text + b" " * spaces))
        return moves

    def _widths(self, parse: int) -> list[int]:
        """The columns at which a line can go on."""
        view, widths = self.heap.view, []
        level = view[parse + at.LEVELS]
        while level:
            widths.append(view[level + at.WIDTH])
            level = view[level + at.BELOW]
        return [max(widths, default=0) + len(_INDENT), *widths, 0]

    def _rests_of_character(self, pending: int) -> list[bytes]:
        alphabet = self.heap.program.alphabet
        ends = [*alphabet.span_starts[1:], 0x110000]
        codes: dict[int, int] = {}
        for low, high in pending_ranges(pending, RAW):
            for start, end, char in zip(
                alphabet.span_starts, ends, alphabet.span_classes, strict=True
            ):
                if start <= high and low < end:
                    codes.setdefault(char, max(start, low))
        return [rest_of_character(pending, chr(code)) for code in codes.values()]


def _ugliness(text: bytes) -> tuple[int, int]:
    """Among equals, a name fits in more places than a number does."""
    return example_rank(text[0])
