"""What an unmasking policy sees and decides. It sets the pace, and cannot make a text invalid."""

from __future__ import annotations

from collections.abc import Sequence, Set
from copy import deepcopy
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from ....sampler.errors import UsageError
from ....sampler.options import require_integer

if TYPE_CHECKING:
    from torch import Tensor

Flags = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    """The proposals after one pass, in the order of the text. Each array has an entry for each."""

    number: int
    """How many steps came before."""
    progress: float
    """The share of the model's choices that is made, as far as it can be told yet."""
    tokens: NDArray[np.intp]
    texts: Sequence[bytes]
    ends: Flags
    """Whether the proposal is that its gap ends there."""
    confidence: NDArray[np.float64]
    """The token's probability, before any mask."""
    slots: NDArray[np.intp]
    """Names that stay the same from step to step."""
    positions: NDArray[np.intp]
    """Places on the canvas, which shift as gaps grow and shrink."""
    regions: NDArray[np.intp]
    """Which gap of the first canvas the slot lies in."""
    offsets: NDArray[np.intp]
    """The distance from the first open slot of that region."""
    in_block: Flags
    """Whether the offset is less than the policy's `block`."""
    _scores: Tensor = field(repr=False)
    _rows: Sequence[int] = field(repr=False)

    @cached_property
    def margins(self) -> NDArray[np.float64]:
        """The token's logit less that of the best other one, before any mask."""
        rivals = self._scores[list(self._rows)]
        own = (list(range(len(self.tokens))), self.tokens.tolist())
        scores = rivals[own]
        rivals[own] = -np.inf
        return (scores - rivals.amax(-1)).cpu().double().numpy()


@dataclass(kw_only=True)
class Policy:
    """One token for each step: the most confident that fits. Subclasses commit more."""

    block: int = 32
    """How far a step looks into each gap."""

    @property
    def lookahead(self) -> int:
        """How many guessed canvases each pass scores beside the real one."""
        return 0

    def __post_init__(self) -> None:
        for each in fields(self):
            name, value = f"{type(self).__name__}.{each.name}", getattr(self, each.name)
            if each.init and each.type == "int":
                require_integer(name, value, least=int(each.name == "block"))
            elif each.init and each.type == "float" and not _is_amount(value):
                raise UsageError(f"must be a number of at least 0, not {value!r}", name)

    def start(self) -> Self:
        """The policy for one run, which is free to keep notes on itself."""
        return deepcopy(self)

    def rescore(
        self, slots: Sequence[int], scores: Tensor, refused: Set[tuple[int, int]]
    ) -> Tensor:
        """The log-probabilities to propose from. `refused` holds pairs of a slot and a token."""
        return scores

    def choose(self, step: Step) -> Flags:
        """The proposals to commit. If none is chosen, or none fits, the best that fits is."""
        return np.zeros(len(step.tokens), np.bool_)


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value >= 0
