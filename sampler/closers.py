"""The tokens with which a model ends a value, whether or not the grammar allows them there."""

from __future__ import annotations

import re
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ..automata import Vocabulary

Kind = Literal["string", "bare", "text", "marked"]
"""A "marked" value stands in a tool call that is not JSON."""

_PATTERNS: dict[Kind, re.Pattern[bytes]] = {
    "string": re.compile(rb'"(?:\Z|[\s,}\]])'),
    "bare": re.compile(rb" *[,}\]\r\n]"),
    # An answer is often followed by prose, as in "B) Paris" and "42 is the answer".
    "text": re.compile(rb'[\s.,;:!?)\]/*"]'),
    "marked": re.compile(rb"[<,)}\]\n]"),
}
_KNOWN: WeakKeyDictionary[Vocabulary, dict[Kind, NDArray[np.intp]]] = WeakKeyDictionary()


def closers(vocab: Vocabulary, kind: Kind) -> NDArray[np.intp]:
    known = _KNOWN.setdefault(vocab, {})
    if kind not in known:
        matches = _PATTERNS[kind].match
        found = [token for token, data in enumerate(vocab.tokens) if data and matches(data)]
        found += vocab.special_tokens.values() if kind == "marked" else ()
        known[kind] = np.array(
            [*found, *(() if kind in ("string", "marked") else vocab.eos_ids)], np.intp
        )
    return known[kind]
