"""SWIFT (Xia et al., 2025): the model drafts for itself, with some of its sublayers skipped.

Drafts read the target's cache and never write to it. The skipped set is searched while the model
is used: now and then a variant is scored on the latest choices, and replaces the set if it gives
them more probability. Variants are random swaps, where the paper also uses Bayesian proposals.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...sampler.errors import UsageError
from ...sampler.speculation.drafter import Drafter, Guess, Place, Weights
from .distributions import allowed_bits, tempered
from .setting import Setting
from .sublayers import Cached, Sublayers, score

_SHARE = 0.45
_WINDOW = 32
_CHOICES_PER_TRIAL = 16
_MOST_TRIALS = 300
_GOOD_AGREEMENT = 0.93
_SWAPS = 3


@dataclass(frozen=True)
class _SkipSearch:
    skipped: frozenset[int]
    trials: int = 0


class Skip(Drafter):
    def __init__(self, setting: Setting, share: float = _SHARE) -> None:
        self._sublayers = Sublayers(setting.model.weights())
        count = len(self._sublayers)
        if not count:
            cause = '"skip" needs layers of attention and MLP between the first and the last'
            raise UsageError(cause, "draft")
        self._setting = setting
        self._key = f"skip {share}"
        spread = np.linspace(0, count, round(share * count), endpoint=False).astype(int)
        self._search: _SkipSearch = setting.memory.get(
            self._key, _SkipSearch(frozenset(spread.tolist()))
        )
        self._view = self._sublayers.without(self._search.skipped)
        self._cached: Cached = ()
        self._chosen: list[int] = []
        """Where the model has chosen since the last trial. Forced tokens would flatter a set."""

    def accept(self, sequence: list[int]) -> None:
        self._chosen.append(len(sequence) - 1)

    def propose(self, place: Place) -> list[Guess] | Weights:
        sequence = place.sequence
        if place.depth == 0:
            self._cached = self._setting.cached(sequence[:-1])
            if self._cached and len(self._chosen) >= _CHOICES_PER_TRIAL:
                self._try_variant(sequence)
        if not self._cached:  # The target has yet to read the prompt.
            return []
        scores = score(self._view, self._cached, self._length, sequence, 1)[0].numpy()
        ids = np.flatnonzero(allowed_bits(place.mask)[: len(scores)])
        return tempered(ids, scores[ids], self._setting.options.temperature)

    @property
    def _length(self) -> int:
        return self._cached[0][0].shape[-2]

    def _try_variant(self, sequence: list[int]) -> None:
        start = max(len(sequence) - 1 - _WINDOW, 1)
        places = [place for place in self._chosen if start < place < len(sequence)]
        self._chosen = []
        search = self._search
        kept = sorted(set(range(len(self._sublayers))) - search.skipped)
        swaps = min(_SWAPS, len(kept), len(search.skipped))
        if not places or not swaps or search.trials >= _MOST_TRIALS:
            return

        def judge(view: object) -> tuple[float, float]:
            """The mean log probability of the choices, and the share that it ranks first."""
            length = min(start, self._length)
            logits = score(view, self._cached, length, sequence[:-1], len(sequence) - 1 - start)
            rows = logits[[place - 1 - start for place in places]].log_softmax(dim=-1).numpy()
            tokens = [sequence[place] for place in places]
            return rows[range(len(rows)), tokens].mean(), np.mean(rows.argmax(axis=-1) == tokens)

        merit, agreement = judge(self._view)
        if agreement < _GOOD_AGREEMENT:
            rng = np.random.default_rng(search.trials)
            flipped = [
                *rng.permutation(kept)[:swaps],
                *rng.permutation(sorted(search.skipped))[:swaps],
            ]
            variant = search.skipped ^ set(map(int, flipped))
            view = self._sublayers.without(variant)
            if judge(view)[0] > merit:
                search, self._view = _SkipSearch(variant, search.trials), view
        self._search = self._setting.memory[self._key] = _SkipSearch(
            search.skipped, search.trials + 1
        )
