"""What a task needs from a constraint, and how masks are read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

Mask = NDArray[np.int32]


class State(Protocol):
    """One sequence's place in its constraint; `Matcher` documents each method."""

    @property
    def is_complete(self) -> bool: ...
    def fill_mask(self, row: Mask, /) -> None: ...
    def advance(self, token: int, /) -> bool: ...
    def advance_bytes(self, data: bytes, /) -> int: ...
    def rollback(self, steps: int, /) -> None: ...
    def fork(self) -> Self: ...
    def next_bytes(self) -> bytes: ...
    def forced_bytes(self) -> bytes: ...
    def completion(self) -> bytes: ...


class Pick(Protocol):
    def __call__(self, logits: Tensor, mask: Mask, /) -> int | None:
        """One of the tokens that the mask allows, or None if a check refuses them all."""


def allows(mask: Mask, token: int) -> bool:
    return 0 <= token >> 5 < len(mask) and bool(mask.item(token >> 5) >> (token & 31) & 1)


def allowed_ids(mask: Mask) -> NDArray[np.intp]:
    words = (mask != 0).nonzero()[0]
    if len(words) * 4 > len(mask):
        return np.unpackbits(mask.view(np.uint8), bitorder="little").view(np.bool_).nonzero()[0]
    bits = np.unpackbits(mask[words].view(np.uint8), bitorder="little").view(np.bool_).nonzero()[0]
    ids: NDArray[np.intp] = words[bits >> 5] << 5 | bits & 31
    return ids


def allow_only(tokens: Iterable[int], mask: Mask) -> None:
    mask[:] = 0
    words = mask.view(np.uint32)
    for token in tokens:
        words[token >> 5] |= 1 << (token & 31)
