"""The private names of transformers that gramrail needs. pyproject.toml bounds its version."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from typing import Any


def with_attention(config: Any, name: str) -> Any:
    """A copy of `config` that names another attention. The public way would alter the model."""
    twin = deepcopy(config)
    twin._attn_implementation = name
    return twin


def own_loop(hf_model: Any, has_beams: bool) -> Callable[..., Any]:
    """The loop that `generate` runs when it is given no other."""
    loop: Callable[..., Any] = hf_model._beam_search if has_beams else hf_model._sample
    return loop


def end_and_padding(generation_config: Any) -> tuple[list[int], int]:
    """The first end-of-text id, if any, and the padding id, as `generate` has settled them."""
    end, pad = generation_config._eos_token_tensor, generation_config._pad_token_tensor
    return [] if end is None else end[:1].tolist(), 0 if pad is None else int(pad)


def is_users_cache(cache: Any) -> bool:
    return bool(getattr(cache, "_is_user_defined", False))
