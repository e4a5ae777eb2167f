"""The answer so far, as a mend sees it: with its prefill, and addressed by bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..backend import Start
from ..budget.sequence import TokenSequence
from ..checking.checker import Checker
from ..encoding import shared_length
from ..protocols import State

_MOST_UNWRITTEN = 1024
"""Tokens beyond the budget that the model may be shown, such as those of members left out."""
ANY_TEXT = " aZ9,é(".encode() * 10
"""A string that can go on so is neither patterned nor near its limit."""


def takes_any_text(state: State) -> bool:
    taken = state.advance_bytes(ANY_TEXT)
    state.rollback(int(taken > 0))
    return taken == len(ANY_TEXT)


class Rewrite(NamedTuple):
    """Keeps `length` tokens of the answer, and goes on with others."""

    length: int
    tokens: list[int]
    own: list[int] | None = None
    """What the model is to see in their place."""
    ends: bool = False


class Written:
    def __init__(self, start: Start, sequence: TokenSequence, checker: Checker | None) -> None:
        self.sequence, self.prefill, self.checker = sequence, start.prefill.encode(), checker
        self.encoder, self.window, self._state_within = (
            sequence.encoder,
            start.window,
            start.state_within,
        )
        self.is_guided = checker is not None and checker.guides

    @property
    def text(self) -> bytes:
        return self.prefill + self.sequence.text

    def boundary(self, offset: int) -> tuple[int, int]:
        """The most tokens that end within `offset`, and where they end."""
        sequence = self.sequence
        length, size = sequence.length, len(self.prefill) + len(sequence.text)
        while size > offset and length:
            size -= len(self.encoder.bytes_of([sequence.ids[length - sequence.length - 1]]))
            length -= 1
        return length, size

    def size_after(self, length: int) -> int:
        sequence = self.sequence
        later = sequence.ids[len(sequence.ids) - sequence.length + length :]
        return len(self.prefill) + len(sequence.text) - len(self.encoder.bytes_of(later))

    def state_after(self, length: int) -> State:
        state = self.sequence.state.fork()
        state.rollback(self.sequence.length - length)
        return state

    def state_at(self, offset: int) -> State:
        length, size = self.boundary(offset)
        if size > offset:
            return self._state_within(self.prefill[:offset])
        state = self.state_after(length)
        state.advance_bytes(self.text[size:offset])
        return state

    def passes_checks(self, text: bytes, ends: bool = False) -> bool:
        checker, answer = self.checker, text[len(self.prefill) :]
        return checker is None or (checker.may_end(answer) if ends else checker.allows(answer))

    def is_misquote(self, text: bytes) -> bool:
        return self.is_guided and not self.passes_checks(text)

    def text_after(self, rewrite: Rewrite) -> bytes:
        return self.prefill + self.encoder.bytes_of(
            self.sequence.tokens[: rewrite.length] + rewrite.tokens
        )

    def rewrite(
        self, text: bytes, more: Sequence[int] | None, ends: bool = False
    ) -> Rewrite | None:
        """What leads to `text`, if it is allowed. The model goes on seeing what it has written,
        and `more` tokens; with None, it sees the new text instead."""
        sequence, encoder = self.sequence, self.encoder
        if not text.startswith(self.prefill):
            return None
        # At least one token is written again, to stand for what the model sees.
        length = self.boundary(min(shared_length(text, self.text), len(text) - 1))[0]
        length = sequence.start_of_own(length)
        before = sequence.ids[: len(sequence.ids) - sequence.length + length]
        data = text[self.size_after(length) :]
        tokens, state = (
            encoder.canonical(before, data) or encoder.fewest(data),
            self.state_after(length),
        )
        if tokens is None or not all(map(state.advance, tokens)):
            return None
        if (ends and not state.is_complete) or not self.passes_checks(text, ends):
            return None
        if more is None or not tokens:
            return Rewrite(length, tokens, None, ends)
        own = [*sequence.own_from(length), *more]
        room = sequence.room + sequence.length - length - len(tokens)
        most = min(self.window, len(sequence.ids) + sequence.room + _MOST_UNWRITTEN)
        fits = len(sequence.context) + len(more) + room <= most
        return Rewrite(length, tokens, own if fits else None, ends)
