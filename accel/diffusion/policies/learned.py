"""Learn2PD: a two-layer filter, trained to tell which proposals are already final.

Gaps shift and change their length, so the filter does not read a fixed block. It reads each
proposal's confidence with those of its neighbours, with the same weights for all.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ....sampler.errors import UsageError
from .base import Flags, Policy, Step

Floats = NDArray[np.float64]

_FORMAT = "gramrail.learn2pd"
_VERSION = 1
_REACH = 3
_SURE = 1 - 1e-4
FEATURES = 2 * _REACH + 4


@dataclass(frozen=True, eq=False)
class Filter:
    hidden: Floats
    """A row for each feature and a last one of biases."""
    output: Floats
    """A weight for each hidden unit, and a bias."""

    def __call__(self, features: Floats) -> Floats:
        """For each row, the chance that its proposal is final."""
        units = np.maximum(features @ self.hidden[:-1] + self.hidden[-1], 0)
        chances: Floats = (1 + np.tanh((units @ self.output[:-1] + self.output[-1]) / 2)) / 2
        return chances

    def save(self, path: str | PathLike[str]) -> None:
        weights = {"hidden": self.hidden.tolist(), "output": self.output.tolist()}
        try:
            Path(path).write_text(json.dumps({"format": _FORMAT, "version": _VERSION, **weights}))
        except OSError as error:
            raise UsageError(f"cannot be written: {error.strerror}", str(path)) from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Filter:
        foreign = UsageError("is not a filter that `gramrail train-filter` wrote", str(path))
        try:
            stored = json.loads(Path(path).read_bytes())
            if stored["format"] != _FORMAT:
                raise foreign
            if (version := stored["version"]) != _VERSION:
                cause = f"has version {version!r}, but only {_VERSION} can be read; train it again"
                raise UsageError(cause, str(path))
            hidden, output = (np.array(stored[name], np.float64) for name in ("hidden", "output"))
        except OSError as error:
            raise UsageError(f"cannot be read: {error.strerror}", str(path)) from None
        except UsageError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError):
            raise foreign from None
        is_sound = output.ndim == 1 and hidden.shape == (FEATURES + 1, len(output) - 1)
        if not (is_sound and np.isfinite(hidden).all() and np.isfinite(output).all()):
            raise foreign
        return cls(hidden, output)


def features_of(step: Step) -> Floats:
    """A row for each proposal. A neighbour that is not open counts as certain."""
    sureness = np.log1p(-np.minimum(step.confidence, _SURE)) / np.log1p(-_SURE)
    along = np.ones(step.positions.max() + 1 + 2 * _REACH)
    along[step.positions + _REACH] = sureness
    neighbours = along[step.positions[:, None] + np.arange(2 * _REACH + 1)]
    return np.column_stack([neighbours, step.confidence, step.ends, step.offsets == 0])


@dataclass
class Learn2PD(Policy):
    """What the filter in `path` takes to be final, and the best proposal.

    As in the paper, it cuts a gap at an end that passes the filter, even beyond the block.
    """

    path: str | PathLike[str]
    threshold: float = field(default=0.96, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.path, str | PathLike):
            raise UsageError(f"must be a path, not {self.path!r:.60}", "Learn2PD.path")
        self._filter = Filter.load(self.path)

    def choose(self, step: Step) -> Flags:
        chosen = (step.in_block | step.ends) & (self._filter(features_of(step)) > self.threshold)
        chosen[np.where(step.in_block, step.confidence, -1).argmax()] = True
        return chosen
