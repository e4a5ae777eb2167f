"""What a drafter is made from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...sampler.encoding import TokenEncoder
from ...sampler.options import Options
from ...sampler.speculation.drafter import Drafter
from ..engine.protocols import Layers
from ..models.model import Model


@dataclass(frozen=True)
class Setting:
    """The call that a drafter is made for."""

    model: Model
    encoder: TokenEncoder
    prompt: Sequence[int]
    options: Options
    memory: dict[str, Any]
    """Lasts as long as the model, and is shared by threads. Each drafter keeps to its own key."""
    cached: Callable[[Sequence[int]], Layers]
    """The model's keys and values for as much of a text as it has read."""
    corpus: bytes = b""
    """Tokens to copy from, packed as by `array("i")`."""


DrafterMaker = Callable[[Setting], Drafter]
