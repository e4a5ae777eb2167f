"""Top-k, top-p, min-p and Top-H, in that order, each on what is left. Only the head is sorted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .options import Options

Weights = NDArray[np.floating[Any]]
Places = NDArray[np.intp]

_FIRST_HEAD, _GROWTH = 256, 8


def truncate(weights: Weights, options: Options) -> Places:
    """The places of the weights that stay. The largest weight must be 1."""
    top_k, top_p, min_p, top_h = options.top_k, options.top_p, options.min_p, options.top_h
    kept = best(weights, top_k) if top_k else None
    if top_p is not None:
        kept = _nucleus(weights, top_p) if kept is None else kept[_nucleus(weights[kept], top_p)]
    if min_p:
        kept = (weights >= min_p).nonzero()[0] if kept is None else kept[weights[kept] >= min_p]
    kept = np.arange(len(weights)) if kept is None else kept
    if top_h is not None and top_h < 1:
        kept = kept[_within_entropy(weights[kept], top_h)]
    return kept


def best(weights: Weights, count: int) -> Places:
    """Largest first. Of equal weights, the first comes first."""
    if count >= len(weights):
        return np.argsort(-weights, kind="stable")
    least = np.partition(weights, -count)[-count]
    above = (weights > least).nonzero()[0]
    level = (weights == least).nonzero()[0][: count - len(above)]
    return np.concatenate([above[np.argsort(-weights[above], kind="stable")], level])


def _heads(weights: Weights) -> Iterator[Places]:
    """Ever more of the best, and in the end all."""
    count = _FIRST_HEAD
    while count < _GROWTH * len(weights) or count == _FIRST_HEAD:
        yield best(weights, count)
        count *= _GROWTH


def _nucleus(weights: Weights, share: float) -> Places:
    wanted = share * weights.sum(dtype=np.float64)
    for head in _heads(weights):
        mass = np.cumsum(weights[head], dtype=np.float64)
        if mass[-1] >= wanted:
            break
    return head[: np.searchsorted(mass, wanted) + 1]


def _within_entropy(weights: Weights, share: float) -> Places:
    """Top-H (Potraghloo et al., 2025): as many of the best as can be taken before their entropy,
    once renormalised, exceeds this share of the entropy of them all."""
    live = weights[weights > 0].astype(np.float64)
    most = share * (np.log(live.sum()) - (live * np.log(live)).sum() / live.sum())
    for head in _heads(weights):
        first = weights[head[: len(live)]].astype(np.float64)
        mass = np.cumsum(first)
        entropies = np.log(mass) - np.cumsum(first * np.log(first)) / mass
        if entropies[-1] > most:
            break
    return head[: max(int(np.searchsorted(entropies, most, side="right")), 1)]
