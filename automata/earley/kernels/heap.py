"""Interns records in one array. Running out of room raises, and retires the heap."""

from __future__ import annotations

from ...jit import Words, inner
from ...overflows import HeapFullError
from . import layout as at


@inner
def need(heap: Words, end: int) -> None:
    """Check that the scratch space reaches `end`."""
    if end > len(heap):
        heap[at.IS_FULL] = 1
        raise HeapFullError


@inner
def allocate(heap: Words, size: int) -> int:
    """Words that are all zero."""
    address = heap[at.TOP]
    need(heap, address + size + len(heap) - heap[at.SCRATCH])
    heap[at.TOP] = address + size
    return int(address)


@inner
def intern(heap: Words, start: int, end: int) -> int:
    """The record whose key is `heap[start:end]`."""
    length = end - start
    code = 0
    for place in range(start, end):
        code = (code + heap[place]) * 0x2545F4914F6CDD1D
        code ^= code >> 29
    bucket = at.BUCKETS + (code & heap[at.BUCKET_MASK])
    record = int(heap[bucket])
    while record:
        if heap[record + at.KEY_LENGTH] == length:
            same = 0
            while same < length and heap[record + at.KEY + same] == heap[start + same]:
                same += 1
            if same == length:
                return record
        record = int(heap[record + at.SAME_BUCKET])
    record = allocate(heap, at.KEY + length)
    heap[record + at.SAME_BUCKET], heap[record + at.KEY_LENGTH] = heap[bucket], length
    for offset in range(length):
        heap[record + at.KEY + offset] = heap[start + offset]
    heap[bucket] = record
    return record


@inner
def record_of(heap: Words, kind: int, first: int, second: int, third: int) -> int:
    """The record with a short key. It is spelled in the first words of the scratch space."""
    key = heap[at.SCRATCH]
    heap[key], heap[key + 1], heap[key + 2], heap[key + 3] = kind, first, second, third
    return intern(heap, key, key + 4)


@inner
def key_end(heap: Words, record: int) -> int:
    return int(record + at.KEY + heap[record + at.KEY_LENGTH])


@inner
def put_row(heap: Words, end: int, first: int, second: int, third: int) -> int:
    """Write a row at `end` of the scratch space, and return the new end."""
    need(heap, end + at.ROW)
    heap[end], heap[end + 1], heap[end + 2] = first, second, third
    return end + at.ROW


@inner
def sort_rows(heap: Words, start: int, end: int) -> int:
    """Shell-sort rows and drop the repeated ones. Returns the new end."""
    gap = 1
    while gap * 9 * at.ROW < end - start:
        gap = 3 * gap + 1
    while gap:
        stride = gap * at.ROW
        for row in range(start + stride, end, at.ROW):
            first, second, third = heap[row], heap[row + 1], heap[row + 2]
            hole = row
            while hole - stride >= start:
                other = hole - stride
                order = heap[other] - first or heap[other + 1] - second or heap[other + 2] - third
                if order <= 0:
                    break
                put_row(heap, hole, heap[other], heap[other + 1], heap[other + 2])
                hole = other
            put_row(heap, hole, first, second, third)
        gap //= 3
    kept = min(start + at.ROW, end)
    for row in range(kept, end, at.ROW):
        first, second, third = heap[row], heap[row + 1], heap[row + 2]
        if first != heap[kept - 3] or second != heap[kept - 2] or third != heap[kept - 1]:
            kept = put_row(heap, kept, first, second, third)
    return kept
