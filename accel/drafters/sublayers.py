"""Finds a model's attention and feed-forward sublayers, and runs it without some of them."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Sequence
from typing import Any

import torch
from transformers import DynamicCache

from ..runners.cached_text import takes_positions
from ..runners.views import with_modules

Cached = Sequence[tuple[torch.Tensor, torch.Tensor]]

_ATTENTION = ("self_attn", "attn", "attention", "self_attention")


class _Silent(torch.nn.Module):
    """Adds nothing to the residual stream. Attention also returns its weights."""

    def __init__(self, is_attention: bool) -> None:
        super().__init__()
        self._is_attention = is_attention

    def forward(self, hidden_states: torch.Tensor, *_: Any, **__: Any) -> Any:
        nothing = torch.zeros_like(hidden_states)
        return (nothing, None) if self._is_attention else nothing


class Sublayers:
    """Those that may be skipped: all but the first and last layers', and mixtures of experts."""

    def __init__(self, hf_model: Any) -> None:
        self._model = hf_model
        count = getattr(hf_model.config.get_text_config(), "num_hidden_layers", None)
        stacks = (
            stack
            for stack in hf_model.get_decoder().modules()
            if isinstance(stack, torch.nn.ModuleList) and len(stack) == count
        )
        self._silenced: list[tuple[torch.nn.Module, torch.nn.Module]] = [
            (module, _Silent(name in _ATTENTION))
            for layer in list(next(stacks, ()))[1:-1]
            for name, module in layer.named_children()
            if name in _ATTENTION or (name == "mlp" and not hasattr(module, "experts"))
            # BLOOM's sublayers add the residual themselves, so silence would erase it.
            if "residual" not in inspect.signature(module.forward).parameters
        ]

    def __len__(self) -> int:
        return len(self._silenced)

    def without(self, skipped: Collection[int]) -> Any:
        return with_modules(self._model, dict(self._silenced[index] for index in skipped))


def score(view: Any, cached: Cached, length: int, tokens: Sequence[int], last: int) -> torch.Tensor:
    """Logits after each of the `last` final `tokens`, of which the first `length` are `cached`.

    The pass writes to a cache of its own, which is then dropped.
    """
    cache = DynamicCache()
    with torch.inference_mode():
        for index, (keys, values) in enumerate(cached):
            cache.update(keys[..., :0, :], values[..., :0, :], index)
            layer = cache.layers[index]
            layer.keys, layer.values = keys[..., :length, :], values[..., :length, :]
        input_ids = torch.tensor([tokens[length:]], device=view.device)
        keywords: dict[str, Any] = {_cache_keyword(view): cache}
        if takes_positions(view):
            keywords["position_ids"] = torch.arange(length, len(tokens), device=view.device)[None]
        output = view(input_ids=input_ids, use_cache=True, **keywords)
    logits: torch.Tensor = output.logits[0, -last:]
    return logits.float().cpu()


def _cache_keyword(hf_model: Any) -> str:
    keywords = inspect.signature(hf_model.forward).parameters
    return "cache" if "cache" in keywords else "past_key_values"
