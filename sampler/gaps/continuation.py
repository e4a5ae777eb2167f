"""The model writes on from the cursor, under the grammar's masks."""

from __future__ import annotations

from collections.abc import Iterable
from time import perf_counter
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ..encoding import TokenEncoder
from ..fast_forward import forced_tokens
from ..protocols import Mask, Scorer, State
from ..results import Stats
from ..sampling import Sampler
from .framing import Frame

if TYPE_CHECKING:
    from torch import Tensor


class Opening(Protocol):
    """What a continuation needs to know of its gap."""

    suffix: bytes

    def fits(self, middle: bytes) -> bool: ...


class Continuation:
    """`state` stands where the frame's prompt ends, before the healed bytes."""

    def __init__(
        self,
        gap: Opening,
        frame: Frame,
        state: State,
        scorer: Scorer,
        sampler: Sampler,
        encoder: TokenEncoder,
    ) -> None:
        self._gap = gap
        self._frame = frame
        self._state = state
        self._scorer = scorer
        self._sampler = sampler
        self._encoder = encoder
        self._unhealed = frame.healed
        self._mask = np.empty(encoder.vocab.mask_words, dtype=np.int32)
        self.sequence = list(frame.prompt_ids)
        self.text = b""
        """What has been written past the cursor."""
        self.token_ends: list[int] = []
        self.forced_ends: list[int] = []
        self.ended = False
        """Whether the model chose an end-of-text id."""
        self.stats = Stats(prompt_tokens=len(self.sequence))

    @property
    def sees_suffix(self) -> bool:
        return bool(self._frame.markers)

    def grow(self) -> bool:
        """Writes one choice of the model, or a run of forced text. False at the end."""
        # Forced text could run past the place where a model that sees the suffix would stop.
        may_force = not self._unhealed and not (self.sees_suffix and self._gap.suffix)
        if may_force and (forced := forced_tokens(self._state, self._encoder, self.sequence)):
            self._write(forced)
            self.forced_ends += self.token_ends[-len(forced) :]
            return True
        if not self._fill_mask():
            return False
        started = perf_counter()
        token = self._choose(self._scorer.logits(self.sequence))
        self.stats.model_seconds += perf_counter() - started
        self.stats.model_passes = self._scorer.passes
        self.stats.first_token_seconds = self.stats.first_token_seconds or self.stats.model_seconds
        self.ended = token in self._frame.end_ids
        if not self.ended:
            self._write([token])
        return not self.ended

    def _choose(self, logits: Tensor) -> int:
        return self._sampler.choose(logits, self._mask)

    def _write(self, tokens: list[int]) -> None:
        for token in tokens:
            accepted = self._state.advance(token)
            assert accepted, "a token was chosen outside the mask"
            self.sequence.append(token)
            data = self._encoder.bytes_of([token])
            fresh, self._unhealed = data[len(self._unhealed) :], self._unhealed[len(data) :]
            if fresh:
                self.text += fresh
                self.token_ends.append(len(self.text))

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
            self._gap.fits(self.text) if self.sees_suffix else self._state.is_complete
        ):
            self._mask |= self._mask_of(frame.end_ids)
        return True

    def _mask_of(self, tokens: Iterable[int]) -> Mask:
        bits = np.zeros(32 * len(self._mask), dtype=np.bool_)
        bits[list(tokens)] = True
        return np.packbits(bits, bitorder="little").view(np.int32)
