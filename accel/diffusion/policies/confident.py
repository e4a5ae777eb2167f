"""Policies that go by the confidence of one pass."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .base import Flags, Policy, Step


@dataclass(kw_only=True)
class OnePerStep(Policy):
    """The most confident proposal that fits, and no other."""


@dataclass(kw_only=True)
class FreeDave(Policy):
    """The text of `OnePerStep`, from fewer passes: each also scores `depth` guessed canvases."""

    depth: int = 4

    @property
    def lookahead(self) -> int:
        return self.depth


@dataclass(kw_only=True)
class Threshold(Policy):
    """Every proposal in the block that is at least this confident, as in Fast-dLLM."""

    threshold: float = 0.9

    def choose(self, step: Step) -> Flags:
        return step.in_block & (step.confidence >= self.threshold)


@dataclass(kw_only=True)
class EndOfText(Threshold):
    """Also cuts a gap at a confident end beyond the block, so that later passes are shorter."""

    def choose(self, step: Step) -> Flags:
        return (step.in_block | step.ends) & (step.confidence >= self.threshold)


@dataclass(kw_only=True)
class LocalLeap(Threshold):
    """Within `radius` of a confident proposal, `relaxed` is enough. Forced text is no anchor."""

    radius: int = 4
    relaxed: float = 0.75

    def choose(self, step: Step) -> Flags:
        anchors = super().choose(step)
        distances = np.abs(step.positions[:, None] - step.positions[anchors])
        is_near: Flags = np.count_nonzero(distances <= self.radius, axis=1) > 0
        return anchors | (step.in_block & is_near & (step.confidence >= self.relaxed))


@dataclass(kw_only=True)
class Prophet(Policy):
    """One for each step, until the mean lead over the runners-up is so wide that all go in.

    The lead that is needed falls from `early` to `middle` to `late` with each third of the work.
    """

    early: float = 7.5
    middle: float = 5.0
    late: float = 2.5

    def choose(self, step: Step) -> Flags:
        needed = (self.early, self.middle, self.late)[min(int(3 * step.progress), 2)]
        return np.full(len(step.tokens), step.margins.mean() >= needed)
