"""Structured generation for language models, with exact token masks.

Names load on first use, so that masks never wait for torch or transformers.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .grammar import GrammarError, GramrailError, LimitError, Limits

_HOMES = {
    "Grammar": ".grammar_object",
    "Matcher": ".automata",
    "Vocabulary": ".automata",
    "fill_masks": ".automata",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
    return value
