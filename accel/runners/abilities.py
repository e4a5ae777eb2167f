"""Finds out, by trying, which shortcuts give a model's own scores."""

from __future__ import annotations

import inspect
from array import array
from dataclasses import replace
from typing import Any

import torch
from transformers import PreTrainedModel, cache_utils

from ..engine.protocols import Abilities, Batch, Span
from .cached_text import ATTENTION_LAYERS, cache_of
from .fingerprint import autocast_of, hooks_of
from .packed import PackedRunner

_PACKED_LAYERS = {"full_attention", "sliding_attention"}


@torch.inference_mode()
def find_abilities(hf_model: Any) -> Abilities:
    if not isinstance(hf_model, PreTrainedModel):
        return Abilities("plain", "it is not a transformers model with a cache")
    config = hf_model.config.get_text_config()
    if any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope")):
        return Abilities("plain", "its positions are scaled by the length of the text")
    tokens = torch.tensor([[3, 1, 2]], device=hf_model.device) % config.vocab_size
    inputs = {"input_ids": tokens}
    if takes_positions := "position_ids" in inspect.signature(hf_model.forward).parameters:
        inputs["position_ids"] = torch.arange(3, device=hf_model.device)[None]
    output = hf_model(**inputs, use_cache=True)
    cache = cache_of(output)[1]
    layers = getattr(cache, "layers", [None])
    if not layers or any(type(layer) not in ATTENTION_LAYERS for layer in layers):
        return Abilities("plain", "its cache cannot take tokens back")
    if type(cache) is not cache_utils.DynamicCache or cache.get_seq_length() != 3:
        return Abilities("plain", "its cache is not one entry for each token")
    windows = {at: each.sliding_window for at, each in enumerate(layers) if each.is_sliding}
    chains = Abilities(
        "chain", "its attention goes by a token's place in the cache", False, windows
    )
    if not takes_positions or set(getattr(config, "layer_types", None) or ()) - _PACKED_LAYERS:
        return chains
    splits = _splits(hf_model, inputs, output.logits)
    runner = PackedRunner(hf_model, splits, windows, block_limit=8)
    if _packs(
        runner,
        tokens[0].tolist(),
        output.logits[0].float(),
        autocast_of(hf_model.device) or hf_model.dtype,
    ):
        return Abilities("tree", "", splits, windows, runner.store.bytes_per_block)
    return replace(chains, cause="its attention cannot be run over a cache of blocks")


def _splits(hf_model: Any, inputs: dict[str, torch.Tensor], logits: torch.Tensor) -> bool:
    """A hook on the model or on its head would be missed if the two were run apart."""
    head, config = hf_model.get_output_embeddings(), hf_model.config.get_text_config()
    if type(head) is not torch.nn.Linear or hf_model.base_model is hf_model:
        return False
    if any(hooks_of(each) or "forward" in vars(each) for each in (hf_model, head)):
        return False
    if type(head.weight) is not torch.nn.Parameter:  # Quantised or sharded.
        return False
    if getattr(config, "final_logit_softcapping", None):  # Small logits would not show it.
        return False
    try:
        found = head(hf_model.base_model(**inputs, use_cache=True).last_hidden_state)
        return torch.equal(found.float(), logits.float())
    except (AttributeError, RuntimeError, TypeError, ValueError):
        return False


def _packs(
    runner: PackedRunner, tokens: list[int], logits: torch.Tensor, dtype: torch.dtype
) -> bool:
    """The text must score the same when its first token is cached, and its others come between
    strangers and beside a wrong draft. So a hook that alters a pass's last place fails it."""
    first, second, third = tokens
    spans = [
        Span(array("i"), 0, 1),
        Span(array("i", [0]), 1, 4, [-1, 0, 0]),
        Span(array("i"), 4, 5),
    ]
    try:
        runner.forward(Batch([first], [0], [0], spans[:1], extent=1))
        fed, positions = [third, second, third, first, second], [0, 1, 2, 2, 0]
        batch = Batch(fed, positions, [4, 3, 2, 1, 5], spans, scored=[1, 2], extent=6)
        scores = runner.forward(batch)
        found = torch.stack([scores.row(0), scores.row(1)])
    except Exception:  # Whatever a model raises, it has a runner that asks nothing of it.
        return False
    tolerance = max(1e-4, 8 * torch.finfo(dtype).eps) * logits.abs().max()
    return runner.store.bytes_per_block > 0 and bool((found - logits[1:]).abs().max() <= tolerance)
