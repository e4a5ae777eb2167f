"""What a task is given: where its answer starts, and what it needs of the model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..grammar import Limits
from .checking.check import Check
from .encoding import TokenEncoder
from .protocols import State
from .sampling import DrawTokens, Sampler
from .speculation.verifier import Verifier
from .stats import Stats
from .stopping import Stops


@dataclass(frozen=True, kw_only=True)
class Start:
    prompt_ids: list[int]
    prefill: str
    state: State
    """After the prefill. Fork it to use it."""
    budget: int
    completion: bytes
    """Finishes the text within the budget."""
    checks: Sequence[Check]
    limits: Limits
    parse: Callable[[str], Any]
    shown: Callable[[str], str] = str
    """A text as users see it, without any reasoning."""
    stops: Stops | None = None
    is_streamed: bool = False
    is_final_as_written: bool = False
    """Whether nothing that was streamed could have to be taken back: its masks have no dead end,
    and an overrun is an error."""


class Backend(Protocol):
    """A model, as one request sees it."""

    @property
    def encoder(self) -> TokenEncoder: ...
    @property
    def draw_tokens(self) -> DrawTokens: ...
    @property
    def scores_ahead(self) -> bool:
        """Whether a pass can score tokens that may then be taken back."""

    @property
    def fingerprint(self) -> object:
        """Equal for two requests only if the model gives them the same scores."""

    @property
    def require_alive(self) -> Callable[[], None]:
        """Raises if the request has been closed, or its time is up."""

    def verifier(
        self, prompt: Sequence[int], state: State, sampler: Sampler, forces: bool, stats: Stats
    ) -> Verifier:
        """With the call's drafters. If it `forces`, their guesses go on through forced text."""

    def later_logprob(
        self, prompt: Sequence[int], tokens: Sequence[int], ends: bool = True
    ) -> Callable[[], float]: ...
