"""Kernel helpers for a matcher's heap: allocation, requests, and persistent sets of strings."""

from __future__ import annotations

from ..jit import Words, inner
from . import layout as at


class HeapFullError(Exception):
    """The heap must grow before the kernel is run again."""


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
