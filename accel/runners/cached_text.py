"""Runs a model on one growing text, with the model's own cache, which follows the tokens.

A call costs one pass over the tokens that differ from the last call's. A cache that cannot be
cut back (a full sliding window, a recurrent state) is rebuilt instead.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from typing import Any, Self

import torch
from transformers import PreTrainedModel, cache_utils

from ...sampler.encoding import shared_length
from ...sampler.scenes import plain_ids, scene_of
from .cudnn import without_cudnn_attention
from .scene_reading import read_scene

ATTENTION_LAYERS = (cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer)


def cache_of(output: Any) -> tuple[str, Any]:
    """The cache, and its name, which goes by the model and the version of transformers."""
    fields = vars(output)
    name = next(
        (name for name in ("cache", "past_key_values", "cache_params") if name in fields), ""
    )
    return name, fields.get(name)


def takes_positions(hf_model: Any) -> bool:
    """Whoever can must give them: left to itself, Bamba starts each pass at 0, and Qwen-VL goes by
    the last image that anyone gave it. A wrapper, such as PEFT's, may pass them on unnamed."""
    keywords = inspect.signature(hf_model.forward).parameters
    inner = next((each for each in hf_model.modules() if isinstance(each, PreTrainedModel)), None)
    if inner is not None and any(each.kind is each.VAR_KEYWORD for each in keywords.values()):
        keywords = inspect.signature(inner.forward).parameters
    return "position_ids" in keywords


class CachedText:
    def __init__(self, hf_model: Any) -> None:
        self._model = hf_model
        self._tokens: list[int] = []
        self._cache: Any = None
        self._cache_name = ""
        self._last: list[torch.Tensor] = []
        self._keeps_few = "logits_to_keep" in inspect.signature(hf_model.forward).parameters
        self._takes_positions = takes_positions(hf_model)
        self._shift = 0
        """That of the positions after the text's images."""
        self.passes = 0

    def logits(self, tokens: Sequence[int], count: int = 1) -> list[torch.Tensor]:
        """Float32 scores after each of the last `count` tokens, to read only."""
        tokens = list(tokens)
        if tokens != self._tokens or count > len(self._last):
            kept = self._cut_cache(min(shared_length(tokens, self._tokens), len(tokens) - count))
            self._tokens = []  # An interrupted pass leaves the cache half written.
            # Recurrent layers take a whole prompt, or else one token at a time.
            is_stepwise = kept > 0 and any(
                type(each) not in ATTENTION_LAYERS for each in self._layers
            )
            rows: list[torch.Tensor] = []
            for end in range(kept + 1, len(tokens) + 1) if is_stepwise else [len(tokens)]:
                rows, kept = [*rows, *self._feed(tokens[kept:end], kept, count)][-count:], end
            self._tokens, self._last = tokens, rows
        if len(rows := self._last[-count:]) < count:  # It scores only its last place.
            return [self.logits(tokens[: len(tokens) - back])[0] for back in range(count)[::-1]]
        return rows

    def holds(self, tokens: Sequence[int]) -> int:
        """How many of the first `tokens` a call would not have to read again."""
        shared = shared_length(list(tokens), self._tokens)
        is_usable = shared == len(self._tokens) or self._can_crop()
        return shared if self._cache is not None and is_usable else 0

    def clone(self) -> Self:
        """With a copy of the cache, since recurrent layers write to theirs in place."""
        twin = copy.copy(self)
        with torch.inference_mode():
            twin._cache = copy.deepcopy(self._cache)
        return twin

    def cached(self, tokens: Sequence[int]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        length = self.holds(tokens) if self._can_crop() else 0
        layers = self._layers if length else ()
        return [(each.keys[..., :length, :], each.values[..., :length, :]) for each in layers]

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
        return type(self._cache) is cache_utils.DynamicCache and all(
            type(layer) is cache_utils.DynamicLayer
            or (
                type(layer) is cache_utils.DynamicSlidingWindowLayer
                and len(self._tokens) < layer.sliding_window
            )
            for layer in self._layers
        )

    @property
    def _layers(self) -> Sequence[Any]:
        return getattr(self._cache, "layers", [None])

    def _feed(self, tokens: list[int], position: int, count: int) -> torch.Tensor:
        device = self._model.device
        keywords = {} if self._cache is None else {self._cache_name: self._cache}
        if self._keeps_few:
            keywords["logits_to_keep"] = count
        with torch.inference_mode(), without_cudnn_attention(device):
            if scene := scene_of(tokens[0]):
                assert position == 0, "texts that share a scene's first token share all of it"
                output, self._shift = read_scene(
                    self._model, scene, plain_ids(tokens), {}, use_cache=True, **keywords
                )
            else:
                self._shift = self._shift if position else 0
                if self._takes_positions:
                    places = torch.arange(len(tokens), device=device)[None]
                    keywords["position_ids"] = places + position + self._shift
                input_ids = torch.tensor([tokens], device=device)
                output = self._model(input_ids=input_ids, use_cache=True, **keywords)
            self._cache_name, self._cache = cache_of(output)
            self.passes += 1
            rows: torch.Tensor = output.logits[0, -count:].to(torch.float32, copy=True)
        return rows
