"""Kernel helpers for a matcher's heap: allocation, requests, and persistent sets of strings."""

from __future__ import annotations

from ..jit import Words, inner
from ..overflows import HeapFullError
from . import layout as at


@inner
def allocate(heap: Words, size: int) -> int:
    record = int(heap[at.TOP])
    if record + size > heap[at.DOUBTS]:
        raise HeapFullError
    heap[at.TOP] = record + size
    return record


@inner
def duplicate(heap: Words, record: int, size: int) -> int:
    copy = allocate(heap, size)
    source, target = heap[record : record + size], heap[copy : copy + size]
    for field in range(size):
        target[field] = source[field]
    return copy


@inner
def request(heap: Words, kind: int, first: int, second: int, third: int) -> bool:
    """Ask Python for something. Always False, so that a step can return it."""
    heap[at.REQUEST] = kind
    heap[at.REQUEST_ARGUMENTS] = first
    heap[at.REQUEST_ARGUMENTS + 1] = second
    heap[at.REQUEST_ARGUMENTS + 2] = third
    return False


@inner
def derived_shape(heap: Words, cursor: int, move: int) -> int:
    """The shape that Python derived for the current member, or 0 after asking for it."""
    start = heap[cursor + at.MEMBER_START]
    answers = heap[at.ANSWERS]
    for answer in range(answers, answers + heap[at.ANSWER_WORDS], 3):
        if heap[answer] == move and heap[answer + 1] == start:
            return int(heap[answer + 2])
    request(heap, at.DERIVE_SHAPE, move, start, heap[cursor + at.POSITION] - 1)
    return 0


@inner
def branch_bits(code: int) -> int:
    return code * 0x9E3779B1 >> 16


@inner
def may_be_known(heap: Words, table: Words, code: int) -> bool:
    """Whether an earlier item might hold a string with this hash."""
    if not heap[at.KNOWN_STRINGS]:
        return False
    bits = branch_bits(code)
    return bool(table[heap[at.KNOWN_STRINGS] + (bits >> 5) % at.KNOWN_WORDS] >> (bits & 31) & 1)


@inner
def new_marks(heap: Words, records: int) -> int:
    """Room to mark a number for each record of a list, or 0 where there is just one record."""
    size = 0
    while records:
        size += 2
        records = heap[records + at.LINK]
    if size <= 2:
        return 0
    marks = allocate(heap, size + 1)
    heap[marks] = size
    for place in range(marks + 1, marks + 1 + size):
        heap[place] = 0
    return marks


@inner
def mark_cell(heap: Words, marks: int, number: int) -> int:
    """The cell that holds a number other than 0, or else the empty one where it belongs."""
    place = (number * 0x9E3779B1 & 0xFFFF_FFFF) * heap[marks] >> 32
    while heap[marks + 1 + place] and heap[marks + 1 + place] != number:
        place = place + 1 if place + 1 < heap[marks] else 0
    return int(marks + 1 + place)


@inner
def mark(heap: Words, marks: int, number: int) -> bool:
    """Whether the number is new. Marks keep a union of thousands of cases linear."""
    if not marks:
        return True
    cell = mark_cell(heap, marks, number)
    is_new = not heap[cell]
    heap[cell] = number
    return is_new


@inner
def _same_chars(heap: Words, first: int, second: int) -> bool:
    while first and second and heap[first] == heap[second]:
        first, second = heap[first + 1], heap[second + 1]
    return first == second


@inner
def set_has(heap: Words, member: int, code: int, chars: int) -> bool:
    """Whether a set holds a string; or, with NOT_KEPT for `chars`, any string with its hash."""
    bits = branch_bits(code)
    while member:
        if heap[member + at.SET_HASH] == code and (
            chars == at.NOT_KEPT or _same_chars(heap, heap[member + at.SET_CHARS], chars)
        ):
            return True
        member = heap[member + at.SET_BRANCHES + (bits & 1)]
        bits >>= 1
    return False


@inner
def is_written(heap: Words, cursor: int) -> bool:
    """Whether the cursor's container already holds the string just read."""
    chars = heap[cursor + at.CHARS]
    written = heap[cursor + at.WRITTEN]
    return chars != at.NOT_KEPT and set_has(heap, written, heap[cursor + at.HASH], chars)


@inner
def remember_string(heap: Words, cursor: int) -> None:
    if heap[cursor + at.CHARS] == at.NOT_KEPT:
        return
    bits = branch_bits(heap[cursor + at.HASH])
    cell = cursor + at.WRITTEN
    while heap[cell]:
        copy = duplicate(heap, heap[cell], at.SET_SIZE)
        heap[cell] = copy
        cell = copy + at.SET_BRANCHES + (bits & 1)
        bits >>= 1
    member = allocate(heap, at.SET_SIZE)
    heap[cell] = member
    heap[member + at.SET_HASH] = heap[cursor + at.HASH]
    heap[member + at.SET_CHARS] = heap[cursor + at.CHARS]
    heap[member + at.SET_BRANCHES] = heap[member + at.SET_BRANCHES + 1] = 0
    heap[cursor + at.CHARS] = at.NOT_KEPT
