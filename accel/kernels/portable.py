"""Masks logits with torch's own operations: any device, any float type, any strides."""

from __future__ import annotations

import torch


def mask_rows(logits: torch.Tensor, words: torch.Tensor, rows: list[int] | None) -> None:
    if rows is not None:
        chosen = logits[rows]
        mask_rows(chosen, words[rows], None)
        logits[rows] = chosen
        return
    bits = torch.arange(32, dtype=torch.int32, device=logits.device)
    forbidden = ((words.unsqueeze(-1) >> bits) & 1).flatten(1) == 0
    covered = min(forbidden.shape[1], logits.shape[1])
    logits[:, :covered].masked_fill_(forbidden[:, :covered], -torch.inf)
    logits[:, covered:] = -torch.inf
