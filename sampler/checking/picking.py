"""Makes one choice under the checks, by AWRS, and records it on the trail."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..protocols import Mask
from ..sampling import Sampler
from ..truncation import truncate
from . import awrs
from .checker import Checker
from .token_filter import TokenFilter
from .trail import Fork, Trail

if TYPE_CHECKING:
    from torch import Tensor

_FAVOURITES = 256
_LEAST_SCORE = -1e9
"""A token that the model rules out is still worth trying, last."""


class Picker:
    def __init__(
        self,
        checker: Checker,
        sampler: Sampler,
        may_end: Callable[[bytes], bool],
        end_ids: Sequence[int],
        weighs: bool = False,
    ) -> None:
        self._may_end = may_end
        self._end_ids = end_ids
        self._checker = checker
        self._sampler = sampler
        self._weighs = weighs
        self._rng = None if sampler.is_greedy else sampler.rng
        self.truncates = not sampler.is_greedy and sampler.options.truncates
        self.trail = Trail(self._rng)
        self.log_weight = 0.0
        self.met_old_ground = False
        """Whether the last choice was made again, or only spelt a text that had been tried."""

    def pick(
        self,
        logits: Tensor,
        mask: Mask,
        tokens: list[int],
        text: bytes,
        fits: Callable[[int], bool] | None = None,
        shortlist: Sequence[int] | None = None,
    ) -> int | None:
        """The token after `tokens`, or None at a dead end or on old ground.

        With a `shortlist`, only it and the model's favourites are tried.
        """
        encoder, fork = self._checker.encoder, self.trail.arrive(tokens, text)
        ids, scores = self._sampler.scores(logits, mask)
        scale = self._log_scale(logits, ids) if self._weighs else 0.0
        scores = np.maximum(scores, _LEAST_SCORE)
        is_new, favourites = fork.base is None, self._favourites(ids, scores)
        if is_new:
            fork.favourites = ids[favourites].astype(np.int32), scores[favourites].astype("f")
        is_open = ~np.isin(ids, list(fork.tried))
        if shortlist is not None:
            is_open &= np.isin(ids, [*shortlist, *ids[favourites]])
        ids, scores, self.met_old_ground = ids[is_open], scores[is_open], not is_new

        def admits(token: int) -> bool:
            return fits is None or token in self._end_ids or fits(token)

        token_filter = TokenFilter(self._checker, text, ids, scores, self._may_end, self._end_ids)
        step = token_filter.draw(self._order(scores), self._weighs, admits, insists=is_new)
        if self._weighs:
            self.log_weight += step.log_weight + scale
        self._record(fork, ids, scores, step)
        if step.chosen is None:
            return None
        token = int(ids[step.chosen])
        longer = text + encoder.bytes_of([token])
        if token not in self._end_ids and self.trail.has_seen(longer, len(tokens) + 1):
            self.met_old_ground = True  # The next best token here may be far worse than elsewhere.
            return None
        return token

    def _record(
        self, fork: Fork, ids: NDArray[np.intp], scores: NDArray[np.float64], step: awrs.Drawn
    ) -> None:
        if step.chosen is None:
            fork.base, fork.spare = fork.base or 0.0, -math.inf
            return
        own, others = float(scores[step.chosen]), np.delete(scores, [*step.refused, step.chosen])
        if self._rng is None:
            whole, rest = own, float(others.max(initial=-math.inf))
        else:
            rest = awrs.log_sum(others)
            whole = float(np.logaddexp(own, rest))
        fork.base = whole if fork.base is None else fork.base
        fork.tried[int(ids[step.chosen])], fork.spare = own - fork.base, rest - fork.base

    def _order(self, scores: NDArray[np.float64]) -> Iterator[int]:
        """What truncation leaves out comes last, best first."""
        if not self.truncates or not len(scores):
            yield from awrs.drawing_order(scores, self._rng)
            return
        places = np.arange(len(scores))
        kept = truncate(np.exp(scores - scores.max()), self._sampler.options)
        for part, rng in ((kept, self._rng), (np.delete(places, kept), None)):
            yield from (int(part[place]) for place in awrs.drawing_order(scores[part], rng))

    def _favourites(self, ids: NDArray[np.intp], scores: NDArray[np.float64]) -> NDArray[np.intp]:
        """The places of the best tokens and of all that have one byte or none, best first."""
        is_kept = self._checker.encoder.lengths[ids] <= 1
        count = min(_FAVOURITES, len(ids))
        is_kept[np.argpartition(scores, -count)[-count:]] = True
        places = np.flatnonzero(is_kept)
        return places[np.argsort(-scores[places], kind="stable")]

    def _log_scale(self, logits: Tensor, ids: NDArray[np.intp]) -> float:
        """The log-probability of the best allowed token, before the mask."""
        row = logits.cpu().double().numpy()
        with np.errstate(over="ignore"):
            row = (row - row.max()) / (self._sampler.options.temperature or 1)
        return float(row[ids].max()) - awrs.log_sum(row)
