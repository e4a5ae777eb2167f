"""Carries a Pydantic field's pattern into a JSON Schema, with the meaning Pydantic gives it."""

from __future__ import annotations

import re
from contextlib import suppress

from ..grammar import GrammarError
from ..grammar.regex import dialects, parse_ecma, parse_pattern

_FLAG_LETTERS = {re.A: "a", re.I: "i", re.M: "m", re.S: "s", re.X: "x"}


def schema_pattern(pattern: str | re.Pattern[str], engine: str) -> str:
    """The pattern itself if ECMA-262 reads it alike, and otherwise with its dialect named.

    `engine` is "rust-regex" or "python-re". Pydantic always leaves a compiled pattern to `re`.
    """
    if isinstance(pattern, re.Pattern):
        letters = "".join(letter for flag, letter in _FLAG_LETTERS.items() if pattern.flags & flag)
        source = pattern.pattern
        if not isinstance(source, str):
            raise GrammarError("a pattern for a string must be a str, not bytes", repr(pattern))
        pattern, engine = f"(?{letters}){source}" if letters else source, "python-re"
    named = (dialects.PYTHON if engine == "python-re" else dialects.RUST) + pattern
    meaning = parse_pattern(named)
    with suppress(GrammarError):
        if parse_ecma(pattern) == meaning:
            return pattern
    return named
