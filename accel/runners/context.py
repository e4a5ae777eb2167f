"""Runs a model on one growing sequence. The cache follows the tokens, however they change.

A call costs one pass over the tokens that differ from the last call's. A cache that cannot be
cut back (a full sliding window, a recurrent state) is rebuilt instead.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from typing import Any, Self

import torch
from transformers import cache_utils

from ...sampler.encoding import shared_length

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")
"""By model and version of transformers. A model takes its cache under the name it gave it."""

ATTENTION_LAYERS = (cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer)


class Context:
    def __init__(self, hf_model: Any) -> None:
        self._model = hf_model
        self._tokens: list[int] = []
        self._cache: Any = None
        self._cache_name = ""
        self._last_logits = torch.empty(0)
        keywords = inspect.signature(hf_model.forward).parameters
        self._keywords = {"logits_to_keep": 1} if "logits_to_keep" in keywords else {}
        self.passes = 0

    def logits(self, tokens: Sequence[int]) -> torch.Tensor:
        """Scores for the token after `tokens`, in a float32 tensor of the caller's own."""
        tokens = list(tokens)
        if tokens != self._tokens:
            kept = self._cut_cache(min(shared_length(tokens, self._tokens), len(tokens) - 1))
            self._tokens = []  # An interrupted pass leaves the cache half written.
            # Recurrent layers take a whole prompt, or else one token at a time.
            stepwise = kept > 0 and not all(
                type(layer) in ATTENTION_LAYERS for layer in self._layers()
            )
            fresh = tokens[kept:]
            for piece in [[token] for token in fresh] if stepwise else [fresh]:
                self._feed(piece)
            self._tokens = tokens
        return self._last_logits.to(torch.float32, copy=True)

    def holds(self, tokens: Sequence[int]) -> int:
        """How many of the first `tokens` a call would not have to read again."""
        shared = shared_length(list(tokens), self._tokens)
        return shared if shared == len(self._tokens) or self._can_crop() else 0

    def clone(self) -> Self:
        """With a copy of the cache, since recurrent layers write to theirs in place."""
        twin = copy.copy(self)
        with torch.inference_mode():
            twin._cache = copy.deepcopy(self._cache)
        return twin

    def _cut_cache(self, length: int) -> int:
        """Keeps at most `length` tokens in the cache, and says how many it kept."""
        excess = len(self._tokens) - length
        if self._cache is None or length == 0 or (excess and not self._can_crop()):
            self._cache = None
            return 0
        if excess:
            self._cache.crop(-excess)
        return length

    def _can_crop(self) -> bool:
        return all(
            type(layer) is cache_utils.DynamicLayer
            or (
                type(layer) is cache_utils.DynamicSlidingWindowLayer
                and len(self._tokens) < layer.sliding_window
            )
            for layer in self._layers()
        )

    def _layers(self) -> Sequence[Any]:
        return getattr(self._cache, "layers", [None])

    def _feed(self, tokens: list[int]) -> None:
        input_ids = torch.tensor([tokens], device=self._model.device)
        past = {} if self._cache is None else {self._cache_name: self._cache}
        with torch.inference_mode():
            output = self._model(input_ids=input_ids, use_cache=True, **past, **self._keywords)
        fields = vars(output)
        self._cache_name = next((name for name in _CACHE_NAMES if name in fields), "")
        self._cache = fields.get(self._cache_name)
        self._last_logits = output.logits[0, -1]
        self.passes += 1
