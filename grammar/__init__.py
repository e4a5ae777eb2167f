"""Reads the text of regexes and grammars into syntax trees; holds the errors and limits."""

from .errors import GrammarError, GramrailError, LimitError
from .limits import DEFAULT_LIMITS, Limits

__all__ = ["DEFAULT_LIMITS", "GrammarError", "GramrailError", "LimitError", "Limits"]
