"""The kernels that Python calls to read text and to look at parses."""

from __future__ import annotations

from ...jit import Words
from . import layout as at
from .earley import add_prediction
from .heap import intern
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
    record = intern(heap, free, free + subject)
    if heap[record + at.KIND] == at.SET:
        add_prediction(program, heap, record, free)
    return record
