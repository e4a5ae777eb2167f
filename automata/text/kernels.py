"""Steps and masks for a regular language. A place is `state << 32 | pending`."""

from __future__ import annotations

from ..dfa import layout as at
from ..dfa.decoding import BITS, decode
from ..dfa.mask_kernels import find_slot, reading_of
from ..dfa.stepping import distance_after, target_of
from ..jit import Words, inner
from ..vocabulary import layout as vocab_at
from ..vocabulary.bits import allow_eos, clear_words, copy_words

PENDING_BITS = 2**32 - 1

# What `read` reports.
READ_UP_TO, UNBUILT_STATE, REPORT_SIZE = range(3)


@inner
def _step(table: Words, state: int, pending: int, byte: int) -> int:
    code = decode(pending, byte, at.RAW)
    row = table[state + at.ROW]
    if code < 0:
        return 0
    if code <= BITS:
        return target_of(table, row, code) << 32
    return 0 if distance_after(table, row, code, at.RAW) == at.NO_BOUND else state << 32 | code


def read(table: Words, data: Words, report: Words, place: int, start: int, end: int) -> int:
    """The place after as much of `data[start:end]` as is viable and has its rows built."""
    report[UNBUILT_STATE] = 0
    while start < end:
        state = place >> 32
        if not table[state + at.ROW]:
            report[UNBUILT_STATE] = state
            break
        following = _step(table, state, place & PENDING_BITS, data[start])
        if not following:
            break
        place = following
        start += 1
    report[READ_UP_TO] = start
    return place


def fill(table: Words, vocab: Words, cache: Words, row: Words, place: int) -> bool:
    """Write the mask, if the cache has it."""
    state, pending = place >> 32, place & PENDING_BITS
    slot = find_slot(cache, state, reading_of(pending, at.RAW), at.NO_BOUND)
    mask = cache[slot + at.SLOT_ENTRY] + at.ENTRY_MASK
    if mask == at.ENTRY_MASK:
        return False
    words = vocab[vocab_at.MASK_WORDS]
    copy_words(row, cache[mask : mask + words])
    clear_words(row[words:])
    if not pending and not table[state + at.DISTANCE]:
        allow_eos(row, vocab)
    return True
