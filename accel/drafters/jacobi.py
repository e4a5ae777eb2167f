"""Jacobi decoding (Santilli et al., 2023): the last pass's predictions are the next one's draft.

A window of guesses is scored whether they are likely or not. Each position then takes what the
model predicted for it, though from a context that may have been wrong.
"""

from __future__ import annotations

from itertools import chain

import numpy as np
import torch

from ...sampler.draft_tree import DraftTree
from ...sampler.speculation.drafter import Drafter, Guess, Place
from .setting import Setting

_RANKED = 8
"""A changed token changes later masks, so each position keeps some tokens in reserve."""
_FILLER_CHANCE = 0.02
_RECENT = 32


class Jacobi(Drafter):
    reads_logits = True
    window = 8

    def __init__(self, setting: Setting) -> None:
        self._predictions: dict[int, list[Guess]] = {}

    def propose(self, place: Place) -> list[Guess]:
        for guess in self._predictions.get(len(place.sequence), ()):
            if place.allows(guess.token):
                return [guess]
        return [Guess(token, _FILLER_CHANCE, kind=1) for token in _filler(place)]

    def observe(self, tree: DraftTree, logits: torch.Tensor) -> None:
        # At each depth, the first node is the likeliest.
        nodes = [tree.depths.index(depth) for depth in range(max(tree.depths) + 1)]
        chances = logits[nodes].float().softmax(dim=-1).nan_to_num()
        best, ids = chances.topk(min(_RANKED, chances.shape[-1]))
        rows = zip(ids.tolist(), best.tolist(), strict=True)
        self._predictions = {
            position: list(map(Guess, *row)) for position, row in enumerate(rows, tree.start)
        }


def _filler(place: Place) -> list[int]:
    """An allowed token for a position that is new to the window, from the recent text if may be."""
    first = 32 * int(np.argmax(place.mask != 0))
    tokens = chain(place.sequence[-_RECENT:], range(first, first + 32))
    return next(([token] for token in tokens if place.allows(token)), [])
