"""What a `Grammar` keeps of its source."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from ..automata.matcher import Language

Recipe = tuple[Callable[..., Language], tuple[Any, ...]]
"""A function and the arguments from which it builds the language again."""


class Operand(Protocol):
    """A `Grammar`, as the combinators see it."""

    _language: Language
    _recipe: Recipe
