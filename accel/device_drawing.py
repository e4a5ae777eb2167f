"""Masks, tempers, truncates and draws on an accelerator, with one transfer for all rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..sampler.queries import Draw
from .kernels import cuda
from .masking import apply_mask

_FAILED = -1


def sharpness(temperature: float) -> float:
    """What logits are multiplied by. In float32 it must be neither zero nor infinite."""
    return min(max(1 / temperature, 1e-37), 1e37) if temperature else 1


def draw_on_device(rows: Sequence[Tensor], draws: Sequence[Draw]) -> list[int | None]:
    kinds: dict[str, list[int]] = {}
    for place, (_, options, _) in enumerate(draws):
        is_cut = options.truncates or options.top_p is not None
        kind = "best" if options.temperature == 0 else "cut" if is_cut else "whole"
        kinds.setdefault(kind, []).append(place)
    found = [
        _draw(kind, torch.stack([rows[at] for at in places]), [draws[at] for at in places])
        for kind, places in kinds.items()
    ]
    order = (place for places in kinds.values() for place in places)
    tokens = dict(zip(order, torch.cat(found).tolist(), strict=True))
    return [None if tokens[place] == _FAILED else tokens[place] for place in range(len(rows))]


def _draw(kind: str, logits: Tensor, draws: Sequence[Draw]) -> Tensor:
    """The rows of one kind. `logits` is overwritten."""
    masks = cuda.upload(torch.from_numpy(np.stack([draw.mask for draw in draws])), logits.device)
    if kind == "whole" and cuda.can_run(logits):
        return cuda.draw(logits, masks, [(each.options.temperature, each.point) for each in draws])
    apply_mask(logits, masks)
    peak, tokens = logits.max(-1)
    if kind != "best":
        settings = cuda.upload(torch.tensor([_settings(each) for each in draws]), logits.device)
        scale, point, top_k, top_p, min_p, top_h = settings.T[..., None]
        weights, ids = ((logits - peak[:, None]) * scale).exp().nan_to_num(0, 0), None
        if kind == "cut":
            weights, ids = weights.sort(dim=-1, descending=True, stable=True)
            weights = _truncated(weights, top_k, top_p, min_p, top_h)
        mass = weights.cumsum(-1)
        tokens = ((mass <= point * mass[:, -1:]) & (mass < mass[:, -1:])).sum(-1)
        tokens = tokens if ids is None else ids.gather(-1, tokens[:, None])[:, 0]
    return torch.where(peak.isfinite(), tokens, _FAILED)


def _settings(draw: Draw) -> list[float]:
    options = draw.options
    shares = [2.0 if each in (None, 1) else each or 0.0 for each in (options.top_p, options.top_h)]
    top_k, min_p = float(options.top_k or 2**30), float(options.min_p or 0)
    return [sharpness(options.temperature), draw.point, top_k, shares[0], min_p, shares[1]]


def _truncated(
    falling: Tensor, top_k: Tensor, top_p: Tensor, min_p: Tensor, top_h: Tensor
) -> Tensor:
    """With zeros for what is left out. The first of each row always stays."""
    ranks = torch.arange(falling.shape[1], device=falling.device)
    falling = falling * (ranks < top_k)
    mass = falling.cumsum(-1)
    falling = falling * (
        ((mass - falling < top_p * mass[:, -1:]) & (falling >= min_p)) | (ranks == 0)
    )
    mass = falling.cumsum(-1)
    entropies = mass.log() - torch.xlogy(falling, falling).cumsum(-1) / mass
    return falling * ((entropies <= top_h * entropies[:, -1:]) | (ranks == 0))
