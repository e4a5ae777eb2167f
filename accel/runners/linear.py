"""Runs a float32 model's linear layers through oneDNN on AMD processors.

There, torch's default library takes twice as long over a pass of many tokens. The model itself
is never altered: this is a view of it, with the same weights and hooks.
"""

from __future__ import annotations

import copy
from functools import cache
from pathlib import Path
from typing import Any

import torch

_LEAST_WEIGHTS = 65_536
"""In a smaller layer, the call costs more than the product."""


class _Linear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.dtype != torch.float32 or not input.numel() or torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        product = torch.ops.mkldnn._linear_pointwise
        output: torch.Tensor = product(input, self.weight, self.bias, "none", [], "")
        return output


def with_fast_layers(module: Any) -> Any:
    """A view of `module` for inference, or the module itself where none would be faster."""
    if not _pays() or "forward" in vars(module):  # Such a `forward` is bound to the original.
        return module
    if type(module) is torch.nn.Linear:
        weight = module.weight
        is_plain = type(weight) is torch.nn.Parameter and weight.is_cpu and weight.is_contiguous()
        if not is_plain or weight.dtype != torch.float32 or weight.numel() < _LEAST_WEIGHTS:
            return module
        view = copy.copy(module)
        view.__class__ = _Linear
        return view
    children = {
        name: None if child is None else with_fast_layers(child)
        for name, child in module._modules.items()
    }
    if children == module._modules:
        return module
    view = copy.copy(module)
    view._modules = children
    return view


@cache
def _pays() -> bool:
    try:
        is_amd = "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    except OSError:
        return False
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return is_amd and has_both and hasattr(torch.ops.mkldnn, "_linear_pointwise")
