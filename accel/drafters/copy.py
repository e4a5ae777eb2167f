"""Copies spans of the prompt, the output and a corpus (after CopySpec and retrieval decoding).

Every position of the recent text is weighed as the source of the next token, so a copy can start
at a value whose key was only paraphrased. Where the grammar stops a copy, the value is closed.
The corpus, and text that lies far back, are searched for the longest exact match instead.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence

import numpy as np

from ...automata.jit import compiled
from ...sampler.speculation.drafter import Drafter, Guess, Place
from . import copy_kernel as at
from .grammar import Continuations
from .lexicon import lexicon_of
from .setting import Setting

_NEAR = 4096
_MOST_GUESSES = 4
_WORTH_CLOSING = 0.2
_FAR_MATCHES = {12: 0.85, 6: 0.7, 3: 0.4, 2: 0.2}
"""The chance of a copy, by the length of the match."""
_STARTED, _CONTINUED, _CLOSED, _FAR = range(4)
_OFFER = np.dtype("i4,f4,i4")
"""It reads as a `Guess` of one of the first two kinds."""

_NUMBER_BYTES = 20
"""No more kinds of byte than this may follow a digit of a number."""


class Copy(Drafter):
    def __init__(self, setting: Setting) -> None:
        self._encoder = setting.encoder
        self._lexicon = lexicon_of(setting.encoder.vocab)
        self._grammar = Continuations(setting)
        self._corpus = setting.corpus
        self._prompt_length = len(setting.prompt)
        self._text: list[int] = []
        self._weigh = compiled(at.weigh)  # Now, or loading it would count as time spent guessing.
        self._marks = np.zeros(len(setting.encoder.vocab), np.int32)
        self._scratch = np.empty(at.SCRATCH_ROWS * _NEAR, np.int32)
        self._offers = np.empty(_NEAR + 1, _OFFER)

    def propose(self, place: Place) -> Sequence[Guess]:
        if place.depth == 0 and place.sequence != self._text:
            self._read(place.sequence)
        return [*self._near_guesses(place), *self._far_guesses(place)]

    def _read(self, text: list[int]) -> None:
        self._text = list(text)
        self._far = array("i", text[:-_NEAR]).tobytes()
        self._near = np.array(text[-_NEAR:], np.int32)
        self._answer = max(len(self._near) - (len(text) - self._prompt_length), 0)

    def _near_guesses(self, place: Place) -> list[Guess]:
        last = self._encoder.bytes_of([min(place.sequence[-1], len(self._marks) - 1)])
        count = self._weigh(
            self._lexicon,
            self._near,
            self._answer,
            np.array(place.sequence[-at.RECENT_TOKENS :], np.int32),
            place.mask,
            last.endswith((b'"', b" ")),
            last[-1:].isdigit() and len(place.state.next_bytes()) <= _NUMBER_BYTES,
            self._marks,
            self._scratch,
            self._offers.view(np.int32),
        )
        (_, stopped, _), *offers = self._offers[:count].tolist()
        offers.sort(key=lambda offer: -offer[at.CHANCE])
        guesses = list(map(Guess._make, offers[:_MOST_GUESSES]))
        if stopped > 0.25:
            ends = self._grammar.closers(place).items()
            guesses += [Guess(token, share * stopped, _CLOSED) for token, share in ends]
        for token, chance, _ in guesses[:1]:
            if self._encoder.bytes_of([token]) == b"." and chance > _WORTH_CLOSING:
                ends = self._grammar.closers_after(place, b".").items()
                guesses[0] = guesses[0]._replace(chance=chance / 2 if ends else chance)
                guesses += [Guess(end, share * chance / 2, _CLOSED) for end, share in ends]
        return guesses

    def _far_guesses(self, place: Place) -> list[Guess]:
        for length, chance in _FAR_MATCHES.items() if self._far or self._corpus else ():
            ending = array("i", place.sequence[-length:]).tobytes()
            for text in (self._far, self._corpus):
                token = _follower(text, ending)
                if token is not None and place.allows(token):
                    return [Guess(token, chance, _FAR)]
        return []


def _follower(text: bytes, ending: bytes) -> int | None:
    """The token after the last `ending` in `text`; both hold packed ids."""
    size = array("i").itemsize
    start = text.rfind(ending, 0, len(text) - size)
    while start > 0 and start % size:
        start = text.rfind(ending, 0, start + len(ending) - 1)
    end = start + len(ending)
    return None if start < 0 else array("i", text[end : end + size])[0]
