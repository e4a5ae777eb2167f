"""Token Recycling (Luo et al., 2024): after a token, guess what the model last favoured there.

Every scored node refreshes its token's row, rejected nodes too. Rows outlive grammar states and
calls, so they hold unmasked rankings. There is one short row for each token at most.
"""

from __future__ import annotations

import torch

from ...sampler.draft_tree import DraftTree
from ...sampler.speculation.drafter import Drafter, Guess, Place
from .setting import Setting

_SUCCESSORS = 8


class Recycle(Drafter):
    reads_logits = True

    def __init__(self, setting: Setting) -> None:
        self._rows: dict[int, list[Guess]] = setting.memory.setdefault("recycle", {})

    def propose(self, place: Place) -> list[Guess]:
        return self._rows.get(place.sequence[-1], [])

    def observe(self, tree: DraftTree, logits: torch.Tensor) -> None:
        chances = logits.float().softmax(dim=-1).nan_to_num()
        best, ids = chances.topk(min(_SUCCESSORS, chances.shape[-1]))
        rows = zip(tree.tokens, ids.tolist(), best.tolist(), strict=True)
        # Of two nodes with one token, the earlier had the likelier context.
        for token, successors, weights in reversed(list(rows)):
            self._rows[token] = list(map(Guess, successors, weights))
