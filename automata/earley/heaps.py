"""The heaps that all matchers of one grammar share, as Python sees them.

Nothing in a heap is ever freed. When one is full, a new one takes over, and each matcher copies
across what its state still refers to. That changes no answer.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from weakref import ref

import numpy as np

from ..jit import Words, unchecked
from ..overflows import HeapFullError
from ..vocabulary import layout as vocab_at
from .compiling.program import CfgProgram
from .kernels import layout as at
from .kernels import queries
from .kernels.stepping import PENDING_BITS, SHORT_KEY

FIRST_WORDS = 2**16
USUAL_WORDS = 2**22
"""A heap grows up to this size, and beyond only if what is in use needs it."""

_CACHE_WORDS_PER_BUCKET = 128
_CACHE_WORDS_PER_NODE = 32


def new_words(size: int, words_per_bucket: int = 16) -> Words:
    words = np.zeros(size, np.int32)
    buckets = 1 << (size // words_per_bucket + 1).bit_length() - 1
    words[at.BUCKET_MASK], words[at.TOP] = buckets - 1, at.BUCKETS + buckets
    words[at.SCRATCH] = size - size // 4
    return words


def new_cache(index: Words, growth: int) -> Words:
    """An empty heap for the entries of one vocabulary."""
    trie = index[vocab_at.FULL_TRIE]
    root = int(index[trie + vocab_at.TRIE_NODES])
    nodes = root - int(index[trie + vocab_at.TRIE_LABELS])
    children = np.arange(index[root + vocab_at.FIRST_CHILD], index[root + vocab_at.CHILDREN_END])
    longest = int(index[root + children * vocab_at.NODE_SIZE + vocab_at.HEIGHT].max(initial=0))
    size = FIRST_WORDS + _CACHE_WORDS_PER_NODE * (nodes + longest + int(index[vocab_at.MASK_WORDS]))
    words = new_words(size * growth, _CACHE_WORDS_PER_BUCKET)
    words[at.NODE_WORDS], words[at.LONGEST_TOKEN] = nodes // 32 + 1, longest
    return words


class Heap:
    def __init__(self, program: CfgProgram, size: int) -> None:
        self.program = program
        self.words = new_words(size)
        self.view: Any = self.words.data
        self.handle = ref(self)
        self.copied = 0
        """How many words came from older heaps."""
        self.notes: dict[Any, Any] = {}
        """Whatever else refers to addresses in this heap, and so must go with it."""
        self._ask: Callable[..., int] = unchecked(queries.ask)
        self._read, self._copy = unchecked(queries.read), unchecked(queries.copy)

    def first_place(self) -> int:
        program = self.program
        if program.kernels:
            stack = self._store([at.STACK, next(iter(program.kernels)), 0, 0])
            parse = self._store([at.LAID_OUT, stack, 0, 0])
        else:
            items = [program.first_dot, at.ROOT, 0]
            if program.productions.next[0] in program.productions.nullable:
                items += [program.first_dot + at.DOT_SIZE, at.ROOT, 0]
            parse = self._store([at.SET, *items])
        return self._settled(
            self._store([at.STATE, 0, program.first_state, at.IGNORED, parse]) << 32
        )

    def read(self, place: int, data: Words, start: int, end: int) -> tuple[int, int]:
        """The place after as much of `data[start:end]` as is viable, and where that ends."""
        place = self._read(self.program.words, self.words, data, place, start, end)
        return place, self.view[at.READ_UP_TO]

    def read_bytes(self, place: int, text: bytes) -> tuple[int, int]:
        return self.read(place, np.frombuffer(text, np.uint8).astype(np.int32), 0, len(text))

    def is_complete(self, place: int) -> bool:
        return not place & PENDING_BITS and self.view[(place >> 32) + at.VALUE] > 1

    def scan(self, parse: int, terminal: int, column: int = at.NO_COLUMN) -> int:
        return self._ask(self.program.words, self.words, queries.SCAN, parse, terminal, column)

    def rows(self, record: int, first: int) -> Iterator[tuple[int, int, int]]:
        """The threads of a state, or the items of a set."""
        words = iter(
            self.view[record + first : record + at.KEY + self.view[record + at.KEY_LENGTH]]
        )
        return zip(words, words, words, strict=True)

    def lexemes(self, parse: int) -> list[int]:
        view, program = self.view, self.program.words
        if self.program.kernels:
            state = view[view[parse + at.PARSE_STACK] + at.STACK_STATE]
            own = program[state + (at.BRACKETED_LEXEMES if view[parse + at.DEPTH] else 0)]
        else:
            own, program = (
                view[parse + at.VALUE] + (program[at.SYMBOL_COUNT] + 31) // 32,
                self.words,
            )
        listed: list[int] = program[own + 1 : own + 1 + program[own]].tolist()
        return listed

    def copy_place(self, source: Heap, place: int) -> int:
        """The place here that equals one in another heap."""
        top, copies = self.view[at.TOP], np.zeros(source.view[at.TOP] // at.KEY + 1, np.int32)
        state = self._copy(self.program.words, self.words, source.words, copies, place >> 32)
        self.copied += self.view[at.TOP] - top
        return self._settled(state << 32 | place & PENDING_BITS)

    def _settled(self, place: int) -> int:
        return self.read(place, self.words, 0, 0)[0]

    def _store(self, key: Sequence[int]) -> int:
        start = self.view[at.SCRATCH] + SHORT_KEY
        if start + len(key) > len(self.words):
            self.view[at.IS_FULL] = 1
            raise HeapFullError
        self.words[start : start + len(key)] = key
        return self._ask(self.program.words, self.words, queries.STORE, len(key), 0, 0)
