"""Writes forced text without the model, in the tokenizer's own spelling.

This is jump-forward as llguidance describes it. The last tokens are left to the model when a
legal token could start among them and run past the forced text, so what is written is a prefix
of the spelling that the model saw in training.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .encoding import TokenEncoder, unfinished_bytes
from .protocols import State

_UNSETTLED_TOKENS = 4


def forced_tokens(state: State, encoder: TokenEncoder, before: Sequence[int]) -> list[int]:
    """Tokens that may follow `before` unasked. `state` is left as it was."""
    forced = state.forced_bytes()
    whole = forced[: len(forced) - unfinished_bytes(forced)]
    if not whole:
        return []
    tokens = encoder.canonical(before, whole, state)
    settled = max(len(tokens) - _UNSETTLED_TOKENS, 0)
    start = len(encoder.bytes_of(tokens[:settled]))
    for token in tokens[settled:]:
        end = start + int(encoder.lengths[token])
        if any(_overruns(state, encoder, whole, offset) for offset in range(start, end)):
            break
        settled, start = settled + 1, start + len(encoder.bytes_of([token]))
    return tokens[:settled]


def _overruns(state: State, encoder: TokenEncoder, forced: bytes, offset: int) -> bool:
    """Whether a legal token starts at `offset` and ends after the forced text."""
    longer = encoder.extensions(forced[offset:])
    if len(longer) == 0:
        return False
    mask = np.empty(encoder.vocab.mask_words, dtype=np.int32)
    moved = state.advance_bytes(forced[:offset]) > 0
    state.fill_mask(mask)
    state.rollback(int(moved))
    return bool((mask[longer >> 5] >> (longer & 31) & 1).any())
