"""Draws the text of a terminal piece by piece, with an eye to where lexers and printers go wrong.

A piece is a character, a keyword, a mark of the grammar or an oddity. A long one writes nothing
itself: it steers the next choices to its characters, so that a shrinker can delete or simplify
each. A character that does not fit where it stands is skipped.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import lru_cache
from math import log2

from ..automata.regular.alphabet import example_rank
from ..automata.regular.derivatives import after, derive, moves
from ..automata.regular.reach import is_empty, shortest
from ..automata.regular.terms import Term
from ..grammar import Limits
from .choices import Choices
from .strings import rare_char, tape_step

_CHARS = (*map(chr, sorted(range(0x20, 0x7F), key=example_rank)), "\n", "\t", "\r\n", "\r")
_ESCAPES = (r"\n", r"\t", r"\\", r"\"", r"\'", r"\\n", r"\u0041", r"\x41", r"\/", "''", '""')
_ODDITIES = (
    *('"', "'", "\n", "\t", "\r", "  ", "%s", "{}", "00", str(2**53 + 1)),
    *("é", "😀", "\u2028", "\xa0", "\0", "\f"),
)
_END, _ANY_CHAR, _EARLIER = 0, 1 + len(_CHARS), 2 + len(_CHARS)
_FREE_TEXT = 75
"""A state that takes so many ASCII characters is inside a string or a comment."""
_RECENT = 4
_LONG_RUN = 40
_MOST_WORDS, _MOST_MARKS = 32, 24


class _Place(Enum):
    FIRST = auto()
    SECOND = auto()
    LATER = auto()
    AFTER_KEYWORD = auto()


class Speller:
    """`is_keyword` tells the texts that a name must not have."""

    def __init__(
        self,
        keywords: Iterable[str],
        marks: Iterable[str],
        comment_edges: Iterable[str],
        is_keyword: Callable[[str], bool],
        limits: Limits,
    ) -> None:
        self._is_keyword, self._limits = is_keyword, limits
        words = _spread(keywords, _MOST_WORDS)
        near = [each for word in words for each in (word.swapcase(), word[:-1])]
        marks = _spread(marks, _MOST_MARKS)
        phrases = ["1.5", "-1", *(f"a{mark}b" for mark in (" ", *marks))]
        # Each group has its odds in a word, at the start of free text, and further on in it.
        groups = [
            (words, 0.3, 0.4, 0.1),
            (near, 0.08, 0, 0),
            (phrases, 0, 0.7, 0),
            (marks, 0, 0.3, 0.35),
            (list(comment_edges), 0, 0.4, 0.4),
            (list(_ESCAPES), 0.1, 0.6, 0.6),
            (["a" * _LONG_RUN], 0.008, 0.015, 0.015),
            (list(_ODDITIES), 0.1, 0.7, 0.7),
        ]
        self._pieces = ["", *_CHARS, "", ""]
        self._groups = []
        for pieces, *shares in groups:
            self._groups.append((range(len(self._pieces), len(self._pieces) + len(pieces)), shares))
            self._pieces += pieces
        self._steering = {
            char: (0.0,) * number + (1.0,)
            for number, char in enumerate(_CHARS, 1)
            if len(char) == 1
        }
        self._odds = lru_cache(maxsize=4096)(self._weigh)

    def draw(self, term: Term, choices: Choices) -> str:
        earlier = choices.memory[term]
        with choices.part(term):
            text = self._spelt(term, earlier, choices)
        earlier.append(text)
        return text

    def _spelt(self, term: Term, earlier: list[str], choices: Choices) -> str:
        text, state, place, planned = "", term, _Place.FIRST, ""
        while (step := tape_step(state, self._limits)).groups:
            if step.forced is not None:
                text, state, planned = (
                    text + chr(step.forced),
                    derive(state, step.forced),
                    planned[1:],
                )
                continue
            if planned[:1] in self._steering:
                odds = self._steering[planned[0]]
            else:
                odds = self._odds(state, _Place.AFTER_KEYWORD if self._is_keyword(text) else place)
                place = _Place.SECOND if place is _Place.FIRST else _Place.LATER
            number = choices.pick(len(self._pieces), odds)
            piece, planned = self._pieces[number], planned[1:]
            if number == _END:
                break
            if number == _EARLIER and earlier:
                return earlier[~(choices.pick(_RECENT) % len(earlier))]
            if number == _ANY_CHAR:
                piece = chr(rare_char(step, iter(choices.tape(4))))
            if len(piece) > 1 and piece.isascii():
                planned = piece
            elif self._fits(state, piece):
                text, state = text + piece, after(state, piece)
        text += shortest(state, self._limits) or ""
        if self._is_keyword(text):
            others = (text + char for char in _CHARS if after(term, text + char).nullable)
            return next((each for each in others if not self._is_keyword(each)), text)
        return text

    def _fits(self, state: Term, piece: str) -> bool:
        return not is_empty(after(state, piece), self._limits)

    def _weigh(self, state: Term, place: _Place) -> tuple[float, ...]:
        odds = [0.0] * len(self._pieces)
        kinds = defaultdict(list)
        for number, char in enumerate(_CHARS, 1):
            if self._fits(state, char):
                kinds[_kind(char), moves(state)[0].class_of(ord(char[0]))].append(number)
        weights = {
            key: (2 + log2(len(numbers)))
            * (2 if key[0] == "a" and numbers[1:] else 1.5 if key[0] == "0" else 1)
            for key, numbers in kinds.items()
        }
        for key, numbers in kinds.items():
            for number in numbers:
                odds[number] = weights[key] / sum(weights.values()) / len(numbers)
        is_free = sum(map(len, kinds.values())) > _FREE_TEXT
        is_first = place is _Place.FIRST
        for group, shares in self._groups:
            share = shares[2 - is_first] if is_free else shares[0] * (1 if is_first else 0.25)
            fitting = [n for n in group if share and self._fits(state, self._pieces[n])]
            for number in fitting:
                odds[number] = share / len(fitting)
        odds[_ANY_CHAR] = 0.1 if is_free else 0.02 if kinds else 1
        odds[_EARLIER] = 0.2 * sum(odds) * is_first
        odds[_END] = 0.7 if is_free else 1.2 if state.nullable else 0.02
        if is_free and place is _Place.SECOND:  # a string that looks like another terminal
            odds[_END] *= 2
        odds[_END] *= place is not _Place.AFTER_KEYWORD
        return tuple(odds)


def _kind(char: str) -> str:
    if char.isalnum() and char != "0":
        return "a" if char.islower() else "A" if char.isupper() else "1"
    return char if char in "0_" or char.isspace() else "."


def _spread(texts: Iterable[str], most: int) -> list[str]:
    ordered = sorted(set(texts), key=lambda text: (len(text), text))
    return ordered[:: len(ordered) // (most + 1) + 1]
