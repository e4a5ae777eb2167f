"""Kernel helpers that write tokens into a mask row."""

from __future__ import annotations

from ..jit import Words, inner
from . import layout as at


@inner
def allow(row: Words, token: int) -> None:
    row[token >> 5] |= 1 << (token & 31)


@inner
def forbid(row: Words, token: int) -> None:
    row[token >> 5] &= ~(1 << (token & 31))


@inner
def is_allowed(row: Words, token: int) -> bool:
    return bool(row[token >> 5] >> (token & 31) & 1)


@inner
def allow_listed(row: Words, vocab: Words, start: int, end: int) -> None:
    """Allow the ids stored in the index from `start` up to `end`."""
    for place in range(start, end):
        allow(row, vocab[place])


@inner
def allow_eos(row: Words, vocab: Words) -> None:
    ids = vocab[at.EOS_IDS]
    allow_listed(row, vocab, ids + 1, ids + 1 + vocab[ids])


@inner
def copy_words(target: Words, source: Words) -> None:
    for word in range(len(source)):
        target[word] = source[word]


@inner
def clear_words(target: Words) -> None:
    for word in range(len(target)):
        target[word] = 0
