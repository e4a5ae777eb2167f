"""Where a turn has its values, among reasoning, prose and tool calls."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

_BLANKS = re.compile(rb"\s*")


class TurnShape(NamedTuple):
    answer: Literal["json", "text"] | None
    """A "text" is one value, as under a regex. None for an answer that has none."""
    after: bytes = b""
    """The marker that ends the reasoning."""
    calls: re.Pattern[bytes] | None = None
    """Matches a reply up to its tool calls."""

    def origin(self, text: bytes) -> int | None:
        """Where the values begin, if the text has got there."""
        if (start := text.find(self.after)) < 0:
            return None
        if self.after:
            start = past_blanks(text, start + len(self.after))
        if self.answer is not None:
            return start
        found = self.calls and self.calls.match(text, start)
        return found.end() if found else None


def past_blanks(text: bytes, start: int) -> int:
    found = _BLANKS.match(text, start)
    assert found is not None
    return found.end()
