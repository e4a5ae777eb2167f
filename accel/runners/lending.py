"""Keeps the last calls' caches, so that the start of a prompt is not read twice."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from ...automata.locks import FreedByFork
from .abilities import Abilities, find_abilities, outer_hooks
from .context import Context
from .linear import with_fast_layers
from .tree_context import TreeContext

_MOST_CACHES = 4
_OLDER_BYTES = 256 * 2**20
"""For all caches but the last call's."""

_optimiser_steps = 0
"""A fused optimiser changes weights without raising their versions."""


def _count_step(*_: object) -> None:
    global _optimiser_steps
    _optimiser_steps += 1


register_optimizer_step_post_hook(_count_step)


class Lender:
    def __init__(self, hf_model: Any) -> None:
        self._model = self._view = hf_model
        self._lock = FreedByFork()
        self._weights: object = None
        self._abilities = Abilities("plain")
        self._kept: list[TreeContext] = []
        self._setup: object = None

    @property
    def is_half_precision(self) -> bool:
        return getattr(self._model, "dtype", None) in (torch.float16, torch.bfloat16)

    @property
    def abilities(self) -> Abilities:
        model = self._model
        attention = getattr(model.config, "_attn_implementation", None)
        setup = (attention, getattr(model, "dtype", None), model.device, outer_hooks(model))
        with self._lock:
            if setup != self._setup:
                self._abilities, self._setup, self._kept = find_abilities(model), setup, []
            return self._abilities

    def lend(self, prompt: Sequence[int]) -> Context:
        """A context of the caller's own, with as much of `prompt` as any kept cache holds."""
        abilities = self.abilities
        if abilities.drafting == "plain":
            return Context(self._model)
        weights = self.fingerprint()
        with self._lock:
            if weights is None or weights != self._weights:
                self._weights, self._kept = weights, []
                self._view = self._model if weights is None else with_fast_layers(self._model)
            best = max(self._kept, key=lambda kept: kept.shares(prompt), default=None)
            if best is not None and best.shares(prompt):
                return best.fork()
            return TreeContext(self._view, abilities, weights)

    def take_back(self, context: object, tokens: list[int]) -> None:
        if not isinstance(context, TreeContext) or context.weights is None:
            return
        context.keep(tokens)
        with self._lock:
            if context.weights == self._weights and context.abilities is self._abilities:
                kept = [context, *self._kept[: _MOST_CACHES - 1]]
                while sum(older.cache_bytes for older in kept[1:]) > _OLDER_BYTES:
                    kept.pop()
                self._kept = kept

    def fingerprint(self) -> object:
        """Changes when the weights do. It is None when a change could not be seen."""
        if hasattr(self._model, "peft_config") or self._model.training:
            return None
        weights = list(self._model.parameters())
        if any(weight.is_inference() for weight in weights):  # These have no versions.
            return None
        return _optimiser_steps, [(id(weight), weight.dtype, weight._version) for weight in weights]
