"""The private names of transformers that gramrail needs. pyproject.toml bounds its version."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from importlib import import_module
from types import ModuleType
from typing import Any

_ACTIVATIONS = "transformers.activations"

POSITION_SHIFT = "rope_deltas"
"""Where Qwen-VL and its kin keep how far the positions after an image differ from the places."""


class _Activations(Mapping[str, Any]):
    """transformers' table of activations, imported when it is first read."""

    def __getitem__(self, name: str) -> Any:
        return import_module(_ACTIVATIONS).ACT2FN[name]

    def __iter__(self) -> Iterator[str]:
        yield from import_module(_ACTIVATIONS).ACT2FN

    def __len__(self) -> int:
        return len(import_module(_ACTIVATIONS).ACT2FN)


def import_validators_alone() -> None:
    """Llama's configuration imports these validators. One that it does not use imports the table
    of activations, and that imports torch.distributed and sympy, which take a second."""
    if _ACTIVATIONS in sys.modules or threading.active_count() > 1:
        return  # Another thread might come upon the stand-in.
    stand_in = ModuleType(_ACTIVATIONS)
    vars(stand_in)["ACT2FN"] = _Activations()
    import_module("transformers")
    try:
        sys.modules[_ACTIVATIONS] = stand_in
        with suppress(ImportError):  # The usual import follows, and says what is wrong.
            import_module("transformers.utils.type_validators")
    finally:
        sys.modules.pop(_ACTIVATIONS, None)


def pinned(name: str, revision: str | None) -> str | None:
    """The revision with its commit, so that the Hub is not asked for that with each file."""
    resolve = getattr(import_module("transformers.utils"), "resolve_revision", None)
    found: str | None = resolve(name, revision) if resolve else revision
    return found


def with_attention(config: Any, name: str) -> Any:
    """A copy of `config` that names another attention. The public way would alter the model."""
    twin = deepcopy(config)
    twin._attn_implementation = name
    return twin


def own_attention(module: Any) -> Callable[..., Any]:
    """The function that an attention module calls. The eager one stands beside its class."""
    eager = getattr(import_module(type(module).__module__), "eager_attention_forward", None)
    known = import_module("transformers.modeling_utils").ALL_ATTENTION_FUNCTIONS
    attend: Callable[..., Any] = known.get(module.config._attn_implementation, eager)
    return attend


def own_loop(hf_model: Any, has_beams: bool) -> Callable[..., Any]:
    """The loop that `generate` runs when it is given no other."""
    loop: Callable[..., Any] = hf_model._beam_search if has_beams else hf_model._sample
    return loop


def ends_and_padding(generation_config: Any) -> tuple[list[int], int]:
    """The end-of-text ids and the padding id, as `generate` has settled them."""
    end, pad = generation_config._eos_token_tensor, generation_config._pad_token_tensor
    return [] if end is None else end.tolist(), 0 if pad is None else int(pad)


def is_users_cache(cache: Any) -> bool:
    return bool(getattr(cache, "_is_user_defined", False))
