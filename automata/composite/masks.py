"""Masks of a composed language. Exact.

A token is allowed if it stays inside a thread's part, if it begins what follows a complete
part, or if it straddles: its head completes the part and its tail begins what follows. One mask
of the part over the possible heads leaves a few to try, and the tails' verdicts are remembered.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..jit import Words
from ..matcher import Matcher, byte_vocabulary, finishes
from ..vocabulary.vocabulary import Vocabulary
from .places import PartPlace, Places, Rest
from .reading import CompositeState, PartReader, before, state_key
from .splits import flags_of, splits_of

MEMO_BYTES = 8 * 2**20

_BYTES_PER_ENTRY = 300
_FEW_HEADS = 3
_MANY_TAILS = 512


class Memo:
    """What has been worked out for one language and vocabulary. Emptying it changes no answer."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, Any] = {}
        self._size = 0

    def keep(self, key: Hashable, value: Any, size: int = 0) -> None:
        self._size += size + _BYTES_PER_ENTRY
        if self._size > MEMO_BYTES:
            self.entries.clear()
            self._size = size
        self.entries[key] = value


class Masks:
    """Fills rows for one vocabulary. End-of-text ids are left to the caller."""

    __slots__ = ("_is_nested", "_memo", "_places", "_vocab")

    def __init__(self, places: Places, vocab: Vocabulary, memo: Memo, nested: bool = False) -> None:
        self._places = places
        self._vocab = vocab
        self._memo = memo
        self._is_nested = nested

    def fill(self, row: Words, reader: PartReader, state: CompositeState) -> None:
        """`row` has exactly the vocabulary's width."""
        target = row
        for thread in state.threads:
            self._fill_thread(target, thread[0], reader.matcher_of(thread))
            if target is not row:
                row |= target
            elif len(state.threads) > 1:
                target = np.empty_like(row)
        if not state.threads:
            row[:] = 0
        for rest in state.rests:
            row |= self._opening(rest)

    def _fill_thread(self, row: Words, place: PartPlace, matcher: Matcher) -> None:
        state = state_key(matcher)
        known = self._memo.entries.get((place, state)) if state else None
        if known is not None:
            row[:] = known
            return
        matcher._fill(row, self._vocab)
        self._add_straddlers(row, place, matcher)
        if state:
            self._memo.keep((place, state), row.copy(), row.nbytes)

    def _opening(self, rest: Rest) -> Words:
        row: Words | None = self._memo.entries.get(rest)
        if row is None:
            row = np.zeros(self._vocab.mask_words, np.int32)
            scratch = np.empty_like(row)
            for place in self._places.opening(rest).places:
                self._fill_thread(scratch, place, Matcher(place.part, byte_vocabulary()))
                row |= scratch
            self._memo.keep(rest, row, row.nbytes)
        return row

    def _add_straddlers(self, row: Words, place: PartPlace, matcher: Matcher) -> None:
        first_bytes = self._places.opening(place.rest).first_bytes
        if not first_bytes or self._vocab is byte_vocabulary():
            return
        heads = splits_of(self._vocab).heads(place.part.ending, first_bytes)
        if heads is None:
            return
        viable = np.empty(heads.vocab.mask_words, np.int32)
        matcher._fill(viable, heads.vocab)
        possible = heads.possible(viable)
        (numbers,) = possible.nonzero()
        if len(numbers) > _FEW_HEADS:
            (numbers,) = (possible & heads.unsettled(row)).nonzero()
        for number in numbers.tolist():
            head = heads.texts[number]
            # Where the tails are known to fail, the part need not be asked.
            known = self._memo.entries.get((place.rest, head))
            if (known is None or len(known[0])) and finishes(matcher, head):
                words, bits = known or self._beyond(place.rest, head)
                row[words] |= bits

    def _beyond(self, rest: Rest, head: bytes) -> tuple[Any, Words]:
        """The tokens made of `head` and a start of `rest`, as the words of a mask that are set."""
        splits = splits_of(self._vocab)
        numbers, ids = splits.tails(head, self._places.opening(rest).first_bytes)
        if len(ids) < _MANY_TAILS or self._is_nested:
            tails = [(self._vocab.tokens[each] or b"")[len(head) :] for each in ids.tolist()]
            fits = np.array([self._begins(rest, tail) for tail in tails], bool)
        else:
            nested = Masks(self._places, splits.tail_vocabulary(head), Memo(), nested=True)
            fits = flags_of(nested._opening(rest))[numbers]
        flags = np.zeros(32 * self._vocab.mask_words, bool)
        flags[ids[fits]] = True
        row = np.packbits(flags, bitorder="little").view("<i4")
        (words,) = row.nonzero()
        self._memo.keep((rest, head), (words, row[words]), 3 * row[words].nbytes)
        return words, row[words]

    def _begins(self, rest: Rest, tail: bytes) -> bool:
        verdict: bool | None = self._memo.entries.get((tail, rest))
        if verdict is None:
            reader = PartReader(self._places, byte_vocabulary())
            verdict = isinstance(reader.read(before(rest), tail), CompositeState)
            self._memo.keep((tail, rest), verdict)
        return verdict
