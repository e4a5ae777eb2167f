"""The kernels that Python calls to read text and to look at parses."""

from __future__ import annotations

from ...jit import Words, inner
from . import layout as at
from .earley import add_prediction
from .heap import intern, key_end, need
from .stepping import PENDING_BITS, SHORT_KEY, may_end, scan, step_byte

STORE, SCAN = range(2)


def read(program: Words, heap: Words, data: Words, place: int, start: int, end: int) -> int:
    """The place after as much of `data[start:end]` as is viable. The heap says how much.

    It also settles whether the text may end there, in the state's value.
    """
    free = heap[at.SCRATCH] + SHORT_KEY
    while start < end:
        following = step_byte(program, heap, place, data[start], free)
        if not following:
            break
        place, start = following, start + 1
    heap[at.READ_UP_TO] = start
    if not place & PENDING_BITS:
        may_end(program, heap, place >> 32, free)
    return place


def ask(
    program: Words, heap: Words, question: int, subject: int, terminal: int, column: int
) -> int:
    """STORE interns the key of `subject` words that Python has put in the scratch space."""
    free = heap[at.SCRATCH] + SHORT_KEY
    if question == SCAN:
        return scan(program, heap, subject, terminal, column, free)
    return _store(program, heap, free, free + subject)


@inner
def _store(program: Words, heap: Words, key: int, end: int) -> int:
    record = intern(heap, key, end)
    if heap[record + at.KIND] == at.SET:
        add_prediction(program, heap, record, key)
    return record


@inner
def _links(heap: Words, record: int) -> tuple[int, int, int]:
    """The range of the words in a record's key that are addresses."""
    kind = heap[record + at.KIND]
    if kind == at.STATE:
        return record + at.THREADS + at.THREAD_PARSE, key_end(heap, record), at.ROW
    if kind == at.SET:
        return record + at.ITEMS + at.ITEM_ORIGIN, key_end(heap, record), at.ROW
    if kind == at.LAID_OUT:
        return record + at.PARSE_STACK, record + at.LEVELS + 1, 1
    return record + at.BELOW, record + at.BELOW + 1, 1


def copy(program: Words, heap: Words, source: Words, copies: Words, state: int) -> int:
    """Copy a state from another heap. `copies` is all zero, with a word for each KEY of those."""
    bottom = heap[at.SCRATCH] + SHORT_KEY
    heap[bottom], top = state, bottom + 1
    while top > bottom:
        record, waiting = heap[top - 1], top
        first, end, stride = _links(source, record)
        need(heap, top + source[record + at.KEY_LENGTH])
        for link in range(first, end, stride):
            if source[link] and not copies[source[link] // at.KEY]:
                heap[top], top = source[link], top + 1
        if top == waiting:
            shift = top - record - at.KEY
            for place in range(record + at.KEY, key_end(source, record)):
                heap[place + shift] = source[place]
            for link in range(first, end, stride):
                heap[link + shift] = copies[source[link] // at.KEY]
            copies[record // at.KEY] = _store(program, heap, top, key_end(source, record) + shift)
            top -= 1
    return int(copies[state // at.KEY])
