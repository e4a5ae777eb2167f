"""The state of generation without a constraint: any text tokens, and an end anywhere."""

from __future__ import annotations

from typing import Self

import numpy as np

from ..automata import Vocabulary
from .protocols import Mask


class FreeText:
    is_complete = True

    def __init__(self, vocab: Vocabulary) -> None:
        allowed = np.zeros(vocab.mask_words * 32, dtype=np.bool_)
        allowed[: len(vocab)] = [bool(token) for token in vocab.tokens]
        allowed[list(vocab.eos_ids)] = True
        self._mask = np.packbits(allowed, bitorder="little").view(np.int32)

    def fill_mask(self, row: Mask) -> None:
        row[:] = self._mask

    def advance(self, token: int) -> bool:
        return bool(self._mask[token >> 5] >> (token & 31) & 1)

    def advance_bytes(self, data: bytes) -> int:
        return len(data)

    def rollback(self, steps: int) -> None:
        """Every position is the same."""

    def fork(self) -> Self:
        return self

    def next_bytes(self) -> bytes:
        return bytes(range(256))

    def forced_bytes(self) -> bytes:
        return b""

    def completion(self) -> bytes:
        return b""
