"""Finds the valid text that differs from a spelling only in case, accents and separators."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from ..protocols import State

_LETTER = re.compile(r"""((?:[\s_./,:;!()\[\]'"*`]|(?<=[\w) ])-(?=.))*+)(.)""", re.DOTALL)
"""A character, with the separators before it. A hyphen at either end is a sign."""
_OTHER_GAPS = ("_", "-", " ", "/", ":", ".", ", ", ". ", "(", ")", ") ")
_MOST_STEPS = 4000
_MOST_JOINED_WORDS = 3


class _Changes(NamedTuple):
    dropped: bool = False
    swapped: bool = False
    joined_words: int = 0
    regrouped: int = 0
    """1 once digits were joined, -1 once they were parted. Both would make other numbers."""


class Likeness:
    """`state` stands where the text begins, and is left there."""

    def __init__(self, state: State, spelling: str, closer: bytes) -> None:
        self._state, self._closer = state, closer
        self._letters: list[tuple[str, str]] = _LETTER.findall(spelling)
        self._steps = _MOST_STEPS

    def may_go_on(self) -> bool:
        return next(self._walk(0, b"", _Changes(), self._state.fork()), None) is not None

    def find(self) -> bytes | None:
        """Separators are dropped only to meet a fixed form. Outside a string, where the words may
        be prose, the same holds for exchanging them."""
        state = self._state.fork()
        for text, changes in self._walk(0, b"", _Changes(), state) if self._letters else ():
            ahead = state.next_bytes()
            needs_form = changes.dropped or (changes.swapped and not self._closer)
            is_fixed = not any(chr(byte).isalnum() for byte in ahead)
            may_end = self._closer in ahead if self._closer else state.is_complete
            if may_end and (is_fixed or not needs_form):
                return text
        return None

    def _walk(
        self, index: int, text: bytes, changes: _Changes, state: State
    ) -> Iterator[tuple[bytes, _Changes]]:
        """Yields with `state` at the end of each text."""
        if index == len(self._letters):
            yield text, changes
            return
        letter = self._letters[index][1]
        bare = unicodedata.normalize("NFKD", letter)[0]
        forms = dict.fromkeys((letter, letter.swapcase(), bare, bare.swapcase()))
        for gap, changed in self._gaps(index, changes):
            for form in forms if self._steps > 0 else ():
                data, self._steps = (gap + form).encode(), self._steps - 1
                taken = 0 if self._closer and b'"' in data else state.advance_bytes(data)
                if taken == len(data):
                    yield from self._walk(index + 1, text + data, changed, state)
                state.rollback(int(taken > 0))

    def _gaps(self, index: int, changes: _Changes) -> Iterator[tuple[str, _Changes]]:
        own, letter = self._letters[index]
        yield own, changes
        if index == 0:
            yield from ((gap, changes) for gap in ("", "(", "#") if gap != own)
            return
        before = self._letters[index - 1][1]
        in_digits, in_words = (before + letter).isdigit(), (before + letter).isalpha()
        if own or not (in_digits and changes.regrouped > 0):
            parts = -1 if in_digits and not own else changes.regrouped
            swapped = changes._replace(swapped=True, regrouped=parts)
            for gap in _OTHER_GAPS:
                if gap != own and not (in_digits and gap == "." and not own):
                    yield gap, swapped
        joined = changes.joined_words + in_words
        if own and joined <= _MOST_JOINED_WORDS and not (in_digits and changes.regrouped < 0):
            parts = 1 if in_digits else changes.regrouped
            yield "", changes._replace(dropped=True, joined_words=joined, regrouped=parts)
