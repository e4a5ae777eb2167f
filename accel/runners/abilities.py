"""Finds out, by trying, which shortcuts give a model's own scores."""

from __future__ import annotations

import inspect
import sys
from dataclasses import dataclass
from typing import Any

import torch
from transformers import PreTrainedModel, cache_utils

from ...sampler.results import Drafting
from ...sampler.speculation.tree import ROOT, DraftTree
from .context import ATTENTION_LAYERS


@dataclass(frozen=True)
class Abilities:
    drafting: Drafting
    cause: str = ""
    """Why the model cannot score trees."""
    splits: bool = False
    """Whether its logits are one linear layer over its body's output."""
    window: int = sys.maxsize
    """Drafts can be taken back only while the sequence is shorter than this."""


def find_abilities(hf_model: Any) -> Abilities:
    if not isinstance(hf_model, PreTrainedModel):
        return Abilities("plain", "it is not a transformers model with a cache")
    rope = str(getattr(hf_model.config.get_text_config(), "rope_parameters", ""))
    if any(kind in rope for kind in ("dynamic", "longrope")):
        return Abilities("plain", "its positions are scaled by the length of the text")
    tokens = (
        torch.tensor([[3, 1, 2]], device=hf_model.device)
        % hf_model.config.get_text_config().vocab_size
    )
    with torch.inference_mode():
        output = hf_model(input_ids=tokens, use_cache=True)
        cache = cache_of(output)[1]
        layers = getattr(cache, "layers", [None])
        if not layers or any(type(layer) not in ATTENTION_LAYERS for layer in layers):
            return Abilities("plain", "its cache cannot take tokens back")
        if type(cache) is not cache_utils.DynamicCache or cache.get_seq_length() != 3:
            return Abilities("plain", "its cache is not one entry for each token")
        window = min(getattr(layer, "sliding_window", sys.maxsize) for layer in layers)
        splits = not outer_hooks(hf_model) and _splits(hf_model, tokens, output.logits)
        cause = _why_no_trees(hf_model) or _try_tree(hf_model, tokens, output.logits)
    return Abilities("chain" if cause else "tree", cause, splits, window)


def outer_hooks(hf_model: Any) -> list[int]:
    """The ids of the hooks that would be missed if the body and the head were run apart."""
    if not isinstance(hf_model, PreTrainedModel):
        return []
    return [
        hook
        for module in (hf_model, hf_model.get_output_embeddings())
        for kind in ("_forward_hooks", "_forward_pre_hooks")
        for hook in getattr(module, kind, ())
    ]


def cache_of(output: Any) -> tuple[str, Any]:
    """The cache, and its name, which goes by the model and the version of transformers."""
    fields = vars(output)
    name = next(
        (name for name in ("cache", "past_key_values", "cache_params") if name in fields), ""
    )
    return name, fields.get(name)


def tree_inputs(tree: DraftTree, cached: int, hf_model: Any) -> dict[str, torch.Tensor]:
    """The mask and positions for the text after its first `cached` tokens, and then the tree."""
    lead = tree.start - 1 - cached
    width = lead + len(tree)
    sees = torch.ones(width, width, dtype=torch.bool).tril_().numpy()
    for node in range(1, len(tree)):
        sees[lead + node] = sees[lead + tree.parents[node]]
        sees[lead + node, lead + node] = True
    # Additive, since eager attention would add a boolean mask as ones and zeros.
    mask = torch.zeros(width, cached + width, dtype=hf_model.dtype)
    mask[:, cached:].masked_fill_(torch.from_numpy(~sees), torch.finfo(mask.dtype).min)
    positions = [*range(cached, tree.start - 1), *(tree.start - 1 + depth for depth in tree.depths)]
    return {
        "attention_mask": mask[None, None].to(hf_model.device),
        "position_ids": torch.tensor([positions], device=hf_model.device),
    }


def _splits(hf_model: Any, tokens: torch.Tensor, logits: torch.Tensor) -> bool:
    head, body = hf_model.get_output_embeddings(), hf_model.base_model
    if type(head) is not torch.nn.Linear or body is hf_model or "forward" in vars(head):
        return False
    if type(head.weight) is not torch.nn.Parameter:  # Quantised or sharded.
        return False
    if getattr(hf_model.config.get_text_config(), "final_logit_softcapping", None):
        return False
    try:
        output = body(input_ids=tokens, use_cache=True)
        found = head(output.last_hidden_state)
    except (AttributeError, RuntimeError, TypeError, ValueError):
        return False
    return cache_of(output)[1] is not None and torch.equal(found.float(), logits.float())


def _why_no_trees(hf_model: Any) -> str:
    config = hf_model.config.get_text_config()
    if config._attn_implementation not in ("eager", "sdpa"):
        return f"{config._attn_implementation} takes no mask of a tree"
    takes_positions = "position_ids" in inspect.signature(hf_model.forward).parameters
    has_local_layers = "local" in getattr(config, "attention_layers", ())
    if not takes_positions or has_local_layers or getattr(config, "alibi", False):
        return "its attention goes by a token's place in the cache"
    return ""


def _try_tree(hf_model: Any, tokens: torch.Tensor, logits: torch.Tensor) -> str:
    """The second token must score the same when the third is put before it, as its sibling."""
    first, second, third = tokens[0].tolist()
    tree = DraftTree(1, [first])
    tree.add(ROOT, third)
    tree.add(ROOT, second)
    try:
        inputs = tree_inputs(tree, 0, hf_model)
        found = hf_model(input_ids=tokens[:, [0, 2, 1]], use_cache=True, **inputs).logits[0, 2]
    except (RuntimeError, ValueError, TypeError, IndexError):
        return "it takes no mask of a tree"
    expected = logits[0, 1].float()
    tolerance = max(1e-3, 8 * torch.finfo(hf_model.dtype).eps) * expected.abs().max()
    return "" if (found - expected).abs().max() <= tolerance else "it ignores the mask of a tree"
