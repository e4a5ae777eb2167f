"""The model writes on from the cursor, under the grammar's masks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from ..backend import Backend
from ..fast_forward import forced_tokens
from ..protocols import Mask
from ..queries import Task
from ..sampling import Sampler
from ..stats import Stats
from .framing import Frame


class Opening(Protocol):
    """What a continuation needs to know of its gap."""

    suffix: bytes

    def lets_end(self, middle: bytes) -> bool:
        """Whether a model that sees the suffix may end its text here."""


class Continuation:
    def __init__(
        self,
        gap: Opening,
        frame: Frame,
        backend: Backend,
        sampler: Sampler,
        stats: Stats,
    ) -> None:
        self._gap = gap
        self._frame = frame
        self._state = state = frame.state.fork()
        self._sampler = sampler
        self._encoder = encoder = backend.encoder
        # Forced text could run past the place where a model that sees the suffix would stop.
        self._forces = not (frame.markers and gap.suffix)
        stats.prompt_tokens = stats.prompt_tokens or len(frame.prompt_ids)
        self._verifier = backend.verifier(frame.prompt_ids, state, sampler, self._forces, stats)
        self._unhealed = frame.healed
        self._mask = np.empty(encoder.vocab.mask_words, dtype=np.int32)
        self.sequence = list(frame.prompt_ids)
        self.text = b""
        """What has been written past the cursor."""
        self.token_ends: list[int] = []
        self.forced_ends: list[int] = []
        self.ended = False
        """Whether the model chose an end-of-text id."""

    @property
    def sees_suffix(self) -> bool:
        return bool(self._frame.markers)

    def grow(self, room: int) -> Task[bool]:
        """Writes one choice of the model, or a run of forced text. False at the end.

        No draft is longer than `room`.
        """
        may_force = self._forces and not self._unhealed
        if may_force and (forced := forced_tokens(self._state, self._encoder, self.sequence)):
            self._write(forced)
            self.forced_ends += self.token_ends[-len(forced) :]
            return True
        if not self._fill_mask():
            return False
        choice = yield from self._verifier.choose(self.sequence, self._state, room, self._mask)
        stats = self._verifier.stats
        stats.first_token_seconds = stats.first_token_seconds or stats.model_seconds
        self.ended = choice is None or choice[0] in self._frame.end_ids
        if choice is not None and not self.ended:
            stats.drafted_tokens += choice[1] == "drafted"
            self._write([choice[0]])
        return not self.ended

    def _write(self, tokens: list[int]) -> None:
        for token in tokens:
            accepted = self._state.advance(token)
            assert accepted, "a token was chosen outside the mask"
            data = self._bytes_of(token)
            self.sequence.append(token)
            fresh, self._unhealed = data[len(self._unhealed) :], self._unhealed[len(data) :]
            if fresh:
                self.text += fresh
                self.token_ends.append(len(self.text))

    def _bytes_of(self, token: int) -> bytes:
        """What it would add next."""
        data, is_first = (
            self._encoder.bytes_of([token]),
            len(self.sequence) == len(self._frame.prompt_ids),
        )
        return data.removeprefix(b" ") if self._frame.drops_space and is_first else data

    def _fill_mask(self) -> bool:
        """Whether any text may follow."""
        frame, encoder = self._frame, self._encoder
        self._state.fill_mask(self._mask)
        self._mask &= ~self._mask_of([*frame.markers, *frame.end_ids])
        if rest := self._unhealed:
            self._mask &= self._mask_of([*encoder.prefixes(rest), *encoder.extensions(rest)])
        if not self._mask.any():
            return False
        if not rest and (
            self._gap.lets_end(self.text) if self.sees_suffix else self._state.is_complete
        ):
            self._mask |= self._mask_of(frame.end_ids)
        return True

    def _mask_of(self, tokens: Iterable[int]) -> Mask:
        bits = np.zeros(32 * len(self._mask), dtype=np.bool_)
        bits[list(tokens)] = True
        return np.packbits(bits, bitorder="little").view(np.int32)
