"""The chances of the tokens that may come next, as float64 logs.

They are shares of the whole vocabulary's mass and are not renormalised: what the mask takes away
is just what the global samplers must account for.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...automata import Vocabulary
from ..checking.awrs import log_sum
from ..errors import ModelError
from ..options import Options
from ..truncation import truncate

Logs = NDArray[np.float64]


@dataclass(frozen=True)
class Distribution:
    ids: NDArray[np.intp]
    logps: Logs
    """At the call's temperature."""
    temperature: float
    shift: float
    """What takes a log-probability, times the temperature, back to temperature 1."""
    end_logprob: float
    """Of all the end-of-text ids together, at temperature 1."""

    def only(self, kept: NDArray[Any]) -> Distribution:
        return replace(self, ids=self.ids[kept], logps=self.logps[kept])

    def index(self, token: int) -> int:
        return int(np.argmax(self.ids == token))

    def logprob(self, index: int) -> float:
        """At temperature 1."""
        return float(self.logps[index]) * self.temperature + self.shift


def read_distribution(
    logits: NDArray[np.float32], ids: NDArray[np.intp], options: Options, vocab: Vocabulary
) -> Distribution:
    """The distribution of the allowed `ids`, less those that truncation or the model rules out."""
    best = float(logits.max())
    if np.isnan(best) or best == np.inf:
        raise ModelError(f"the model's logits hold {best}; try dtype='float32'")
    temperature = options.temperature or 1
    if best == -np.inf:
        return Distribution(ids[:0], np.empty(0), temperature, 0, best)
    below = logits - np.float32(best)
    plain = total = float(np.log(np.exp(below).sum(dtype=np.float64)))
    with np.errstate(over="ignore"):
        if temperature != 1:
            total = log_sum(below.astype(np.float64) / temperature)
        logps = below[ids].astype(np.float64) / temperature - total
    end = log_sum(below[list(vocab.eos_ids)].astype(np.float64)) - plain
    distribution = Distribution(ids, logps, temperature, total * temperature - plain, end)
    if logps.min(initial=0) == -np.inf:
        distribution = distribution.only(logps > -np.inf)
    if options.truncates and len(distribution.ids):
        weights = np.exp(distribution.logps - distribution.logps.max())
        distribution = distribution.only(truncate(weights, options))
    return distribution


def pick(logs: Logs, points: NDArray[np.float64]) -> NDArray[np.intp]:
    """For each point in [0, 1), the index whose share of the total covers it."""
    mass = np.cumsum(np.exp(logs - logs.max()))
    return np.searchsorted(mass / mass[-1], points, side="right")


def spread(count: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Points for systematic sampling: each is uniform, and together they are evenly spaced."""
    return np.minimum((rng.permutation(count) + rng.random()) / count, np.nextafter(1, 0))
