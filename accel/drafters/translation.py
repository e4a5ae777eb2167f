"""Carries tokens between the target's vocabulary and a smaller model's, by their bytes.

A poor translation only makes poor drafts: the verifier needs no more than the distribution drawn
from.
"""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from ...sampler.prompts import opening_id
from ...sampler.scenes import plain_ids
from ..models.model import Model

NONE = -1


class Translation:
    def __init__(self, target: Model, small: Model) -> None:
        self._tokenizers = target.tokenizer, small.tokenizer
        self._texts = target.vocabulary.tokens
        self._encoder = small.encoder
        self._same = list(self._texts) == list(small.vocabulary.tokens)
        self._spellings: dict[int, list[int]] = {}
        self.to_target = np.arange(len(small.vocabulary))
        """For each small id, the longest target token that it starts with, or `NONE`."""
        if not self._same:
            prefixes = target.encoder.prefixes
            self.to_target[:] = [
                [NONE, *prefixes(text or b"")][-1] for text in small.vocabulary.tokens
            ]
            self.to_target[list(small.vocabulary.eos_ids)] = target.vocabulary.eos_ids[0]

    def prompt(self, tokens: Sequence[int]) -> list[int]:
        tokens = plain_ids(tokens)
        if self._same:
            return tokens
        target, small = self._tokenizers
        return small.encode(target.decode(tokens), verbose=False) or [opening_id(small)]

    def answer(self, tokens: Sequence[int]) -> list[int]:
        """Token by token, so that more text never respells what the cache holds."""
        if self._same:
            return list(tokens)
        for token in set(tokens) - self._spellings.keys():
            self._spellings[token] = self._encoder.fewest(self._texts[token] or b"") or []
        return [piece for token in tokens for piece in self._spellings[token]]


def translation_between(target: Model, small: Model) -> Translation:
    """It is kept by the small model, since a call with a seed may start its memory afresh."""
    known = small.memory.setdefault("translations", WeakKeyDictionary())
    if target not in known:
        known[target] = Translation(target, small)
    translation: Translation = known[target]
    return translation
