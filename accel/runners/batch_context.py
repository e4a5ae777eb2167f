"""Runs a model on several growing sequences at once. The cache follows them, however they change.

Rows are padded on the left only, and end in the same column. A row with fewer new tokens than
the pass is wide reads its last ones again, so the cache has no holes and sliding windows stay true.
A row with more takes several passes.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from transformers import DynamicCache

from ...sampler.encoding import shared_length
from .abilities import Abilities

_CPU_PASS_COST, _DEVICE_PASS_COST = 16, 256
"""Roughly what a pass costs before its first token, in tokens."""


def can_batch(hf_model: Any, abilities: Abilities) -> bool:
    """Whether a row's scores are the same beside other rows."""
    keywords = set(inspect.signature(hf_model.forward).parameters)
    return (
        abilities.drafting != "plain"
        and keywords >= {"attention_mask", "position_ids"}
        and not keywords.isdisjoint({"cache", "past_key_values"})
    )


class BatchContext:
    def __init__(self, hf_model: Any) -> None:
        self._model = hf_model
        self._rows: dict[int, list[int]] = {}
        self._places: dict[int, int] = {}
        """Which row of the cache holds each."""
        self._size = (0, 0)
        """The rows and columns of the cache."""
        self._cache: Any = None
        self._pass_cost = _CPU_PASS_COST if hf_model.device.type == "cpu" else _DEVICE_PASS_COST
        keywords = inspect.signature(hf_model.forward).parameters
        self._keywords = {"logits_to_keep": 1} if "logits_to_keep" in keywords else {}
        self._cache_name = "cache" if "cache" in keywords else "past_key_values"

    def logits(self, rows: Mapping[int, list[int]]) -> dict[int, torch.Tensor]:
        """Scores for the token after each row that one pass can finish; the others draw nearer.

        Rows left out are forgotten.
        """
        if not self._rows:
            self._read_common_start(rows)
        known = {key: shared_length(row, self._rows.get(key, [])) for key, row in rows.items()}
        width = self._best_width([len(row) - known[key] for key, row in rows.items()])
        found = self._feed({key: row[: known[key] + width] for key, row in rows.items()}, width)
        return {key: found[key] for key, row in rows.items() if len(row) <= known[key] + width}

    def inherit(self, rows: Mapping[int, list[int]]) -> None:
        """Lets each of `rows` start from whichever row in the cache shares most with it."""
        if self._rows:
            held = self._rows
            sources = {
                key: max(held, key=lambda old: shared_length(row, held[old]))
                for key, row in rows.items()
            }
            self._rows = {key: held[old] for key, old in sources.items()}
            self._places = {key: self._places[old] for key, old in sources.items()}

    def _read_common_start(self, rows: Mapping[int, list[int]]) -> None:
        first, *others = rows.values()
        common = min((shared_length(first, row) for row in others), default=0)
        if common * len(others) > self._pass_cost:
            self._feed({0: first[:common]}, common)
            self._cache.batch_repeat_interleave(len(rows))
            self._rows = dict.fromkeys(rows, first[:common])
            self._places = {key: place for place, key in enumerate(rows)}
            self._size = (len(rows), common)

    def _best_width(self, unread: list[int]) -> int:
        """The one that reads the most new tokens for its cost."""

        def worth(width: int) -> float:
            new = sum(min(count, width) for count in unread)
            return new / (self._pass_cost + width * len(unread))

        return max(1, max(unread, key=worth))

    def _feed(self, rows: dict[int, list[int]], width: int) -> dict[int, torch.Tensor]:
        lengths = torch.tensor([len(row) for row in rows.values()])
        columns = int(lengths.max())
        positions = torch.arange(-columns, 0) + lengths[:, None]
        inputs = {
            "input_ids": torch.tensor([([0] * width + row)[-width:] for row in rows.values()]),
            "attention_mask": (positions >= 0).long(),
            "position_ids": positions[:, -width:].clamp(min=0),
        }
        with torch.inference_mode():
            self._align_cache(list(rows), positions[:, :-width])
            output = self._model(
                **{name: values.to(self._model.device) for name, values in inputs.items()},
                **{self._cache_name: self._cache},
                use_cache=True,
                **self._keywords,
            )
        self._rows, self._places = rows, {key: place for place, key in enumerate(rows)}
        self._size = (len(rows), columns)
        return dict(zip(rows, output.logits[:, -1], strict=True))

    def _align_cache(self, keys: list[int], positions: torch.Tensor) -> None:
        """Moves each row's entry for `positions[row, column]` to that row and column."""
        if not positions.numel():
            # Without a configuration, even a sliding layer keeps every token, and can go back.
            self._cache = DynamicCache()
            return
        count, held = self._size
        padding = torch.tensor([held - len(self._rows.get(key, [])) for key in keys])
        # Padding is never attended to, so any entry will do for it.
        columns = (positions + padding[:, None]).clamp(0, held - 1)
        places = [self._places.get(key, 0) for key in keys]
        unmoved = torch.arange(held).expand(len(keys), -1)
        if places == list(range(count)) and torch.equal(columns, unmoved):
            return
        sources = torch.tensor(places)[:, None]
        for layer in self._cache.layers:
            if layer.is_initialized:
                sources, columns = sources.to(layer.keys.device), columns.to(layer.keys.device)
                layer.keys = layer.keys[sources, :, columns].transpose(1, 2)
                layer.values = layer.values[sources, :, columns].transpose(1, 2)
