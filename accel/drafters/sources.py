"""Text to copy from, and the evidence that the next token stands at each of its positions.

Words are compared without case or leading space, so the key `startDate` finds "the start date".
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...automata import Vocabulary

LONGEST_RUN = 12
_RECENT_TOKENS = 24
_REACH = np.array([[0.6], [0.92]], np.float32)
"""How a word's pull fades with each token that follows it: a short reach, and a long one."""
_MEMORY = np.array([[0.6], [0.85]], np.float32)
"""How a word of the text fades with each later word, for either reach."""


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


class Source:
    def __init__(self, tokens: Sequence[int], lexicon: Lexicon) -> None:
        self.tokens = np.minimum(tokens, len(lexicon.keys) - 1)
        self._lexicon = lexicon
        self._keys = lexicon.keys[self.tokens]
        self._places = np.arange(len(tokens))
        self._pulls: dict[int, NDArray[np.float32]] = {}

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

    def pulls(self, text: Sequence[int]) -> NDArray[np.float32]:
        """For each reach and position, how closely it follows the last words of `text`."""
        total = np.zeros((len(_REACH), len(self.tokens)), np.float32)
        keys = self._keys_of(text[-_RECENT_TOKENS:])
        for key in keys[self._lexicon.is_word[keys]].tolist():
            total *= _MEMORY
            total += self._pull(key)
        return total

    def _pull(self, key: int) -> NDArray[np.float32]:
        if key not in self._pulls:
            found = self._keys == key
            last = np.maximum.accumulate(np.where(found, self._places, -len(found) - 99))
            distance = np.minimum(self._places - np.roll(last, 1) - 1, 99)
            distance[0] = 99
            rarity = max(int(found.sum()), 1) ** -0.5
            self._pulls[key] = (rarity * _REACH**distance).astype(np.float32)
        return self._pulls[key]

    def _keys_of(self, tokens: Sequence[int]) -> NDArray[np.intp]:
        keys: NDArray[np.intp] = self._lexicon.keys.take(tokens, mode="clip")
        return keys
