"""Draws a match of a regular term by walking its DFA, so any intersection or complement works.

One tape of bytes drives the walk: each byte picks a character that keeps the state alive, and the
shortest ending follows the tape's last byte. A shorter or smaller tape is a simpler text.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from math import log2
from typing import NamedTuple

from ..automata.regular.alphabet import CODE_POINTS, SURROGATES, example_rank
from ..automata.regular.derivatives import derive, moves
from ..automata.regular.reach import distance, has_plenty, shortest, texts_by_length
from ..automata.regular.terms import UNBOUNDED, Term
from ..grammar import Limits
from .choices import PLAIN_BYTES, Choices

_PRINTABLE = sorted(range(0x20, 0x7F), key=example_rank)
_ZONES = (
    *((0x09, 0x0D), (0, 0x1F), (0x20, 0x7E), (0x7F, 0xFF)),
    *((0x100, SURROGATES.start - 1), (SURROGATES.stop, 0xFFFF), (0x10000, CODE_POINTS - 1)),
)
_MOST_LISTED = 128
_LONGEST_TAPE = 40

LINE_BREAKS = frozenset("\n\r\u2028\u2029")


class TapeStep(NamedTuple):
    """What a state makes of the tape's next byte."""

    forced: int | None
    common: list[int]
    """The character for each byte below PLAIN_BYTES; it may be empty."""
    groups: list[list[range]]
    """Every live character, by class and zone. Further bytes choose among these."""


class StringDrawer:
    """`portable` avoids, where it can, characters that ECMA-262 and `re` classify differently."""

    def __init__(
        self, term: Term, limits: Limits, most: int = UNBOUNDED, portable: bool = False
    ) -> None:
        self._term, self._limits, self._most, self._portable = term, limits, most, portable
        self.shortest = shortest(term, limits) or ""
        self._listed = self._every_text()
        self._least_tape = 0
        for char in self.shortest[: 4 * _LONGEST_TAPE]:
            if self._least_tape < _LONGEST_TAPE and tape_step(term, limits).forced is None:
                self._least_tape += 1
            term = derive(term, ord(char))

    @property
    def is_fixed(self) -> bool:
        return len(self._listed) == 1

    def draw(self, choices: Choices, chance_of_more: float = 0) -> str:
        if self._listed:
            return choices.one_of(self._listed)
        tapes = [choices.tape(self._least_tape)]
        if chance_of_more:
            tapes += choices.several(chance_of_more, lambda: choices.tape(1))
        return self._walk(iter(b"".join(tapes)))

    def _every_text(self) -> list[str]:
        """Empty if there are many. Hypothesis can tell when it has seen all of a list."""
        term, limits = self._term, self._limits
        if term.high > max(len(self.shortest), _LONGEST_TAPE) or has_plenty(term, limits):
            return []
        texts = list(islice(texts_by_length(term, limits), _MOST_LISTED + 1))
        return [] if len(texts) > _MOST_LISTED else [t for t in texts if len(t) <= self._most]

    def _walk(self, tape: Iterator[int]) -> str:
        state, written = self._term, list[str]()
        while (step := tape_step(state, self._limits)).groups:
            code = step.forced
            if code is None:
                if (byte := next(tape, None)) is None:
                    break
                code = step.common[byte] if byte < len(step.common) else rare_char(step, tape)
                code = self._undisputed(state, code) if self._portable else code
            target = derive(state, code)
            if len(written) + 1 + distance(target, self._limits) > self._most:
                break
            state = target
            written.append(chr(code))
        return "".join(written) + (shortest(state, self._limits) or "")

    def _undisputed(self, state: Term, code: int) -> int:
        char, partition = chr(code), moves(state)[0]
        number = partition.class_of(code)
        if char.isascii():
            disputed = char in "\x1c\x1d\x1e\x1f"
        elif char.isalnum() and not char.isdecimal():
            # As in `\W`: a class with symbols and foreign letters, but no ASCII word character.
            is_word = chr(partition.examples[number]).encode().isalnum()
            disputed = number == partition.class_of(ord("€")) and not is_word
        else:
            disputed = char.isdecimal() or char.isspace() or char == "\ufeff"
        if disputed or (char in LINE_BREAKS and not self._term.plain):
            return partition.examples[number]
        return code


@lru_cache(maxsize=4096)
def tape_step(state: Term, limits: Limits) -> TapeStep:
    partition, targets = moves(state)
    left = [distance(target, limits) for target in targets]
    live = sorted(
        (number for number in range(len(targets)) if left[number] != UNBOUNDED),
        key=lambda number: (left[number], example_rank(partition.examples[number])),
    )
    if len(live) == 1 and partition.sizes[live[0]] == 1 and not state.nullable:
        code = partition.examples[live[0]]
        return TapeStep(code, [], [[range(code, code + 1)]])

    groups: dict[int, dict[int, list[range]]] = {number: {} for number in live}
    stops = [*partition.span_starts[1:], CODE_POINTS]
    for start, stop, number in zip(
        partition.span_starts, stops, partition.span_classes, strict=True
    ):
        for zone, (low, high) in enumerate(_ZONES if number in groups else ()):
            if piece := range(max(start, low), min(stop, high + 1)):
                groups[number].setdefault(zone, []).append(piece)

    readable: dict[int, list[int]] = {number: [] for number in live}
    for code in _PRINTABLE:
        readable.get(partition.class_of(code), []).append(code)
    for number in live:
        example = chr(partition.examples[number])
        if not readable[number] and (example.isprintable() or example in "\t\n"):
            readable[number].append(ord(example))
    here = distance(state, limits)
    weighted = [
        (codes, (1 + log2(len(codes))) * (2 if left[number] < here else 1))
        for number, codes in readable.items()
        if codes
    ]
    every_group = [zones[zone] for zones in groups.values() for zone in sorted(zones)]
    return TapeStep(None, _share_out(weighted), every_group)


def _share_out(classes: list[tuple[list[int], float]]) -> list[int]:
    """One byte for each character, and the spare bytes by the weight of its class."""
    spare = PLAIN_BYTES - sum(len(codes) for codes, _ in classes)
    if spare < 0 or not classes:
        return []
    total = sum(weight for _, weight in classes)
    table: list[int] = []
    for codes, weight in classes:
        extra, uneven = divmod(int(spare * weight / total), len(codes))
        for place, code in enumerate(codes):
            table += [code] * (1 + extra + (place < uneven))
    return table + table[-1:] * (PLAIN_BYTES - len(table))


def rare_char(step: TapeStep, tape: Iterator[int]) -> int:
    pieces = step.groups[_read(tape, len(step.groups))]
    piece = pieces[_read(tape, len(pieces))]
    return piece[_read(tape, len(piece))]


def _read(tape: Iterator[int], count: int) -> int:
    """A number below `count`, from as many bytes as that takes."""
    return int.from_bytes(bytes(islice(tape, ((count - 1).bit_length() + 7) // 8))) % count
