"""What a generating call gives back."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, cast

from ..grammar import GramrailError
from .errors import OutputError
from .pieces import Piece
from .tool_calls import ToolCall

FinishReason = Literal["stop", "closed"]
Drafting = Literal["tree", "chain", "plain"]
Guarantee = Literal["global", "local", "valid"]
Origin = Literal["forced", "drafted", "sampled"]


@dataclass(kw_only=True)
class Stats:
    """The work behind one result. Passes and times include work that was rolled back."""

    prompt_tokens: int = 0
    reused_tokens: int = 0
    """Tokens of the prompt that an earlier call had left in the cache."""
    tokens: int = 0
    forced_tokens: int = 0
    """Tokens of the result that were written without asking the model."""
    drafted_tokens: int = 0
    """Tokens of the result that the model chose and a drafter had guessed, saving a pass."""
    model_passes: int = 0
    drafting: Drafting = "plain"
    """The shape that drafts could take."""
    dead_ends: int = 0
    checks: int = 0
    """Calls of `check=` and of validators."""
    retries: int = 0
    """How many times the model was asked again."""
    undecided_checks: int = 0
    """Proposals of a diffusion model that were passed over because `Limits` ran out."""
    seconds: float = 0.0
    first_token_seconds: float = 0.0
    """Time until the model's first choice; the whole time if it had none to make."""
    model_seconds: float = 0.0
    """Time in model passes and in choosing from their logits."""
    draft_seconds: float = 0.0
    mask_seconds: float = 0.0
    """The rest of the time: masks, forced text and keeping to the budget."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """One finished text that satisfies its constraint."""

    text: str
    """The whole answer, with any prefilled start and without the reasoning."""
    tokens: list[int]
    """The ids that follow the prompt, without an end-of-text id."""
    finish_reason: FinishReason
    """"closed" when the budget cut the text, or a best effort changed it; else "stop"."""
    stats: Stats = field(compare=False)
    weight: float = 1.0
    """Its share among the results of one call of `sample`."""
    log_weight: float = field(default=0.0, compare=False)
    """The log of its importance weight, before the shares were made to sum to 1."""
    guarantee: Guarantee = field(default="valid", compare=False)
    """The distribution that it was drawn from; see the page on samplers."""
    origins: list[Origin] = field(default_factory=list, repr=False, compare=False)
    """For each token: "forced" by the grammar, "drafted" and accepted, or "sampled"."""
    reasoning: str | None = None
    """What the model thought before it answered, under `reasoning=`."""
    _parse: Callable[[str], Any] = field(default=str, repr=False, compare=False)
    _unfinished: str | None = field(default=None, repr=False, compare=False)
    """The model's own text, as it stood when the budget ran out."""
    _has_calls: bool = field(default=False, repr=False, compare=False)
    _logprob: float | Callable[[], float] | None = field(default=None, repr=False, compare=False)

    @property
    def logprob(self) -> float | None:
        """The model's own log-probability of the tokens and then an end of text.

        The first read may cost a model pass. A diffusion model has none.
        """
        return self._logprob() if callable(self._logprob) else self._logprob

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The calls that the model made. If there are any, they are also the `value`."""
        return self.value if self._has_calls else []

    @cached_property
    def value(self) -> Any:
        """An instance of the Python type, the parsed JSON of a schema, or else the text."""
        try:
            return self._parse(self.text)
        except GramrailError:
            raise
        except ValueError as error:
            cause = f"the text fits the type's JSON Schema but not its validators: {error}"
            raise OutputError(cause, "value") from error


Pieces = Generator[str, None, Result]


class Stream(Iterator[Piece]):
    """Pieces of one answer, in whole characters. No piece is ever taken back."""

    def __init__(self, pieces: Pieces) -> None:
        self._pieces = pieces
        self._end: Result | OutputError | None = None

    def __next__(self) -> Piece:
        try:
            return cast(Piece, next(self._pieces))
        except StopIteration as end:
            self._end = self._end or end.value
            raise StopIteration from None
        except OutputError as error:
            self._end = error
            raise

    @property
    def result(self) -> Result:
        """The result; reading it generates whatever has not been streamed yet."""
        if isinstance(outcome := self._outcome(), OutputError):
            raise outcome
        return outcome

    def _outcome(self) -> Result | OutputError:
        with suppress(OutputError):
            for _ in self:
                pass
        if self._end is None:
            raise GramrailError("the stream ended with an error, so it has no result")
        return self._end
