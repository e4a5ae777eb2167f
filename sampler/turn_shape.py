"""Where a turn has its values, among reasoning, prose and tool calls."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

_BLANKS = re.compile(rb"\s*")


class ValuesStart(NamedTuple):
    offset: int
    has_calls: bool = False
    """Then the values are in the JSON objects that follow, with markup between them."""


class ValueMarks(NamedTuple):
    """What stands around the values of calls that are not JSON."""

    quotes: tuple[bytes, ...]
    """Of the strings in brackets."""
    opening: re.Pattern[bytes] = re.compile(rb"(?=[({])")
    """Up to a call's bracket, or else from a tag's start to its value, with the group "key"."""
    ending: re.Pattern[bytes] = re.compile(b"(?!)")
    """A closing tag."""
    closer: bytes = b""
    """Its marker, with the line break before that."""

    @property
    def marker(self) -> bytes:
        return self.closer.lstrip()


class TurnShape(NamedTuple):
    answer: Literal["json", "text"] | None
    """A "text" is one value, as under a regex. None for an answer that has none."""
    after: bytes = b""
    """The marker that ends the reasoning."""
    head: bytes = b""
    """The markup before an answer."""
    calls: re.Pattern[bytes] | None = None
    """Matches the start of a reply that makes calls."""
    marks: ValueMarks | None = None
    """None if the calls are JSON."""

    def origin(self, text: bytes) -> ValuesStart | None:
        """Where the JSON or the one value begins, if the text has got there."""
        if (start := self.calls_start(text)) is not None:
            return None if self.marks else ValuesStart(start, has_calls=True)
        start = self._reply_start(text)
        if start is None or self.answer is None or not text.startswith(self.head, start):
            return None
        return ValuesStart(start + len(self.head))

    def calls_start(self, text: bytes) -> int | None:
        if self.calls is None or (start := self._reply_start(text)) is None:
            return None
        is_answer = self.answer is not None and self.head and text.startswith(self.head, start)
        found = None if is_answer else self.calls.match(text, start)
        return found.end() - found[0].endswith(b"{") if found else None

    def _reply_start(self, text: bytes) -> int | None:
        if (start := text.find(self.after)) < 0:
            return None
        return past_blanks(text, start + len(self.after)) if self.after or self.head else 0


def past_blanks(text: bytes, start: int) -> int:
    found = _BLANKS.match(text, start)
    assert found is not None
    return found.end()
