"""Asks a matcher about text that it has not read, and counts the work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...automata import Matcher

_BYTES_PER_STEP = 512


class OutOfSteps(Exception):
    pass


class Probe:
    """Every method leaves the matcher where it was."""

    def __init__(self, matcher: Matcher, steps: float) -> None:
        self.matcher = matcher
        self._steps_left = steps

    @contextmanager
    def after(self, data: bytes) -> Iterator[int]:
        """Reads as much of `data` as it can for a while. Gives the number of bytes left over."""
        if self._steps_left <= 0:
            raise OutOfSteps
        taken = self.matcher.advance_bytes(data)
        self._steps_left -= 1 + taken // _BYTES_PER_STEP
        try:
            yield len(data) - taken
        finally:
            self.matcher.rollback(int(taken > 0))

    def accepts(self, data: bytes) -> bool:
        with self.after(data) as left:
            return not left and self.matcher.is_complete
