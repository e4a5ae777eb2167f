"""Reads Lark grammars, through lark itself, into the context-free form."""

from __future__ import annotations

from os import PathLike

from ..cfg import Cfg
from ..limits import DEFAULT_LIMITS, Limits

__all__ = ["read_lark"]


def read_lark(
    source: str | PathLike[str],
    start: str = "start",
    lexer: str = "dynamic",
    limits: Limits = DEFAULT_LIMITS,
) -> Cfg:
    """The language that Lark parses with this `lexer`. `source` is a grammar's text or path."""
    from .reader import read  # so that only those who need lark wait for its import

    return read(source, start, lexer, limits)
