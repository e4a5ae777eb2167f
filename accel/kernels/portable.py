"""The kernels in torch's own operations: any device, any float type, any strides."""

from __future__ import annotations

import torch

from .plan import Plan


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


def attend(queries: torch.Tensor, cache: torch.Tensor, plan: Plan, window: int) -> torch.Tensor:
    """`queries` are `[tokens, heads, size]`, and a block of `cache` has its keys' heads and then
    its values'. It reads the plan on the host, so it serves to check the kernel, and off a GPU."""
    mixed = torch.zeros_like(queries)
    for first, count, start, cached, at in plan.tiles.tolist():
        if count:
            blocks = plan.keys[at : at + cached + first + count - start]
            keys, values = cache[blocks].float().transpose(0, 1).chunk(2)
            position, order, _ = plan.places[first : first + count].T[..., None]
            positions, orders, ends = plan.places[start : first + count].T
            earlier = torch.arange(cached, device=queries.device)
            sees = torch.cat([earlier, positions]) > position - window
            sees[:, cached:] &= (orders <= order) & (order < ends)
            own = queries[first : first + count].float().unflatten(1, (len(keys), -1))
            scores = own.permute(1, 2, 0, 3) @ keys.mT[:, None] * keys.shape[-1] ** -0.5
            found = scores.masked_fill(~sees, -torch.inf).softmax(-1) @ values[:, None]
            mixed[first : first + count] = found.flatten(0, 1).transpose(0, 1)
    return mixed
