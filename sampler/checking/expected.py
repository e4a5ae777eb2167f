"""Drafts what the checks expect, such as the next words of a source."""

from __future__ import annotations

from collections.abc import Sequence

from ..speculation.drafter import Drafter, Guess, Place
from .checker import Judge

_CHANCE_OF_THE_EXPECTED = 0.8


class Expected(Drafter):
    def __init__(self, judge: Judge, prompt_tokens: int) -> None:
        self._judge = judge
        self._start = prompt_tokens

    def propose(self, place: Place) -> Sequence[Guess]:
        speller = self._judge.speller
        data = self._judge.expected(speller.bytes_of(place.sequence[self._start :]))
        tokens = speller.canonical(place.sequence, data) if data else []
        return [Guess(token, _CHANCE_OF_THE_EXPECTED) for token in tokens[:1]]
