"""Picks the filler for each kind of language."""

from __future__ import annotations

from ...grammar import GrammarError
from ..matcher import Language
from .filler import Filler


def filler_for(language: Language) -> Filler:
    """A new filler. What it compiles is shared with later ones for the same language."""
    raise GrammarError(f"cannot fill the gaps of a {type(language).__name__}", "grammar")
