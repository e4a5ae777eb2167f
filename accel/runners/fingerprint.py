"""Tells whether a model still computes what it did, so that no cached prefix is stale.

torch's version counters miss an edit through `.data` and a fused optimiser's step, so the weights
are read: that takes about as long as the products of a one-token pass. What a hook or an adapter
does cannot be read off, so a model that has one is also run on two tokens.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch

_SCALARS = {bool, int, float, str, type(None)}
_WORDS_IN_A_ROW = 256


@dataclass
class Fingerprint:
    """It stays empty for as long as nobody else can reach the model."""

    structure: object = None
    """The modules, their settings and hooks, and where the weights lie."""
    weights: object = None
    behaviour: object = None


def autocast_of(device: torch.device) -> torch.dtype | None:
    """What this thread's products are cast to."""
    is_on = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if is_on else None


def hooks_of(module: torch.nn.Module) -> list[int]:
    return [*module._forward_hooks, *module._forward_pre_hooks]


@torch.inference_mode()
def fingerprint(hf_model: Any) -> Fingerprint:
    modules = list(hf_model.modules())
    tensors = list(chain(hf_model.parameters(), hf_model.buffers()))
    structure = (
        [(id(each), hooks_of(each), _settings(each)) for each in modules],
        [(each.dtype, each.device, each.shape) for each in tensors],
        _settings(hf_model.config.get_text_config()),
    )
    behaviour = list(hf_model.buffers())  # Some change as the model runs, so they are no weights.
    is_opaque = hasattr(hf_model, "peft_config") or not all(map(_is_readable, tensors))
    if is_opaque or any(hooks_of(each) or "forward" in vars(each) for each in modules):
        input_ids = torch.tensor([[1, 2]], device=hf_model.device)
        behaviour.append(hf_model(input_ids=input_ids, use_cache=False).logits)

    def sums(tensors: Iterable[torch.Tensor]) -> list[int]:
        found = [_checksum(each).to(hf_model.device) for each in filter(_is_readable, tensors)]
        return torch.stack(found).tolist() if found else []

    return Fingerprint(structure, sums(hf_model.parameters()), sums(behaviour))


def _settings(holder: object) -> list[object]:
    """Plain values as they are, and functions by identity."""
    return [
        value if type(value) in _SCALARS else id(value)
        for value in vars(holder).values()
        if type(value) in _SCALARS or callable(value)
    ]


def _is_readable(tensor: torch.Tensor) -> bool:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return (
        is_plain and tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_quantized)
    )


def _checksum(tensor: torch.Tensor) -> torch.Tensor:
    """The sums of the rows and of the columns of its 64-bit words, each weighed by its place."""
    data = tensor.detach().reshape(-1).view(torch.uint8)
    whole = len(data) - len(data) % (8 * _WORDS_IN_A_ROW)
    if data.storage_offset() % 8:
        data = data.clone()
    words = data[:whole].view(torch.int64).view(-1, _WORDS_IN_A_ROW)
    sums = torch.cat([words.sum(1), words.sum(0), data[whole:].long()])
    return (sums * torch.arange(1, 2 * len(sums) + 1, 2, device=sums.device)).sum()
