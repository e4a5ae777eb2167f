"""Adaptive weighted rejection sampling (Lipkin et al., 2025).

Tokens are drawn without replacement until one passes, so it has exactly the distribution of the
model restricted to those that pass, and most are never tested. One more test gives a weight with
E[weight · 1(token = t)] = p(t) · passes(t): the mass not yet refused if the next token in the order
passes too, and else the token's own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_BATCHES = (64, 2048)


class Drawn(NamedTuple):
    """Tokens are named by their places in `logps`."""

    chosen: int | None
    """None if nothing passes."""
    refused: list[int]
    log_weight: float
    """Of the estimate of the mass that passes; not a number unless it was asked for."""


def draw(
    logps: NDArray[np.float64], order: Iterator[int], passes: Callable[[int], bool], weighs: bool
) -> Drawn:
    """`order` must be that of draws without replacement for the distribution and the weight to
    hold."""
    refused: list[int] = []
    for place in order:
        if not passes(place):
            refused.append(place)
        elif not weighs:
            return Drawn(place, refused, math.nan)
        elif (following := next(order, None)) is not None and passes(following):
            return Drawn(place, refused, log_sum(np.delete(logps, refused)))
        else:
            return Drawn(place, refused, float(logps[place]))
    return Drawn(None, refused, -math.inf)


def drawing_order(logps: NDArray[np.float64], rng: np.random.Generator | None) -> Iterator[int]:
    """Draws without replacement, or the likeliest first if there is no `rng`."""
    if rng is None:
        return _descending(logps)
    with np.errstate(divide="ignore"):
        return _descending(logps - np.log(rng.standard_exponential(len(logps))))  # Gumbel noise


def log_sum(logps: NDArray[np.float64]) -> float:
    best = float(logps.max(initial=-math.inf))
    return best + math.log(np.exp(logps - best).sum()) if math.isfinite(best) else best


def _descending(keys: NDArray[np.float64]) -> Iterator[int]:
    """Sorts no further than it is read. Of equal keys, the first comes first."""
    if not len(keys):
        return
    best = int(keys.argmax())
    yield best
    left = np.delete(np.arange(len(keys)), best)
    for size in _BATCHES:
        if len(left) > size:
            is_next = keys[left] >= np.partition(keys[left], -size)[-size]
            batch, left = left[is_next], left[~is_next]
            yield from batch[np.argsort(-keys[batch], kind="stable")].tolist()
    yield from left[np.argsort(-keys[left], kind="stable")].tolist()
