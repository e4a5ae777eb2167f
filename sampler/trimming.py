"""Ends a JSON answer with its value.

The grammar lets whitespace follow, since a model's closing token often holds a line break. Asking
the model for more of it would only spend passes and the budget.
"""

from __future__ import annotations

from typing import Self

from ..automata import Vocabulary
from .protocols import Mask, State, allow_only

JSON_BLANKS = b"\t\n\r "


class Trimmed:
    """A `State` that offers only the end of text once nothing but whitespace could follow."""

    def __init__(self, state: State, vocab: Vocabulary) -> None:
        self._state = state
        self._vocab = vocab

    @property
    def is_complete(self) -> bool:
        return self._state.is_complete

    def fill_mask(self, row: Mask) -> None:
        if self._state.is_complete and not self.next_bytes():
            allow_only(self._vocab.eos_ids, row)
        else:
            self._state.fill_mask(row)

    def advance(self, token: int) -> bool:
        return self._state.advance(token)

    def advance_bytes(self, data: bytes) -> int:
        return self._state.advance_bytes(data)

    def rollback(self, steps: int) -> None:
        self._state.rollback(steps)

    def fork(self) -> Self:
        return type(self)(self._state.fork(), self._vocab)

    def next_bytes(self) -> bytes:
        found = self._state.next_bytes()
        return b"" if found == JSON_BLANKS and self._state.is_complete else found

    def forced_bytes(self) -> bytes:
        return self._state.forced_bytes()

    def completion(self) -> bytes:
        return self._state.completion()
