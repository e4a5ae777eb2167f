"""Draws a token from each row of a pass, where the logits lie.

A draw inverts the distribution function at a given point: over the ids in order, or under top-k,
top-p or Top-H from the likeliest down. On a CPU nothing sorts a whole row. On a device, all rows
are drawn before one transfer.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from ..sampler.protocols import allowed_ids
from ..sampler.queries import Draw
from ..sampler.truncation import truncate
from .device_drawing import draw_on_device, sharpness
from .masking import apply_mask

Floats = NDArray[np.float32]

_CHUNK = 256
_BAND_BITS = 17
"""Weights that agree above this bit, to within a sixty-fourth, share a band."""


def draw_tokens(rows: Sequence[torch.Tensor], draws: Sequence[Draw]) -> list[int | None]:
    """None for a row whose best allowed logit is not finite. The rows are left as they are."""
    if rows and not rows[0].is_cpu:
        return draw_on_device(rows, draws)
    return list(map(_draw, rows, draws))


def _draw(row: torch.Tensor, draw: Draw) -> int | None:
    mask, options, _ = draw
    logits, ids, is_greedy = row.numpy(), None, options.temperature == 0
    if np.count_nonzero(mask) * 8 < len(mask):
        ids = allowed_ids(mask)
        logits = logits[ids]
    else:
        best = int(logits.argmax()) if is_greedy else -1
        if 0 <= best < 32 * len(mask) and mask.item(best >> 5) >> (best & 31) & 1:
            return best if math.isfinite(logits.item(best)) else None
        logits = logits.copy()
        apply_mask(torch.from_numpy(logits), mask)
    place = int(logits.argmax())
    if not math.isfinite(peak := logits.item(place)):
        return None
    if not is_greedy:
        with np.errstate(over="ignore"):
            logits -= peak
            logits *= sharpness(options.temperature)
        place = _weighed(np.exp(logits, out=logits), draw)
    return place if ids is None else int(ids[place])


def _weighed(weights: Floats, draw: Draw) -> int:
    options = draw.options
    if options.top_p is not None and not options.top_k and options.top_h in (None, 1):
        falling = _Falling(weights)
        mass = falling.reach(options.top_p * falling.total, "left")[1]
        if options.min_p:
            mass = min(mass, float(weights[weights >= options.min_p].sum(dtype=np.float64)))
        return falling.reach(draw.point * mass, "right")[0]
    if options.truncates:
        kept = truncate(weights, options)
        return int(kept[_covering(weights[kept], draw.point)[0]])
    sums = np.add.reduceat(weights, np.arange(0, len(weights), _CHUNK))
    chunk, point = _covering(sums, draw.point)
    return chunk * _CHUNK + _covering(weights[chunk * _CHUNK :][:_CHUNK], point)[0]


def _covering(weights: Floats, point: float) -> tuple[int, float]:
    """The place whose share covers `point`, and where in that share it lies."""
    mass = np.cumsum(weights, dtype=np.float64)
    target = min(point * mass[-1], np.nextafter(mass[-1], 0))
    place = int(np.searchsorted(mass, target, "right"))
    return place, max(1 - (mass[place] - target) / float(weights[place]), 0)


class _Falling:
    """Weights from the largest down, of which only the bands that are looked into are sorted."""

    def __init__(self, weights: Floats) -> None:
        self._weights = weights
        self._bands = (weights.view(np.int32) >> _BAND_BITS).astype(np.intp)
        self._mass = np.cumsum(np.bincount(self._bands, weights)[::-1])
        self.total = float(self._mass[-1])

    def reach(self, mass: float, side: Literal["left", "right"]) -> tuple[int, float]:
        """The place at which their sum reaches or passes `mass`, and the sum up to there."""
        mass = min(mass, np.nextafter(self.total, 0))
        rank = int(np.searchsorted(self._mass, mass, side))
        places = (self._bands == len(self._mass) - 1 - rank).nonzero()[0]
        places = places[np.argsort(-self._weights[places], kind="stable")]
        sums = np.cumsum(self._weights[places], dtype=np.float64) + (
            self._mass[rank - 1] if rank else 0
        )
        found = min(int(np.searchsorted(sums, mass, side)), len(places) - 1)
        return int(places[found]), float(sums[found])
