"""A user's score for a text, which multiplies its probability by `exp(score)`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache

from ..checking.check import excerpt
from ..encoding import unfinished_bytes
from ..errors import UsageError, first_line


class Reward:
    """For one call. Without a function, every text scores 0."""

    def __init__(
        self, function: Callable[[str], float] | None, read: Callable[[bytes], str] = bytes.decode
    ) -> None:
        self._function, self._read = function, read
        self._score = lru_cache(maxsize=256)(self._ask)

    def __bool__(self) -> bool:
        return self._function is not None

    def __call__(self, text: bytes) -> float:
        """`text` follows the prefill, and may end inside a character."""
        return self._score(text[: len(text) - unfinished_bytes(text)]) if self else 0.0

    def _ask(self, data: bytes) -> float:
        assert self._function is not None
        text = self._read(data)
        try:
            given = self._function(text)
        except Exception as error:
            cause = f"raised {type(error).__name__} for {excerpt(text)}: {first_line(error)}"
            raise UsageError(f"{cause} (it is given unfinished texts too)", "reward") from error
        try:
            score = math.nan if isinstance(given, str | bytes) else float(given)
        except (TypeError, ValueError, OverflowError, RuntimeError):
            score = math.nan
        if not score < math.inf:
            cause = f"must give a number below infinity, not {given!r:.60} for {excerpt(text)}"
            raise UsageError(cause, "reward")
        return score
