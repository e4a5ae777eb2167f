"""Trains Learn2PD's filter to tell whether a proposal is the token that its slot ends up with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch

from .base import Flags, Policy, Step
from .learned import FEATURES, Filter, Floats, features_of

_HIDDEN_UNITS = 16
_STEPS = 400
_BATCH = 2048


@dataclass(kw_only=True)
class Recorder(Policy):
    """One token for each step. It keeps what the filter would have seen, across runs."""

    features: list[Floats] = field(default_factory=list, init=False)
    labels: list[bool] = field(default_factory=list, init=False)
    _proposed: list[tuple[int, int | None]] = field(default_factory=list, init=False)

    def start(self) -> Self:
        return self

    def choose(self, step: Step) -> Flags:
        seen = step.in_block | step.ends
        self.features.append(features_of(step)[seen])
        for slot, token, ends in zip(
            step.slots[seen].tolist(), step.tokens[seen].tolist(), step.ends[seen], strict=True
        ):
            self._proposed.append((slot, None if ends else token))
        return super().choose(step)

    def finish(self, final: Mapping[int | None, int]) -> None:
        """Labels the run that has just ended, by the token of each slot that got one."""
        self.labels += [final.get(slot) == token for slot, token in self._proposed]
        self._proposed.clear()


def fit_filter(features: Floats, labels: Flags) -> Filter:
    rng = np.random.default_rng(0)
    hidden = torch.tensor(rng.normal(0, FEATURES**-0.5, (FEATURES + 1, _HIDDEN_UNITS)))
    output = torch.tensor(rng.normal(0, _HIDDEN_UNITS**-0.5, _HIDDEN_UNITS + 1))
    inputs, targets = torch.tensor(features), torch.tensor(labels, dtype=torch.float64)
    optimizer = torch.optim.AdamW([hidden.requires_grad_(), output.requires_grad_()], lr=0.02)
    with torch.enable_grad():
        for _ in range(_STEPS):
            rows = torch.from_numpy(rng.permutation(len(inputs))[:_BATCH])
            units = (inputs[rows] @ hidden[:-1] + hidden[-1]).relu()
            logits = units @ output[:-1] + output[-1]
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(logits, targets[rows]).backward()
            optimizer.step()
    return Filter(hidden.detach().numpy(), output.detach().numpy())
