"""What the copy drafter knows of each token, made once for a vocabulary."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from ...automata import Vocabulary
from ...automata.jit import Words
from . import copy_kernel as at

_LEXICONS: WeakKeyDictionary[Vocabulary, Words] = WeakKeyDictionary()


def lexicon_of(vocab: Vocabulary) -> Words:
    if (known := _LEXICONS.get(vocab)) is not None:
        return known
    texts = [text or b"" for text in vocab.tokens]
    ids = {text: token for token, text in enumerate(texts) if text}
    words = [text.lstrip(b" _").lower() for text in texts]
    are_words = [word[:1].isalnum() or word[:1] >= b"\x80" for word in words]
    first: dict[bytes, int] = {}
    facts = np.empty((len(texts), at.FACTS), np.int32)
    facts[:, at.KEY] = [
        first.setdefault(word, token) if are_words[token] else token
        for token, word in enumerate(words)
    ]
    facts[:, at.BARE] = [
        ids.get(text.removeprefix(b" "), token) for token, text in enumerate(texts)
    ]
    facts[:, at.IS_WORD] = are_words
    facts[:, at.STARTS_BLANK] = [not text[:1].strip() for text in texts]
    facts[:, at.IS_STOP] = [text in (b".", b",", b";") for text in texts]
    return _LEXICONS.setdefault(vocab, facts.ravel())
