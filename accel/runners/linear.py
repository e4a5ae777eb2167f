"""Runs a float32 model's linear layers through oneDNN on AMD processors.

There, torch's default library takes twice as long over a pass of many tokens.
"""

from __future__ import annotations

from functools import cache, partial
from pathlib import Path
from typing import TypeGuard

import torch

_LEAST_WEIGHTS = 65_536
"""In a smaller layer, the call costs more than the product."""


def _product(layer: torch.nn.Linear, input: torch.Tensor) -> torch.Tensor:
    if input.dtype != torch.float32 or not input.numel() or torch.is_autocast_enabled("cpu"):
        return layer.forward(input)
    product = torch.ops.mkldnn._linear_pointwise
    output: torch.Tensor = product(input, layer.weight, layer.bias, "none", [], "")
    return output


def fast_layers(hf_model: torch.nn.Module) -> dict[torch.nn.Module, dict[str, object]]:
    """The changes for a view of the model in which they are faster."""
    layers = filter(_gains, hf_model.modules()) if _pays() else ()
    return {layer: {"forward": partial(_product, layer)} for layer in layers}


def _gains(module: torch.nn.Module) -> TypeGuard[torch.nn.Linear]:
    if type(module) is not torch.nn.Linear or "forward" in vars(module):
        return False
    weight = module.weight
    is_plain = type(weight) is torch.nn.Parameter and weight.is_cpu and weight.is_contiguous()
    return is_plain and weight.dtype == torch.float32 and weight.numel() >= _LEAST_WEIGHTS


@cache
def _pays() -> bool:
    try:
        is_amd = "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    except OSError:
        return False
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return is_amd and has_both and hasattr(torch.ops.mkldnn, "_linear_pointwise")
