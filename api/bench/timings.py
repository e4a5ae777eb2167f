"""Millions of durations in little space: the mean is exact, and quantiles are within 1.1%."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

_BUCKETS_PER_DOUBLING = 32


@dataclass(frozen=True)
class Timings:
    """A sparse histogram of nanoseconds, over buckets of equal ratio."""

    total_ns: int = 0
    buckets: list[int] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, durations_ns: Sequence[int]) -> Timings:
        durations = np.asarray(durations_ns, np.int64)
        logs = np.rint(np.log2(np.maximum(durations, 1)) * _BUCKETS_PER_DOUBLING)
        buckets, counts = np.unique(logs.astype(np.int64), return_counts=True)
        return cls(int(durations.sum()), buckets.tolist(), counts.tolist())

    @classmethod
    def pooled(cls, parts: Iterable[Timings]) -> Timings:
        total, counts = 0, Counter[int]()
        for part in parts:
            total += part.total_ns
            for bucket, count in zip(part.buckets, part.counts, strict=True):
                counts[bucket] += count
        buckets = sorted(counts)
        return cls(total, buckets, [counts[bucket] for bucket in buckets])

    @property
    def count(self) -> int:
        return sum(self.counts)

    def mean_us(self) -> float | None:
        return self.total_ns / self.count / 1000 if self.counts else None

    def quantile_us(self, share: float) -> float | None:
        """The least duration that `share` of all durations do not exceed."""
        if not self.counts:
            return None
        index = int(np.searchsorted(np.cumsum(self.counts), share * self.count))
        return float(2 ** (self.buckets[index] / _BUCKETS_PER_DOUBLING) / 1000)
