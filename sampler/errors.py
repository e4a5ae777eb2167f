"""The errors of generation that are about neither a constraint nor a cap."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..grammar import GramrailError

if TYPE_CHECKING:
    from .results import Result


class UsageError(GramrailError, ValueError):
    """An option or a prompt is malformed."""


class ModelError(GramrailError, ValueError):
    """A model cannot be found, loaded or run."""


class OutputError(GramrailError, ValueError):
    """The model gave no valid answer of its own: it ran out of tokens, or validators refused it.

    `result` is the answer as it was wrapped up, or as it was refused. For many prompts or samples,
    `results` has one for each, and `errors` has the error of each that failed, by its index.
    """

    def __init__(
        self,
        cause: str,
        place: str | None = None,
        *,
        complaint: str = "",
        result: Result | None = None,
    ) -> None:
        super().__init__(cause, place)
        self.complaint = complaint
        """What the model is told if it is asked again."""
        self.result = result
        self.results: list[Result | None] = []
        self.errors: dict[int, OutputError] = {}


class CheckError(GramrailError, ValueError):
    """A check raised, gave something that is no verdict, or accepted no text."""


def first_line(error: BaseException) -> str:
    """The gist of another library's error."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
