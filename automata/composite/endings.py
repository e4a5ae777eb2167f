"""What is known about how the texts of a language end. It only narrows a search: an `Ending`
that says less gives the same masks, later.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..json.matcher import JsonLanguage
from ..matcher import Language
from ..regular import terms
from ..regular.terms import Term
from ..text.matcher import TextLanguage

_ANY_BYTE = bytes(range(256))
_DIGITS = b"0123456789"
_JSON_CLOSERS = {
    b"{": b"}",
    b"[": b"]",
    b'"': b'"',
    b"tf": b"e",
    b"n": b"l",
    b"-" + _DIGITS: _DIGITS,
    b" ": b" \t\r\n",
}


class Ending(NamedTuple):
    last_bytes: bytes
    """Every text that is not empty ends in one of these."""
    never_next: bytes = b""
    """A byte that cannot follow a complete text, if one is known."""


def ending_of(language: Language, first_bytes: bytes) -> Ending:
    if isinstance(language, TextLanguage):
        return Ending(_last_bytes([language.term]))
    if isinstance(language, JsonLanguage):
        closers = [last for first, last in _JSON_CLOSERS.items() if {*first} & {*first_bytes}]
        return Ending(b"".join(closers), never_next=b"a")
    return Ending(_ANY_BYTE)


def _last_bytes(starts: Iterable[Term]) -> bytes:
    found: set[int] = set()
    seen: set[Term] = set()
    agenda = list(starts)
    while agenda:
        term = agenda.pop()
        if term in seen or not term.high:
            continue
        seen.add(term)
        if term.kind == terms.NOT:
            return _ANY_BYTE
        if term.kind == terms.CHARS:
            for low, high in term.detail:
                found.update(range(low, min(high + 1, 0x80)))
            if term.detail[-1][1] >= 0x80:
                found.update(range(0x80, 0xC0))
        elif term.kind == terms.BOTH:
            agenda.append(min(term.parts, key=lambda part: part.kind == terms.NOT))
        elif term.kind == terms.CONCAT and term.parts[1].low:
            agenda.append(term.parts[1])
        else:
            agenda.extend(term.parts)
    return bytes(sorted(found))
