"""Lines and columns of offsets in a text, counted from 1."""

from __future__ import annotations

import re
from bisect import bisect_right

_LINE_BREAK = re.compile(r"\r\n?|\n")


class Lines:
    def __init__(self, text: str, file: str | None = None) -> None:
        self._starts = [0, *(each.end() for each in _LINE_BREAK.finditer(text))]
        self._file = file

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._starts, offset)
        return line, offset - self._starts[line - 1] + 1

    def place(self, offset: int) -> str:
        return self.at(*self.position(offset))

    def at(self, line: int, column: int) -> str:
        place = f"line {line}, column {column}"
        return f"{self._file}, {place}" if self._file else place
