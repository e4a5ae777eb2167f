"""Where a turn has its values, among reasoning, prose and tool calls."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

_BLANKS = re.compile(rb"\s*")


class ValuesStart(NamedTuple):
    offset: int
    has_calls: bool = False
    """Then the values are in the JSON objects that follow, with markup between them."""


class TurnShape(NamedTuple):
    answer: Literal["json", "text"] | None
    """A "text" is one value, as under a regex. None for an answer that has none."""
    after: bytes = b""
    """The marker that ends the reasoning."""
    head: bytes = b""
    """The markup before an answer."""
    calls: re.Pattern[bytes] | None = None
    """Matches the start of a reply that makes calls."""
    has_json_calls: bool = True

    def origin(self, text: bytes) -> ValuesStart | None:
        """Where the values begin, if the text has got there."""
        if (start := text.find(self.after)) < 0:
            return None
        if self.after or self.head:
            start = past_blanks(text, start + len(self.after))
        is_answer = self.answer is not None and text.startswith(self.head, start)
        if (
            not (is_answer and self.head)
            and self.calls
            and (found := self.calls.match(text, start))
        ):
            offset = found.end() - found[0].endswith(b"{")
            return ValuesStart(offset, has_calls=True) if self.has_json_calls else None
        return ValuesStart(start + len(self.head)) if is_answer else None


def past_blanks(text: bytes, start: int) -> int:
    found = _BLANKS.match(text, start)
    assert found is not None
    return found.end()
