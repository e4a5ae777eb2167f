"""Recursive rejection sampling (Jeon et al., 2024), for drafts drawn without replacement.

The token that comes out has exactly the target's distribution, whatever distribution the drafts
had.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..draft_tree import Draws


def accept_or_redraw(
    ids: NDArray[np.intp], target: NDArray[np.float64], draws: Draws, rng: np.random.Generator
) -> int:
    """A token of `ids`, with the probabilities `target`: one of `draws` as often as may be."""
    size = int(max(ids.max(), draws.ids.max())) + 1
    wanted = np.bincount(ids, target, size).astype(np.float64)
    offered = np.bincount(draws.ids, draws.chances, size).astype(np.float64)
    for token in draws.tokens:
        offered = offered / offered.sum()
        if rng.random() * offered[token] < wanted[token]:
            return token
        rest = np.maximum(wanted - offered, 0)
        if not rest.any():  # The two distributions differ by rounding alone.
            break
        wanted = rest / rest.sum()
        offered[token] = 0
    return int(rng.choice(size, p=wanted))
