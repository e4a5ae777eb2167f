"""From a drafter's scores to the distribution that it draws from."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...sampler.protocols import Mask
from ...sampler.speculation.drafter import Guess, Weights

_KEPT = 64
"""The tail is seldom accepted, and is dear to carry through the tree."""


def allowed_bits(mask: Mask) -> NDArray[np.bool_]:
    return np.unpackbits(mask.view(np.uint8), bitorder="little").view(np.bool_)


def tempered(
    ids: NDArray[np.intp], scores: NDArray[np.floating], temperature: float
) -> Weights | list[Guess]:
    """Over the best scores. An id that comes twice gets both weights."""
    finite = np.flatnonzero(np.isfinite(scores))
    if not len(finite):
        return []
    kept = finite[np.argpartition(-scores[finite], min(_KEPT, len(finite)) - 1)[:_KEPT]]
    with np.errstate(over="ignore"):
        weights = np.exp((scores[kept].astype(float) - scores[kept].max()) / (temperature or 1))
    distinct, places = np.unique(ids[kept], return_inverse=True)
    sums = np.bincount(places, weights).astype(np.float64)
    return Weights(distinct[sums > 0], sums[sums > 0] / sums.sum())
