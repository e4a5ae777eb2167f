"""Views of a model, which share its weights and hooks. The model itself is never altered."""

from __future__ import annotations

import copy
from collections.abc import Mapping

from torch.nn import Module


def with_modules(module: Module, swaps: Mapping[Module, Module]) -> Module:
    """Copies only the modules that hold a swapped one."""
    if module in swaps:
        return swaps[module]
    children = {
        name: None if child is None else with_modules(child, swaps)
        for name, child in module._modules.items()
    }
    if children == module._modules:
        return module
    view = copy.copy(module)
    view._modules = children
    # Device hooks put a `forward` on the instance, which is bound to the original.
    vars(view).pop("forward", None)
    return view


def with_attributes(module: Module, changes: Mapping[Module, Mapping[str, object]]) -> Module:
    """A module whose `forward` is bound to the original, as by a device hook, stays as it is."""
    if "forward" in vars(module):
        return module
    children = {
        name: None if child is None else with_attributes(child, changes)
        for name, child in module._modules.items()
    }
    if children == module._modules and module not in changes:
        return module
    view = copy.copy(module)
    vars(view).update(changes.get(module, {}), _modules=children)
    return view
