"""The diagnosis of any grammar. It is exact, because it asks the matcher that makes the masks."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from ..automata import Matcher, byte_vocabulary
from ..grammar.lines import Lines

if TYPE_CHECKING:
    from ..grammar_object import Grammar

_PRINTABLE = frozenset(range(0x20, 0x7F))
_NAMES = {" ": "a space", "\t": "a tab", "\n": "a line break", "\r": "a carriage return"}
_CLASSES = {
    "a letter": frozenset(b for b in _PRINTABLE if chr(b).isalpha()),
    "a digit": frozenset(b"0123456789"),
}
_CONTEXT = 60


@dataclass(frozen=True)
class Diagnosis:
    data: bytes
    offset: int
    """Where the first character that no valid text has there starts, or the length of `data`."""
    expected: str
    reason: str | None = None

    @property
    def position(self) -> tuple[int, int]:
        """The line and the column, from 1, with columns counted in characters."""
        before = self._before()
        return Lines(before).position(len(before))

    @property
    def found(self) -> str:
        rest = self.data[self.offset : self.offset + 4].decode(errors="replace")
        return name_character(rest[0]) if rest else "the end of the text"

    def excerpt(self) -> tuple[str, str]:
        """The line around the fault, and a line with a caret under it."""
        before = re.split(r"[\r\n]", self._before()[-_CONTEXT - 1 :])[-1]
        after = re.split(rb"[\r\n]", self.data[self.offset :], maxsplit=1)[0].decode(
            errors="replace"
        )
        before = printable("…" * (len(before) > _CONTEXT) + before[-_CONTEXT:])
        after = printable(after[: _CONTEXT // 2] + "…" * (len(after) > _CONTEXT // 2))
        return before + after, " " * sum(map(_width, before)) + "^"

    def _before(self) -> str:
        return self.data[: self.offset].decode(errors="replace")


def diagnose(grammar: Grammar, data: bytes) -> Diagnosis | None:
    """None when the whole of `data` is valid."""
    offset = first_fault(grammar, data)
    if offset is None:
        return None
    matcher = matcher_after(grammar, data[:offset])
    options = name_bytes(matcher.next_bytes()) + ["the end of the text"] * matcher.is_complete
    return Diagnosis(data, offset, either(options))


def first_fault(grammar: Grammar, data: bytes) -> int | None:
    matcher = Matcher(grammar, byte_vocabulary())
    offset = matcher.advance_bytes(data)
    if offset == len(data):
        return None if matcher.is_complete else offset
    return len(data[:offset].decode(errors="ignore").encode())  # back to a character's start


def matcher_after(grammar: Grammar, prefix: bytes) -> Matcher:
    matcher = Matcher(grammar, byte_vocabulary())
    matcher.advance_bytes(prefix)
    return matcher


def name_bytes(allowed: bytes) -> list[str]:
    """The characters that start with these bytes, in words."""
    left = {byte for byte in allowed if byte < 0x80}
    if len(left & _PRINTABLE) > len(_PRINTABLE) - 8:
        missing = [name_character(chr(byte)) for byte in sorted(_PRINTABLE - left)]
        return ["a printable character" + (f" other than {either(missing)}" if missing else "")]
    names = []
    for name, members in _CLASSES.items():
        if members <= left:
            names.append(name)
            left -= members
    for _, pairs in groupby(enumerate(sorted(left)), lambda pair: pair[1] - pair[0]):
        run = [name_character(chr(byte)) for _, byte in pairs]
        names += [f"{run[0]} to {run[-1]}"] if len(run) > 3 else run
    return names + ["a character outside ASCII"] * any(byte >= 0x80 for byte in allowed)


def name_character(character: str) -> str:
    if character in _NAMES:
        return _NAMES[character]
    if not character.isprintable():
        return f"U+{ord(character):04X}"
    return '"\'"' if character == "'" else f"'{character}'"


def either(options: Sequence[str]) -> str:
    if len(options) <= 1:
        return options[0] if options else "nothing"
    return f"{', '.join(options[:-1])} or {options[-1]}"


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def _width(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
