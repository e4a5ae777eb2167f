"""Guesses the whitespace between two JSON tokens, from the layout of the text before it.

No string holds a line break, so each line can be read on its own. A container that was opened on
an earlier line has a line for each member, and one that was opened on this line stays on it.
"""

from __future__ import annotations

import re
from typing import NamedTuple

Gaps = list[tuple[bytes, float]]
"""Runs of whitespace, each with its chance."""

_BLANKS = b" \t\r\n"
_MARK = re.compile(rb'"(?:[^"\\]++|\\.)*+"|([][{}])([ \t]*)')
_OPENING = re.compile(rb'(?m)^([ \t]*)(?=(?:[^\n]*?[:\[,][ \t]*)?([{\[])(\s*)["{\[\d-])')
_COLON = re.compile(rb'"([ \t]*):([ \t]*)[^ \t]')
_COMMA = re.compile(rb'["\d\]}el]([ \t]*),([ \t]*)["{\[]')
_USUAL, _UNKNOWN = 0.9, 0.5


class LayoutHabits(NamedTuple):
    """How JSON was last laid out. The defaults are what models write unprompted."""

    breaks_objects: float = _UNKNOWN
    """The chance that the members of an object get lines of their own."""
    breaks_arrays: float = _UNKNOWN
    indent: bytes = b"  "
    colon: tuple[bytes, bytes] = (b"", b" ")
    comma: tuple[bytes, bytes] = (b"", b" ")
    """What stands before it and after it, within a line."""

    def after(self, text: bytes) -> LayoutHabits:
        habits = self
        for outer, bracket, gap in _OPENING.findall(text):
            chance = _USUAL if b"\n" in gap else 1 - _USUAL
            if bracket == b"{":
                habits = habits._replace(breaks_objects=chance)
            else:
                habits = habits._replace(breaks_arrays=chance)
            if b"\n" in gap:
                habits = habits._replace(indent=gap.rpartition(b"\n")[2].removeprefix(outer))
        colons, commas = _COLON.findall(text), _COMMA.findall(text)
        colon = colons[-1] if colons else self.colon
        comma = self.comma if colon == self.colon else (b"", colon[1])
        return habits._replace(colon=colon, comma=commas[-1] if commas else comma)


def gaps_before(byte: int, text: bytes, habits: LayoutHabits) -> Gaps:
    """What is left of the whitespace between `text` and `byte`."""
    body = text.rstrip(_BLANKS)
    written = text[len(body) :]
    gaps = [each for each in _whole_gaps(byte, body, habits) if each[0].startswith(written)]
    total = sum(chance for _, chance in gaps)
    if not gaps:
        return [(b"", _UNKNOWN)]
    return [(gap[len(written) :], chance / total) for gap, chance in gaps]


def _whole_gaps(byte: int, body: bytes, habits: LayoutHabits) -> Gaps:
    *earlier, line = body.split(b"\n")
    last, indent, padding = line[-1:], _indent_of(line), _open_on(line)
    if byte in b":,":
        return [((habits.colon if byte in b":" else habits.comma)[0], 1)]
    if last == b":":
        return [(habits.colon[1], 1)]
    if last in (b"{", b"["):
        chance = habits.breaks_objects if last == b"{" else habits.breaks_arrays
        if byte in b"]}" or len(padding) > 1:
            return [(b"", 1)]
        return [(b"\n" + indent + habits.indent, chance), (b"", 1 - chance)]
    if last == b",":
        return [(habits.comma[1] if padding or not earlier else b"\n" + indent, 1)]
    if byte not in b"]}":
        return [(b"", 1)]
    if padding or not earlier:
        return [(padding[-1] if padding else b"", 1)]
    outer = next((each for each in map(_indent_of, earlier[::-1]) if len(each) < len(indent)), b"")
    return [(b"\n" + outer, 1)]


def _open_on(line: bytes) -> list[bytes]:
    """The blanks after each bracket that the line leaves open."""
    padding: list[bytes] = []
    for bracket, blanks in _MARK.findall(line):
        if bracket in (b"{", b"["):
            padding.append(blanks)
        elif bracket and padding:
            padding.pop()
    return padding


def _indent_of(line: bytes) -> bytes:
    return line[: len(line) - len(line.lstrip(b" \t"))]
