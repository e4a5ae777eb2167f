"""Masks of DFA states for one vocabulary, capped in bytes. Emptying it changes no answer."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from ...grammar import Limits
from ..jit import Words, compiled
from ..regular.derivatives import with_long_repeats_open
from ..regular.reach import distance_after_any_text
from ..regular.terms import Term
from ..vocabulary import layout as vocab_at
from ..vocabulary.index import index_of, longest_token
from ..vocabulary.vocabulary import Vocabulary
from . import layout as at
from . import mask_kernels
from .table import Table

CACHE_BYTES = 32 * 2**20

_FIRST_ENTRY = at.SLOT_COUNT * at.SLOT_SIZE
_MOST_KEYS = at.SLOT_COUNT * 3 // 4

_caches: WeakKeyDictionary[Vocabulary, MaskCache] = WeakKeyDictionary()


def mask_cache(vocab: Vocabulary, table: Table) -> MaskCache:
    """Call this, and the cache's methods, under BUILD_LOCK."""
    cache = _caches.get(vocab)
    if cache is None or cache.table is not table:
        cache = _caches[vocab] = MaskCache(index_of(vocab), table)
    return cache


class MaskCache:
    def __init__(self, index: Words, table: Table) -> None:
        self.table = table
        self._index = index
        self._build = compiled(mask_kernels.build_entry)
        self._publish = compiled(mask_kernels.publish_entry)
        self._mask_end = at.ENTRY_MASK + int(index[vocab_at.MASK_WORDS])
        self._largest_entry = self._mask_end + int(index[vocab_at.CLOSER_COUNT])
        self._longest_token = longest_token(index, vocab_at.FULL_TRIE)
        self._longest_digits = longest_token(index, vocab_at.DIGIT_TRIE)
        visits = (self._longest_token + 2) * mask_kernels.VISIT_SIZE
        self._stack = np.zeros(mask_kernels.FIRST_VISIT + visits, np.int32)
        self._clear(0)

    def _clear(self, entries_needed: int) -> None:
        # A new array, since kernels on other threads may be reading the old one.
        room = min(CACHE_BYTES // 4, _MOST_KEYS * self._largest_entry)
        room = max(room, (entries_needed + 2) * self._largest_entry)
        self.words: Words = np.zeros(_FIRST_ENTRY + room, np.int32)
        self._size = _FIRST_ENTRY
        self._keys = 0

    def add(self, state: int, reading: int, room: int, limits: Limits, rounds: int = 0) -> None:
        """Work out an entry. `rounds` counts those that the same mask has asked for so far."""
        if self._publish(self.words, state, reading, room, 0):
            return
        if self._keys + 2 > _MOST_KEYS or self._size + self._largest_entry > len(self.words):
            if rounds >= _MOST_KEYS:
                raise limits.exceeded("alternatives", "the number of patterns for one string")
            self._clear(2 * rounds)
        twin, term = state, self.table.states[state]
        if isinstance(term, Term):
            twin = self.table.state(with_long_repeats_open(term, self._longest_token), limits)
        elif term.takes_any_digits(self._longest_digits):
            twin = at.ANY_TEXT_STATE
        entry = self._publish(self.words, twin, reading, room, 0)
        if not entry:
            entry = self._new_entry(twin, reading, room, limits)
        self._keys += 1 + (twin != state)
        self._publish(self.words, twin, reading, room, entry)
        self._publish(self.words, state, reading, room, entry)

    def _new_entry(self, state: int, reading: int, room: int, limits: Limits) -> int:
        table, start, stack = self.table, self._size, self._stack
        entry = self.words[start : start + self._largest_entry]
        entry[:] = 0  # An error or an interrupt may have left another half built.
        pending, spelling = divmod(reading, 4)
        stack[mask_kernels.TOP] = stack[mask_kernels.NEXT_CLOSER] = 0
        term = table.states[state]
        if room == at.NO_BOUND and isinstance(term, Term):
            self._start_from_any_text(entry, distance_after_any_text(term, limits), reading)
        while unbuilt := self._build(
            table.words, self._index, entry, stack, state, pending, spelling, room
        ):
            table.build_row(unbuilt, limits)
        self._size += self._mask_end + int(entry[at.ENTRY_CLOSERS])
        return start

    def _start_from_any_text(self, entry: Words, slack: int, reading: int) -> None:
        """Spare a walk where no text can spoil the match, so that only the closers differ."""
        free = self._publish(self.words, at.ANY_TEXT_STATE, reading, at.NO_BOUND, 0)
        if free and slack + self._longest_token < at.NO_BOUND:
            entry[at.ENTRY_MASK : self._mask_end] = self.words[
                free + at.ENTRY_MASK : free + self._mask_end
            ]
            entry[at.SLACK], entry[at.PEAK] = slack, slack + self._longest_token
            self._stack[mask_kernels.TOP] = mask_kernels.WALKED
