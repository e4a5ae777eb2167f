"""Runs the output head late, and only for the positions and the tokens that are asked about."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from ...sampler.protocols import Mask, allowed_ids

_NARROW = 16
"""Gathering a head's rows pays when a mask allows less than this share of them."""


class Scores:
    """The outcome of one pass. Without a `head`, `states` are the logits themselves."""

    def __init__(self, states: torch.Tensor, head: torch.nn.Linear | None) -> None:
        self._states = states
        self._head = head
        self._rows: dict[int, torch.Tensor] = {}

    def all(self) -> torch.Tensor:
        if self._head is not None:
            with torch.inference_mode():
                self._states, self._head = self._head(self._states), None
        return self._states

    def rows(self, nodes: list[int]) -> torch.Tensor:
        """The whole logits of these nodes, in float32 on the host."""
        with torch.inference_mode():
            states = self._states[nodes]
            return (states if self._head is None else self._head(states)).float().cpu()

    def row(self, node: int, mask: Mask | None = None, ahead: Sequence[int] = ()) -> torch.Tensor:
        """Float32 logits of the caller's own, right wherever `mask` allows.

        If the whole head must be read, that serves the nodes `ahead` as well.
        """
        head = self._head
        if head is None:
            return self._states[node].to(torch.float32, copy=True)
        if node not in self._rows:
            if mask is not None and (narrow := self._narrow_row(head, node, mask)) is not None:
                return narrow
            nodes = [node, *(other for other in ahead if other not in self._rows)]
            with torch.inference_mode():
                self._rows.update(zip(nodes, head(self._states[nodes]), strict=True))
        return self._rows[node].to(torch.float32, copy=True)

    def _narrow_row(self, head: torch.nn.Linear, node: int, mask: Mask) -> torch.Tensor | None:
        if not head.weight.is_cpu or np.count_nonzero(mask == -1) * _NARROW > len(mask):
            return None
        ids = torch.from_numpy(allowed_ids(mask))
        if len(ids) * _NARROW > head.out_features:
            return None
        with torch.no_grad():
            bias = None if head.bias is None else head.bias[ids]
            weight = head.weight.index_select(0, ids)
            logits = torch.nn.functional.linear(self._states[node], weight, bias)
        row = torch.full((head.out_features,), -torch.inf, dtype=torch.float32)
        return row.index_copy_(0, ids, logits.float())
