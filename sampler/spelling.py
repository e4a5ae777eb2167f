"""Turns bytes into tokens: the fewest that will do, or those the tokenizer itself would use."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ..automata import Vocabulary

_CONTEXT_TOKENS = 8


class Speller:
    """Immutable, and shared by every call on one model."""

    def __init__(self, vocab: Vocabulary, encode: Callable[[str], Sequence[int]]) -> None:
        self.vocab = vocab
        self._encode = encode
        # Of ids with the same bytes the last wins: byte-fallback ids come first, and are rarer.
        self._ids = {data: token for token, data in enumerate(vocab.tokens) if data}
        self._sorted = sorted(self._ids)
        self._sorted_ids = np.array([self._ids[data] for data in self._sorted], dtype=np.intp)
        self._single_bytes = bytes(byte for byte in range(256) if bytes([byte]) in self._ids)
        self._longest_by_start: dict[bytes, int] = {}
        for data in sorted(self._ids, key=len):
            self._longest_by_start[data[:2]] = len(data)
        self.lengths = np.array([len(data or b"") for data in vocab.tokens], dtype=np.intp)
        self.longest = int(self.lengths.max(initial=1))
        self._count = lru_cache(maxsize=64)(self._count_fewest)  # Plans repeat from step to step.

    def bytes_of(self, tokens: Sequence[int]) -> bytes:
        return b"".join(self.vocab.tokens[token] or b"" for token in tokens)

    def prefixes(self, data: bytes, start: int = 0) -> Iterator[int]:
        """The tokens that `data[start:]` begins with."""
        longest = self._longest_by_start.get(data[start : start + 2], 1)
        for end in range(start + 1, min(start + longest, len(data)) + 1):
            if (token := self._ids.get(data[start:end])) is not None:
                yield token

    def extensions(self, data: bytes) -> NDArray[np.intp]:
        """The tokens that begin with `data` and are longer."""
        first = bisect_left(self._sorted, data + b"\x00")
        last = bisect_left(self._sorted, data + b"\xff" * self.longest)
        return self._sorted_ids[first:last]

    def fits(self, data: bytes, room: int) -> bool:
        """Whether some spelling of `data` takes at most `room` tokens."""
        if len(data) <= room and not data.translate(None, self._single_bytes):
            return True
        if len(data) > room * self.longest:
            return False
        return self._count(data) <= room

    def _count_fewest(self, data: bytes) -> float:
        tokens = self.fewest(data)
        return math.inf if tokens is None else len(tokens)

    def fewest(self, data: bytes) -> list[int] | None:
        """A spelling in the fewest tokens, or None if the vocabulary cannot write `data`."""
        texts = self.vocab.tokens
        unwritable = len(data) + 1
        count = [unwritable] * len(data) + [0]
        first = [0] * len(data)
        for start in reversed(range(len(data))):
            for token in self.prefixes(data, start):
                total = 1 + count[start + len(texts[token] or b"")]
                if total <= count[start]:
                    count[start], first[start] = total, token
        if count[0] >= unwritable:
            return None
        tokens, start = [], 0
        while start < len(data):
            tokens.append(first[start])
            start += len(texts[first[start]] or b"")
        return tokens

    def canonical(self, before: Sequence[int], data: bytes) -> list[int]:
        """The tokenizer's spelling of `data` after the tokens `before`.

        It is empty when the tokenizer would put no boundary there, or would alter the bytes.
        """
        context = b""
        for token in reversed(before[-_CONTEXT_TOKENS:]):
            if (text := self.vocab.tokens[token]) is None:
                break
            context = text + context
        encoded = self._encode((context + data).decode(errors="ignore"))
        start, missing = len(encoded), len(data)
        while start > 0 and missing > 0:
            start -= 1
            if encoded[start] >= len(self.vocab) or not self.vocab.tokens[encoded[start]]:
                return []
            missing -= int(self.lengths[encoded[start]])
        tokens = list(encoded[start:])
        return tokens if self.bytes_of(tokens) == data else []


def unfinished_bytes(data: bytes | bytearray) -> int:
    """How many bytes at the end of `data` start a UTF-8 character without finishing it."""
    for count, byte in enumerate(reversed(data[-3:]), start=1):
        if byte < 0x80:
            break
        if byte >= 0xC0:
            return count if count < 2 + (byte >= 0xE0) + (byte >= 0xF0) else 0
    return 0


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    shorter = min(len(first), len(second))
    if first[:shorter] == second[:shorter]:
        return shorter
    return next(index for index in range(shorter) if first[index] != second[index])
