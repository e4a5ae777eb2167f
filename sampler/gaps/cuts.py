"""Where a continuation might hand over to the suffix. Each cut is a guess, for the grammar to
check.

A model that has not seen the suffix writes its own version of it, so the layout of the text has
to say where the gap ends: with the line when the cursor is inside one, and else with the block.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..encoding import shared_length

_NEXT_LINE = re.compile(rb"\n([ \t]*)(?=\S)")
_AGREEMENT_BYTES = 80
_BLANK_LINES = 3
"""After this many in a row, the model has nothing more to say."""


class Cuts:
    def __init__(self, prefix: bytes, suffix: bytes) -> None:
        self._suffix = suffix
        self._before = prefix.rpartition(b"\n")[2]
        self._after = suffix.partition(b"\n")[0].rstrip()
        following = _NEXT_LINE.search(b"\n" + self._before + suffix if self._after else suffix)
        self._indentation = len(following[1]) if following else 0
        self.is_inside_line = bool(self._after and self._before.strip())

    def so_far(self, written: bytes, seen: int) -> Iterator[int]:
        """The cuts that the bytes after the first `seen` have brought into view, best first."""
        if self.is_inside_line:
            if (end := written.rfind(b"\n", seen)) >= 0:
                yield from self._ranked(written, range(written.rfind(b"\n", 0, seen) + 1, end + 1))
            return
        if self._after and written.partition(b"\n")[0].rstrip() == self._after and b"\n" in written:
            yield 0
        for line in _NEXT_LINE.finditer(written, max(written.rfind(b"\n", 0, seen), 0)):
            if line.end() >= seen and len(line[1]) <= self._indentation:
                yield from self._before_line(written, line)
        end = len(written.rstrip())
        if end and written.count(b"\n", end) > _BLANK_LINES:
            yield end if self._suffix and not self._after else written.index(b"\n", end) + 1

    def at_the_end(self, written: bytes, first: int, last: int) -> list[int]:
        """For a continuation that will not grow: where it agrees with the suffix or starts a line,
        best first."""
        return self._ranked(written, range(first, last + 1), needs_sign=True)

    def _before_line(self, written: bytes, line: re.Match[bytes]) -> Iterator[int]:
        end = len(written[: line.start()].rstrip())
        if not end and not (self._before.strip() and self._suffix):
            return
        if self._after and self._before:
            yield min(line.start(1) + len(self._before), line.end())
        elif self._suffix and not self._after:
            yield end
        elif self._suffix or written.count(b"\n", end, line.end()) > 1:
            yield written.index(b"\n", end) + 1

    def _ranked(self, written: bytes, offsets: range, needs_sign: bool = False) -> list[int]:
        """First where the continuation goes on as the suffix does, then at line ends, then between
        words.

        A cut that leaves nothing needs the continuation's agreement.
        """
        opening = self._suffix[:_AGREEMENT_BYTES]

        def merits(offset: int) -> tuple[int, bool, bool, int]:
            shared = opening[: shared_length(written[offset : offset + _AGREEMENT_BYTES], opening)]
            agreement = len(shared.partition(b"\n")[0].strip()) + (b"\n" in shared)
            last = written[offset - 1 : offset]
            starts_line = last == b"\n" and not (self._suffix and self._before.strip())
            return agreement, starts_line, not (_is_word(last) and _is_word(opening[:1])), offset

        first_word = len(written) - len(written.lstrip())
        return [
            offset
            for agreement, starts_line, _, offset in sorted(map(merits, offsets), reverse=True)
            if agreement or (offset > first_word and (starts_line or not needs_sign))
        ]


def splits_word(text: bytes, offset: int) -> bool:
    return _is_word(text[offset - 1 : offset]) and _is_word(text[offset : offset + 1])


def _is_word(byte: bytes) -> bool:
    return byte.isalnum() or byte == b"_" or byte >= b"\x80"
