"""The errors that gramrail raises. Each message names the place and the cause."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any


class GramrailError(Exception):
    """The root of every error that gramrail raises on purpose.

    One from a call for many prompts or samples has `results`, with an entry for each (None where
    there is no text), and `errors`, with the error of each that failed, by its index.
    """

    results: Sequence[Any] = ()
    errors: Mapping[int, Exception] = MappingProxyType({})

    def __init__(self, cause: str, place: str | None = None) -> None:
        super().__init__(cause, place)
        self.cause = cause
        self.place = place

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if self.place else self.cause


class GrammarError(GramrailError, ValueError):
    """A constraint is malformed, cannot be enforced, or allows no text at all."""

    line: int | None = None
    column: int | None = None
    """Where `complete` met a fault at the cursor, counted from 1."""


class LimitError(GramrailError, ValueError):
    """A cap on size or work ran out. This never means that a text is invalid."""
