"""Text to copy from, and the evidence that the next token stands at each of its positions.

Words are compared without case or leading space, so the key `startDate` finds "the start date".
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ...automata import Vocabulary

LONGEST_RUN = 12
_RECENT_TOKENS = 24
_MOST_PLACES = 16
_FADING = 0.9 ** np.arange(32)
"""A word's pull on the tokens that follow it."""
_MEMORY = 0.85
"""How a word of the text fades with each later word."""


class Lexicon:
    """Facts about each token, made once for a vocabulary."""

    def __init__(self, vocab: Vocabulary) -> None:
        texts = [text or b"" for text in vocab.tokens]
        ids = {text: token for token, text in enumerate(texts) if text}
        words = [text.lstrip(b" _").lower() for text in texts]
        self.is_word = np.array([word[:1].isalnum() or word[:1] >= b"\x80" for word in words])
        first: dict[bytes, int] = {}
        self.keys = np.array(
            [
                first.setdefault(word, token) if is_word else token
                for token, (word, is_word) in enumerate(zip(words, self.is_word, strict=True))
            ]
        )
        self.bare = np.array(
            [ids.get(text.removeprefix(b" "), token) for token, text in enumerate(texts)]
        )
        """The token without its leading space."""
        self.starts_blank = np.array([not text[:1].strip() for text in texts])
        self.is_stop = np.array([text in (b".", b",", b";") for text in texts])


_LEXICONS: WeakKeyDictionary[Vocabulary, Lexicon] = WeakKeyDictionary()


def lexicon_of(vocab: Vocabulary) -> Lexicon:
    return _LEXICONS.get(vocab) or _LEXICONS.setdefault(vocab, Lexicon(vocab))


class Source:
    def __init__(self, tokens: Sequence[int], lexicon: Lexicon) -> None:
        self.tokens = np.minimum(tokens, len(lexicon.keys) - 1)
        self._lexicon = lexicon
        self._keys = lexicon.keys[self.tokens]
        self._places = np.arange(len(tokens))
        self._pulls: dict[tuple[int | None, int], NDArray[np.float64]] = {}

    def runs(self, text: Sequence[int]) -> NDArray[np.intp]:
        """For each position, how many tokens before it are those that `text` ends with."""
        runs = np.zeros(len(self.tokens), np.intp)
        alive = self._places
        for back, key in enumerate(self._keys_of(text[-LONGEST_RUN:])[::-1], start=1):
            alive = alive[(self._keys[np.maximum(alive - back, 0)] == key) & (alive >= back)]
            if not len(alive):
                break
            runs[alive] = back
        return runs

    def pulls(self, text: Sequence[int]) -> NDArray[np.float64]:
        """How closely each position follows the last words of `text`, and its last pairs."""
        total = np.zeros((2, len(self.tokens)))
        keys = self._keys_of(text[-_RECENT_TOKENS:]).tolist()
        for before, key in pairwise(keys):
            if self._lexicon.is_word[key]:
                total *= _MEMORY
                total[0] += self._pull(None, key)
                total[1] += self._pull(before, key)
        return total

    def _pull(self, before: int | None, key: int) -> NDArray[np.float64]:
        """Fades from each place of a word, and is weaker for a word that has many."""
        if (before, key) not in self._pulls:
            found = self._keys == key
            if before is not None:
                found[1:] &= self._keys[:-1] == before
            pull = self._pulls[before, key] = np.zeros(len(found) + len(_FADING))
            places = np.flatnonzero(found).tolist()
            for place in places[-_MOST_PLACES:]:
                pull[place + 1 : place + 1 + len(_FADING)] = _FADING / len(places) ** 0.5
        return self._pulls[before, key][: len(self.tokens)]

    def _keys_of(self, tokens: Sequence[int]) -> NDArray[np.intp]:
        keys: NDArray[np.intp] = self._lexicon.keys.take(tokens, mode="clip")
        return keys
