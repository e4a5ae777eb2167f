"""Chooses among the tokens that a mask allows.

The mask comes first, then temperature, top-k, top-p, min-p and Top-H, each on what is left.
Draws are made on the host in float64, unless a kernel can make an untruncated one on the device.
The distribution is the same either way, but the token that a seed gives is not.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from .errors import ModelError
from .options import Options
from .protocols import Mask, MaskStep, allowed_ids

if TYPE_CHECKING:
    from torch import Tensor


class DrawStep(Protocol):
    def __call__(
        self, logits: Tensor, mask: Mask, temperature: float, rng: np.random.Generator, /
    ) -> int | None:
        """An allowed token from the tempered distribution, or None to leave the draw to the
        host."""


class Sampler:
    def __init__(
        self,
        options: Options,
        rng: np.random.Generator,
        apply_mask: MaskStep,
        draw: DrawStep | None = None,
    ) -> None:
        self.options = options
        self.rng = rng
        self._apply_mask = apply_mask
        self.is_greedy = options.temperature == 0
        self._draw = draw if self.is_greedy or not truncates(options) else None

    def choose(self, logits: Tensor, mask: Mask) -> int:
        """One token from the truncated distribution; the mask must allow at least one."""
        if self._draw is not None:
            drawn = self._draw(logits, mask, self.options.temperature, self.rng)
            if drawn is not None:
                return drawn
        if self.is_greedy:
            self._apply_mask(logits, mask)
            best, token = logits.max(dim=-1)
            if best.isfinite():
                return int(token)
            return int(self.rank(logits, mask)[0])
        ids, probabilities = self.distribution(logits, mask)
        return int(self.rng.choice(ids, p=probabilities))

    def distribution(
        self, logits: Tensor, mask: Mask
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The tokens that `choose` can give, and their probabilities."""
        ids, scores = self.scores(logits, mask)
        if self.is_greedy:
            return ids[[scores.argmax()]], np.ones(1)
        ids, weights = truncate(ids, np.exp(scores), self.options)
        return ids, weights / weights.sum()

    def rank(self, logits: Tensor, mask: Mask) -> NDArray[np.intp]:
        """Every allowed token, best first or in the order of draws without replacement."""
        ids, scores = self.scores(logits, mask)
        if self.options.temperature > 0:
            kept, _ = truncate(ids, np.exp(scores), self.options)
            drawn = scores + self.rng.gumbel(size=len(ids))
            is_kept = np.isin(ids, kept)
            return ids[np.lexsort((-np.where(is_kept, drawn, scores), ~is_kept))]
        return ids[np.argsort(-scores, kind="stable")]

    def scores(self, logits: Tensor, mask: Mask) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The allowed ids and their tempered log weights, of which the largest is 0."""
        ids = allowed_ids(mask)
        scores = logits.cpu().double().numpy()[ids]
        best = scores.max()
        if best == -np.inf:  # The model rules out all that is allowed, so it has no preference.
            return ids, np.zeros(len(ids))
        if not np.isfinite(best):
            raise ModelError(f"the model's logits hold {best}; try dtype='float32'")
        with np.errstate(over="ignore"):
            return ids, (scores - best) / (self.options.temperature or 1)


def truncates(options: Options) -> bool:
    return bool(options.top_k or options.min_p or {options.top_p, options.top_h} - {None, 1})


def truncate(
    ids: NDArray[np.intp], weights: NDArray[np.float64], options: Options
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The ids that the options keep, with their weights. The largest weight must be 1."""
    top_k, top_p, min_p, top_h = options.top_k, options.top_p, options.min_p, options.top_h
    if top_k or top_p is not None:
        order = np.argsort(-weights, kind="stable")[: top_k or None]
        if top_p is not None:
            mass = np.cumsum(weights[order])
            order = order[: np.searchsorted(mass, top_p * mass[-1]) + 1]
        ids, weights = ids[order], weights[order]
    if min_p:
        kept = weights >= min_p
        ids, weights = ids[kept], weights[kept]
    if top_h is not None and top_h < 1:
        order = np.argsort(-weights, kind="stable")
        order = order[: _within_entropy(weights[order], top_h)]
        ids, weights = ids[order], weights[order]
    return ids, weights


def _within_entropy(weights: NDArray[np.float64], share: float) -> int:
    """Top-H (Potraghloo et al., 2025): how many of the falling `weights` can be taken before
    their entropy, once renormalised, exceeds this share of the entropy of them all."""
    weights = weights[weights > 0]
    mass = np.cumsum(weights)
    entropies = np.log(mass) - np.cumsum(weights * np.log(weights)) / mass
    return max(int(np.searchsorted(entropies, share * entropies[-1], side="right")), 1)
