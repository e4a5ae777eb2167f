"""Commits tokens to a canvas. Each edit is checked against all that was committed before it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Literal

from .canvas import Canvas, Cell, Fragment, SlotGap
from .completions import Completions, Failure

_CLOSERS = b"\"')]}>"
_PATIENCE = 2
"""After this many checks have run out of steps, only the first open slot is worth a search."""


class Editor:
    def __init__(self, completions: Completions) -> None:
        self._completions = completions
        self._encoder = completions.encoder
        self.end = self._encoder.vocab.eos_ids[0]
        """The token that stands for "the gap ends here"."""

    def commit(
        self, canvas: Canvas, slot: int, tokens: Sequence[int], may_widen: bool = False
    ) -> Canvas | Failure:
        """Writes `tokens` from `slot` on. The last may be `end`, which drops the slots after it.

        Tokens that come to stand side by side must fit with nothing between them. If they do not
        and the gap `may_widen`, it stays open after them.
        """
        place = canvas.find(slot)
        assert place is not None
        index, first = place
        gap, ends = canvas.gaps[index], tokens[-1] == self.end
        tokens = tokens[: len(tokens) - ends]
        if first and not tokens:
            return self._seal(canvas, index, first)
        if kept := self._without_overlap(gap, tokens):
            outcome = self._write(canvas, index, first, kept, stays_open=False)
            if isinstance(outcome, Canvas):
                return outcome
        closes = ends or (gap.is_sealed and first + len(tokens) == len(gap.slots))
        outcome = self._write(canvas, index, first, tokens, stays_open=not closes)
        if outcome is Failure.INVALID and may_widen and closes and not ends:
            return self._write(canvas, index, first, tokens, stays_open=True)
        return outcome

    def spelled(
        self, before: Fragment, text: bytes, origin: Literal["given", "forced"]
    ) -> Fragment | None:
        """`text` as the tokenizer would go on from `before`, or else in any tokens."""
        context = [cell.token for cell in before.cells[-8:]]
        tokens = self._encoder.canonical(context, text) or self._encoder.canonical([], text)
        spelling = tokens or self._encoder.fewest(text)
        return None if spelling is None else self.fragment(spelling, origin)

    def fragment(
        self, tokens: Sequence[int], origin: Literal["given", "forced", "sampled"]
    ) -> Fragment:
        return Fragment(self._encoder.bytes_of(tokens), tuple(Cell(t, origin) for t in tokens))

    def follow_completion(self, canvas: Canvas) -> Canvas:
        """Writes a token of the first gap's filling, or closes that gap. This cannot fail."""
        gap = canvas.gaps[0]
        tokens = self._encoder.fewest(gap.filling)
        assert tokens is not None, "the witness fits the budget"
        written = self.fragment(tokens[:1], "sampled")
        rest = replace(gap, filling=gap.filling[len(written.text) :], slots=gap.slots[1:], lead=b"")
        return canvas.split(0, None, written, rest if tokens else None)

    def _seal(self, canvas: Canvas, index: int, length: int) -> Canvas | Failure:
        gap = canvas.gaps[index]
        if self._completions.cost(gap.filling) > length:
            return Failure.INVALID
        sealed = replace(gap, slots=gap.slots[:length], is_sealed=True)
        return canvas.split(index, sealed, Fragment(), None)

    def _write(
        self, canvas: Canvas, index: int, first: int, tokens: Sequence[int], stays_open: bool
    ) -> Canvas | Failure:
        gap = replace(canvas.gaps[index], is_begun=True)
        slots = chain(gap.slots[first:], repeat(None))
        cells = tuple(Cell(token, "sampled", next(slots)) for token in tokens)
        middle = Fragment(self._encoder.bytes_of(tokens), cells)
        if not first and not middle.text.startswith(gap.lead):
            middle = self.fragment(self._encoder.fewest(gap.lead) or (), "forced") + middle
        left = None
        if first:
            left = replace(gap, slots=gap.slots[:first], is_last=False, is_sealed=True)
        rest = gap.slots[first + len(tokens) :]
        right = replace(gap, slots=rest, lead=b"") if stays_open else None
        edited = canvas.split(index, left, middle, right)
        repairs = _repairs(gap, middle.text, left is not None, right is not None)
        may_search = canvas.undecided < _PATIENCE or not (index or first)
        outcome = self._completions.prove(edited, index, repairs, may_search)
        if left and isinstance(outcome, Canvas):
            # A gap can take any text, so a token may be legal only far from where it was proposed.
            is_crowded = self._completions.cost(outcome.gaps[index].filling) > first
            return Failure.INVALID if is_crowded else outcome
        return outcome

    def _without_overlap(self, gap: SlotGap, tokens: Sequence[int]) -> list[int]:
        """The tokens up to where one runs on into the closing fixed text, as `."` does."""
        closer = gap.region.after[:1]
        if not (gap.is_last and closer and closer in _CLOSERS):
            return []
        for count, token in enumerate(tokens):
            text = self._encoder.bytes_of([token])
            if (cut := text.find(closer, 1)) > 0 and (head := self._encoder.fewest(text[:cut])):
                return [*tokens[:count], *head]
        return []


def _repairs(gap: SlotGap, text: bytes, has_left: bool, has_right: bool) -> Iterator[list[bytes]]:
    """Fillings that are likely to work on each side of `text`, roughly the shortest first."""
    old, lead = gap.filling, gap.lead if has_left else b""
    pairs = [(lead, b"")]
    if (at := old.find(text)) >= 0:
        pairs.append((old[:at], old[at + len(text) :]))
    pairs += [(lead, old[len(lead + text) :]), (old, b""), (lead, old[len(lead) :])]
    for left, right in dict.fromkeys(pairs):
        if (has_left or not left) and (has_right or not right):
            yield [left] * has_left + [right] * has_right
