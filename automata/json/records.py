"""Reads strings and lists back out of a matcher's heap."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from ..jit import in_python
from ..vocabulary.index import hash_text
from . import layout as at
from .heap import branch_bits

_branch_bits = in_python(branch_bits)


def linked(heap: Sequence[int], record: int) -> Iterator[int]:
    while record:
        yield record
        record = heap[record + at.LINK]


def text_of(heap: Sequence[int], chars: int) -> str:
    codes = []
    while chars > 0:
        codes.append(heap[chars])
        chars = heap[chars + 1]
    return "".join(map(chr, reversed(codes)))


class WrittenStrings(Collection[str]):
    """The strings that a cursor's container remembers, and perhaps one more."""

    def __init__(self, heap: Sequence[int], cursor: int, latest: str | None = None) -> None:
        self._heap = heap
        self._root = heap[cursor + at.WRITTEN]
        self._latest = latest

    def __contains__(self, text: object) -> bool:
        if not isinstance(text, str) or text == self._latest:
            return isinstance(text, str)
        heap, member, code = self._heap, self._root, hash_text(text)
        bits = _branch_bits(code)
        while member:
            same_hash = heap[member + at.SET_HASH] == code
            if same_hash and text_of(heap, heap[member + at.SET_CHARS]) == text:
                return True
            member = heap[member + at.SET_BRANCHES + (bits & 1)]
            bits >>= 1
        return False

    def __iter__(self) -> Iterator[str]:
        if self._latest is not None:
            yield self._latest
        heap, members = self._heap, [self._root]
        while members:
            if member := members.pop():
                yield text_of(heap, heap[member + at.SET_CHARS])
                members += heap[member + at.SET_BRANCHES : member + at.SET_SIZE]

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return bool(self._root) or self._latest is not None
