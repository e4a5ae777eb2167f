"""The state of generation without a constraint: any text tokens, and an end anywhere."""

from __future__ import annotations

from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from ..automata import Vocabulary
from .protocols import Mask

_MASKS: WeakKeyDictionary[Vocabulary, Mask] = WeakKeyDictionary()
_ANY_BYTE = bytes(range(256))


class FreeText:
    is_complete = True

    def __init__(self, vocab: Vocabulary) -> None:
        if vocab not in _MASKS:
            allowed = np.zeros(vocab.mask_words * 32, dtype=np.bool_)
            allowed[: len(vocab)] = [bool(token) for token in vocab.tokens]
            allowed[list(vocab.eos_ids)] = True
            _MASKS[vocab] = np.packbits(allowed, bitorder="little").view(np.int32)
        self._mask = _MASKS[vocab]

    def fill_mask(self, row: Mask) -> None:
        row[:] = self._mask

    def advance(self, token: int) -> bool:
        return bool(self._mask.item(token >> 5) >> (token & 31) & 1)

    def advance_bytes(self, data: bytes) -> int:
        return len(data)

    def rollback(self, steps: int) -> None:
        """Every position is the same."""

    def fork(self) -> Self:
        return self

    def next_bytes(self) -> bytes:
        return _ANY_BYTE

    def forced_bytes(self) -> bytes:
        return b""

    def completion(self) -> bytes:
        return b""
