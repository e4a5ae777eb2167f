"""Asks a matcher about text that it has not read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...automata import Matcher


@contextmanager
def after(matcher: Matcher, data: bytes) -> Iterator[int]:
    """Reads as much of `data` as it can for a while. Gives the number of bytes left over."""
    taken = matcher.advance_bytes(data)
    try:
        yield len(data) - taken
    finally:
        matcher.rollback(int(taken > 0))
