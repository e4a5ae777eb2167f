"""Holds a block of reasoning to a number of tokens.

The grammar already has the block: free text up to a marker. This state counts the tokens taken
before that marker, and once they are spent allows only the shortest way to write it.
"""

from __future__ import annotations

from copy import copy
from typing import NamedTuple, Self

from .encoding import TokenEncoder, shared_length
from .protocols import Mask, State, allow_only


class _Block(NamedTuple):
    tail: bytes
    """The last bytes, in which the marker may have begun."""
    tokens_left: int


class Thinking:
    """A `State`. Bytes that are given as such, like those of a prefill, cost no tokens."""

    def __init__(
        self,
        matcher: State,
        encoder: TokenEncoder,
        marker: bytes,
        tokens: int,
        written: bytes = b"",
    ) -> None:
        self._matcher = matcher
        self._encoder = encoder
        self._marker = marker
        self._blocks = [self._after(_Block(b"", tokens), written, 0)]
        """One for each step and one before them; None once the block is closed."""

    @property
    def is_complete(self) -> bool:
        return self._matcher.is_complete

    def fill_mask(self, row: Mask) -> None:
        self._matcher.fill_mask(row)
        if owed := self._owed():
            words = row.view("u4")
            closing = [*self._encoder.prefixes(owed), *self._encoder.extensions(owed).tolist()]
            special = self._encoder.vocab.special_tokens
            closing += [special[name] for name in special if owed.startswith(name.encode())]
            allow_only([token for token in closing if words[token >> 5] >> (token & 31) & 1], row)

    def advance(self, token: int) -> bool:
        owed = self._owed()
        if not self._matcher.advance(token):
            return False
        data = self._encoder.bytes_of([token])
        self._blocks.append(self._after(self._blocks[-1], data, 1))
        if owed.startswith(data) or data.startswith(owed):
            return True
        self.rollback(1)
        return False

    def allows(self, token: int) -> bool:
        allowed = self.advance(token)
        self.rollback(int(allowed))
        return allowed

    def advance_bytes(self, data: bytes) -> int:
        if not data.startswith(owed := self._owed()):
            data = data[: shared_length(data, owed)]
        taken = self._matcher.advance_bytes(data)
        if taken:
            self._blocks.append(self._after(self._blocks[-1], data[:taken], 0))
        return taken

    def rollback(self, steps: int = 1) -> None:
        self._matcher.rollback(steps)
        del self._blocks[len(self._blocks) - steps :]

    def fork(self) -> Self:
        twin = copy(self)
        twin._matcher, twin._blocks = self._matcher.fork(), self._blocks.copy()
        return twin

    def next_bytes(self) -> bytes:
        return self._owed()[:1] or self._matcher.next_bytes()

    def forced_bytes(self) -> bytes:
        owed = self._owed()
        self._matcher.advance_bytes(owed)
        try:
            return owed + self._matcher.forced_bytes()
        finally:
            self._matcher.rollback(int(bool(owed)))

    def completion(self) -> bytes:
        return self._matcher.completion()

    def _owed(self) -> bytes:
        """The bytes that close the block, if it is open and its tokens are spent."""
        block = self._blocks[-1]
        if block is None or block.tokens_left > 0:
            return b""
        text = block.tail + self._matcher.completion()
        return text[len(block.tail) : text.index(self._marker) + len(self._marker)]

    def _after(self, block: _Block | None, data: bytes, tokens: int) -> _Block | None:
        if block is None or self._marker in (text := block.tail + data):
            return None
        return _Block(text[-len(self._marker) :], block.tokens_left - tokens)
