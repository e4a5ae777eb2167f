"""Attention over the block cache, in place of a transformers model's own.

The model computes queries, keys and values for the packed tokens as it always does. Each layer
then stores the new keys and values in their blocks, and lets each token attend to its own text.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import AttentionInterface

from ..engine.protocols import Batch, Layers
from .key_groups import key_groups

NAME = "gramrail_blocks"

_FIRST_BLOCKS = 512
_CPU_CALL_PAIRS, _DEVICE_CALL_PAIRS = 2_000, 1_000_000

current_pass: ContextVar[BlockAttention] = ContextVar("current_pass")


class BlockStore:
    """Each layer's keys and values, as `[heads, blocks, size]`. It grows a layer at a time."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._layers: list[list[Tensor]] = []

    @property
    def bytes_per_block(self) -> int:
        return sum(each[:, 0].nbytes for layer in self._layers for each in layer)

    def write(self, layer: int, new: Sequence[Tensor], blocks: Tensor, extent: int) -> list[Tensor]:
        if layer == len(self._layers):
            self._layers.append([each[:, :0] for each in new])
        stored = self._layers[layer]
        for kind, (held, fresh) in enumerate(zip(stored, new, strict=True)):
            heads, capacity, size = held.shape
            if capacity < extent:
                ample = min(max(2 * extent, _FIRST_BLOCKS), self._limit)
                stored[kind] = held.new_empty(
                    heads, ample if ample >= extent else extent * 5 // 4, size
                )
                stored[kind][:, :capacity] = held
            stored[kind].index_copy_(1, blocks, fresh)
        return stored

    def read(self, blocks: Sequence[int]) -> Layers:
        return [(keys[None, :, blocks], values[None, :, blocks]) for keys, values in self._layers]


class _Attending(NamedTuple):
    tokens: slice
    parts: list[slice | Tensor]
    mask: Tensor | None


class BlockAttention:
    """Serves one pass. `windows` has the sliding window of each layer that has one."""

    def __init__(self, store: BlockStore, batch: Batch, windows: Mapping[int, int]) -> None:
        self._store, self._batch, self._windows = store, batch, windows
        self._groups: dict[int | None, list[_Attending]] = {}
        self._scratch: dict[tuple[bool, torch.dtype], Tensor] = {}
        self._blocks = torch.tensor(batch.blocks)
        self.layers = 0
        """How many have attended so far. Their order tells them apart."""

    def __call__(
        self, module: Any, query: Tensor, key: Tensor, value: Tensor, **given: Any
    ) -> Tensor:
        self._blocks = self._blocks.to(key.device)
        keys, values = self._store.write(
            self.layers, (key[0], value[0]), self._blocks, self._batch.extent
        )
        self.layers += 1
        window = given.get("sliding_window") or self._windows.get(getattr(module, "layer_idx", -1))
        if window not in self._groups:
            self._groups[window] = self._group(window, query)
        # The heads that share a key's become a dimension of their own, so no key is repeated.
        queries = query[0].unflatten(0, (len(keys), -1))
        scale = given.get("scaling") or query.shape[-1] ** -0.5
        cap, sinks, outputs = given.get("softcap"), given.get("s_aux"), []
        for tokens, parts, mask in self._groups[window]:
            own = queries[:, :, tokens]
            its_keys, its_values = (
                [self._part(each, at, each is keys) for at in parts] for each in (keys, values)
            )
            if len(parts) == 1 and cap is None and sinks is None:
                shared = (
                    each[0][:, None].expand(-1, own.shape[1], -1, -1)
                    for each in (its_keys, its_values)
                )
                attend = torch.nn.functional.scaled_dot_product_attention
                outputs.append(attend(own, next(shared), next(shared), mask, scale=scale))
            else:
                outputs.append(_by_products(own * scale, its_keys, its_values, mask, cap, sinks))
        output = outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=2)
        return output.permute(2, 0, 1, 3).flatten(1, 2)[None].contiguous()

    def _part(self, stored: Tensor, blocks: slice | Tensor, are_keys: bool) -> Tensor:
        """Every layer gathers into the same memory, which spares the processor new pages."""
        if isinstance(blocks, slice):
            return stored[:, blocks]
        scratch = self._scratch.get(kind := (are_keys, stored.dtype))
        scratch = stored.new_empty(0) if scratch is None else scratch.resize_(0)
        self._scratch[kind] = torch.index_select(stored, 1, blocks, out=scratch)
        return scratch

    def _group(self, window: int | None, like: Tensor) -> list[_Attending]:
        pairs, groups = _CPU_CALL_PAIRS if like.is_cpu else _DEVICE_CALL_PAIRS, []
        for start, end, parts, sees in key_groups(self._batch, window, pairs):
            mask = None
            if not sees.all():
                hidden = torch.from_numpy(~sees).to(like.device)
                mask = like.new_zeros(sees.shape).masked_fill_(hidden, -torch.inf)
            moved: list[slice | Tensor] = [
                part if isinstance(part, slice) else torch.from_numpy(part).to(like.device)
                for part in parts
            ]
            groups.append(_Attending(slice(start, end), moved, mask))
        return groups


def _by_products(
    queries: Tensor,
    keys: list[Tensor],
    values: list[Tensor],
    mask: Tensor | None,
    cap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    """For keys in several parts, and for what the fused kernel lacks: capped scores and sinks."""
    heads, folded = queries.shape[:3], queries.flatten(1, 2)
    scores = torch.cat([folded @ part.mT for part in keys], dim=-1).unflatten(1, heads[1:])
    if cap is not None:
        scores = torch.tanh(scores / cap) * cap
    if mask is not None:
        scores += mask
    if sinks is not None:
        scores = torch.cat([scores, sinks.reshape(*heads[:2], 1, 1).expand(*heads, 1)], dim=-1)
    sizes = [part.shape[1] for part in values]
    weights = scores.softmax(-1, dtype=torch.float32).to(queries.dtype).flatten(1, 2)
    shares = weights[..., : sum(sizes)].split_with_sizes(sizes, dim=-1)
    mixed = torch.stack([share @ part for share, part in zip(shares, values, strict=True)]).sum(0)
    return mixed.view(*heads, -1)


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any = None, **given: Any
) -> tuple[Tensor, None]:
    if attention_mask is not None or given.get("position_bias") is not None:
        raise NotImplementedError("the model makes a mask or a bias of its own")
    return current_pass.get()(module, query, key, value, **given), None


AttentionInterface.register(NAME, _attend)
