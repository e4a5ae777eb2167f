"""Reads Lark grammars, through lark itself, into the context-free form."""

from __future__ import annotations

from collections.abc import Callable

from ..cfg import Cfg
from ..limits import DEFAULT_LIMITS, Limits

__all__ = ["Importer", "read_lark"]

Importer = Callable[[str, str], tuple[str, str] | None]
"""From the folder and the file name of a relative import to that grammar's path and text."""


def read_lark(
    text: str,
    start: str = "start",
    lexer: str = "dynamic",
    limits: Limits = DEFAULT_LIMITS,
    file: str | None = None,
    importer: Importer | None = None,
) -> Cfg:
    """The language that Lark parses with this `lexer`. `file` is where the text came from."""
    from .reader import read  # so that only those who need lark wait for its import
    from .source import LarkSource

    return read(LarkSource(text, file, limits), start, lexer, limits, importer)
