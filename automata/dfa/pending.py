"""Finishes a character of which only some bytes are written."""

from __future__ import annotations

import json

from ...grammar.regex.charsets import normalise
from ...grammar.regex.tree import Ranges
from ..jit import in_python
from . import decoding
from .decoding import ESCAPE, PHASE_SHIFT, PIECES, UTF8

_piece = in_python(decoding.piece)

ONE_LETTER_ESCAPES: Ranges = ((8, 10), (12, 13), (0x22, 0x22), (0x5C, 0x5C))


def pending_ranges(pending: int, spelling: int) -> Ranges:
    pieces = (_piece(pending, spelling, number) for number in range(PIECES))
    return normalise([(low, high) for low, high in pieces if low <= high])


def rest_of_character(pending: int, char: str) -> bytes:
    """The bytes that make `pending` come out as `char`."""
    phase = pending >> PHASE_SHIFT
    if phase >= UTF8:
        return char.encode()[-(phase & 3) :]
    short = json.dumps(char)[1:-1]
    if phase == ESCAPE and len(short) == 2:
        return short[1].encode()
    units = char.encode("utf-16-be").hex()
    escaped = "".join(f"\\u{units[start : start + 4]}" for start in range(0, len(units), 4))
    # The phases of an escape are numbered by the bytes that it has so far.
    return escaped[phase:].encode()
