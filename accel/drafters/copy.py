"""Copies spans of the prompt, the output and a corpus (after CopySpec and retrieval decoding).

Every position of the recent text is weighed as the source of the next token, so a copy can start
at a value whose key was only paraphrased. Where the grammar stops a copy, the value is closed.
The corpus, and text that lies far back, are searched for the longest exact match instead.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...sampler.speculation.drafter import Drafter, Guess, Place
from .grammar import Continuations
from .setting import Setting
from .sources import LONGEST_RUN, Source, lexicon_of

_NEAR = 4096
_FARTHEST = 400
"""Beyond this, one distance is as good as another."""
_MOST_GUESSES = 4
_LEAST_CHANCE, _WORTH_CLOSING = 0.02, 0.2
_FAR_MATCHES = {12: 0.85, 6: 0.7, 3: 0.4, 2: 0.2}
"""The chance of a copy, by the length of the match."""
_STARTED, _CONTINUED, _CLOSED, _FAR = range(4)

# Log odds that a position is copied next, against no copy; fitted by logistic regression.
_BY_RUN = np.array([-10.0, -2.9, *(-2.7 + 1.6 * np.log(np.arange(2, LONGEST_RUN + 1) / 2))])
_BY_EVIDENCE = np.array([[1.2, 0.8, 0.6, -2.4, -1.2, 0.6], [0.8, 1.1, 0.1, -2.0, 0.2, 1.3]])
"""To start a copy, and to go on with one: by the pull of words and of pairs, by distance, for
lying in the answer, for having been copied before, and for being a word."""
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

    def propose(self, place: Place) -> Sequence[Guess]:
        if place.depth == 0 and place.sequence != self._text:
            self._read(place.sequence)
        return [*self._near_guesses(place), *self._far_guesses(place)]

    def _read(self, text: list[int]) -> None:
        self._text = list(text)
        self._far = array("i", text[:-_NEAR]).tobytes()
        source = self._source = Source(text[-_NEAR:], self._lexicon)
        tokens, lexicon = source.tokens, self._lexicon
        answer = max(len(tokens) - (len(text) - self._prompt_length), 0)
        places = np.arange(len(tokens))
        pairs = lexicon.keys[tokens] * len(lexicon.keys) + np.roll(lexicon.keys[tokens], -1)
        in_answer = places >= answer
        distance = np.log(np.minimum(len(tokens) - places, _FARTHEST)) - 4
        copied = np.isin(pairs, pairs[answer:]) & ~in_answer
        self._standing = np.stack([distance, in_answer, copied, lexicon.is_word[tokens]])
        self._ends_clause = lexicon.is_stop[tokens] & np.roll(lexicon.starts_blank[tokens], -1)

    def _offers(
        self, place: Place, runs: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The token that each position would give, and whether it can be copied here."""
        tokens, state = self._source.tokens, place.state
        last = self._encoder.bytes_of([min(place.sequence[-1], len(self._lexicon.keys) - 1)])
        if last.endswith((b'"', b" ")):  # A value starts without the space that prose gave it.
            tokens = np.where(runs == 0, self._lexicon.bare[tokens], tokens)
        allowed = place.mask[tokens >> 5] >> (tokens & 31) & 1 == 1
        if last[-1:].isdigit() and len(state.next_bytes()) <= _NUMBER_BYTES:
            allowed &= ~self._ends_clause
        return tokens, allowed

    def _evidence(self, place: Place) -> NDArray[np.float64]:
        pulls = np.log(self._source.pulls(place.sequence) + 0.05) + 1.5
        return np.concatenate([pulls, self._standing])

    def _near_guesses(self, place: Place) -> list[Guess]:
        runs = self._source.runs(place.sequence)
        tokens, allowed = self._offers(place, runs)
        to_start, to_go_on = _BY_EVIDENCE @ self._evidence(place)
        weights = np.exp(_BY_RUN[runs] + np.where(runs > 1, to_go_on, to_start))
        stopped = weights[~allowed & (runs > 0)].sum()
        total = 1 + stopped + weights[allowed].sum()
        guesses = _likeliest(tokens[allowed], weights[allowed] / total, runs[allowed])
        if stopped > 0.25 * total:
            ends = self._grammar.closers(place).items()
            guesses += [Guess(token, share * stopped / total, _CLOSED) for token, share in ends]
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


def _likeliest(
    tokens: NDArray[np.intp], chances: NDArray[np.float64], runs: NDArray[np.intp]
) -> list[Guess]:
    kept = np.flatnonzero(chances > _LEAST_CHANCE / 20)
    found: dict[int, Guess] = {}
    for token, chance, run in zip(
        *(part[kept].tolist() for part in (tokens, chances, runs)), strict=True
    ):
        _, before, kind = found.get(token, (token, 0, _STARTED))
        found[token] = Guess(token, before + chance, _CONTINUED if run > 1 else kind)
    best = sorted(found.values(), key=lambda guess: -guess.chance)[:_MOST_GUESSES]
    return [guess for guess in best if guess.chance >= _LEAST_CHANCE]


def _follower(text: bytes, ending: bytes) -> int | None:
    """The token after the last `ending` in `text`; both hold packed ids."""
    size = array("i").itemsize
    start = text.rfind(ending, 0, len(text) - size)
    while start > 0 and start % size:
        start = text.rfind(ending, 0, start + len(ending) - 1)
    end = start + len(ending)
    return None if start < 0 else array("i", text[end : end + size])[0]
