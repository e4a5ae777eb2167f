"""Builds a bridge to the rest of a JSON document. It is a guide, and finding none proves nothing.

The suffix's unmatched brackets say which containers must be open. They are entered from the
outside in. In each, the member that holds the cursor is chosen first, with a short value standing
in for what is deeper; the members that are then still missing are written in front of it.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

from .probing import Probe

_STRING = rb'"(?:[^"\\]|\\.)*+"'
_LEXEME = re.compile(_STRING + rb"?|[][{},:]")
_WHOLE_STRINGS = re.compile(rb'(?:[^"\\]|' + _STRING + rb")*+")
_OPENERS = {b"]": b"[", b"}": b"{"}
_NARROW = 64
_KEY_STARTS, _VALUE_STARTS = 400, 24
_SPARE_MEMBERS = 3


def json_bridge(probe: Probe, prefix: bytes, suffix: bytes) -> bytes | None:
    for opening in (b"", b'"', b'"\\'):  # The suffix may start inside a string or an escape.
        if _WHOLE_STRINGS.fullmatch(opening + suffix):
            closers = [at - len(opening) for at in _outer_marks(opening + suffix, b"]}")]
            found = next(_Builder(probe, prefix, suffix, closers).bridges(), None)
            if found is not None:
                return found
    return None


class _Builder:
    """Levels count from the innermost container that the suffix closes, which is 0."""

    def __init__(self, probe: Probe, prefix: bytes, suffix: bytes, closers: list[int]) -> None:
        self._probe = probe
        self._prefix_end = _from_last_mark(prefix)
        self._suffix = suffix
        self._closers = closers

    def bridges(self) -> Iterator[bytes]:
        depth = len(self._closers)
        ending, closers = self._ending(b"", b"]}")
        for closed, end in enumerate([-1, *closers[:-1]]):
            if closers and (level := depth - len(closers) + closed) >= 0:
                yield from self._inside(ending[: end + 1], level)
        if depth and not self._prefix_end.strip():
            yield from self._inside(self._opener(depth - 1), depth - 1)

    def _inside(self, text: bytes, level: int) -> Iterator[bytes]:
        """`text` ends in the level's container: in its current member, or before a new one."""
        spare = _SPARE_MEMBERS
        while spare:
            if level == 0 and self._probe.accepts(text + self._suffix):
                yield text
            for key in self._keys(text, level):
                yield from self._open(text, key, level) if level else self._join(text, key)
            ending, marks = self._ending(text, b",]}")
            if not marks:
                return
            spare -= ending[marks[0]] != ord(",")
            member = ending[: marks[0]]
            if not member and self._since_mark(text).strip() == b"[":
                member = next(filter(None, self._spellings(text, b",]", _VALUE_STARTS)), b"")
            text += member + b","

    def _open(self, text: bytes, key: bytes, level: int) -> Iterator[bytes]:
        member = key + self._space(text + key) + self._opener(level - 1)
        ending, closers = self._ending(text + member, b"]}")
        if closers:
            rest = self._closers[level - 1] + 1
            start = self._with_missing(text, member, ending[: closers[0] + 1], rest, level)
            if start is not None:
                yield from self._inside(start, level - 1)

    def _join(self, text: bytes, key: bytes) -> Iterator[bytes]:
        """Tries every place in the member at which the suffix could take over."""
        tried = set()
        for value in self._spellings(text + key, b",]}", _VALUE_STARTS):
            whole = key + value
            for member in (whole[:end] for end in range(len(whole) + 1)):
                if member not in tried:
                    tried.add(member)
                    if (start := self._with_missing(text, member, b"", 0, 0)) is not None:
                        yield start

    def _with_missing(
        self, text: bytes, member: bytes, stand_in: bytes, rest: int, level: int
    ) -> bytes | None:
        """`text` and `member`, with between them whatever else the container needs."""
        inside = stand_in + self._suffix[rest : self._closers[level]]
        ending = self._probe.completion(text + member + inside)
        if ending is None or not (closers := _outer_marks(ending, b"]}")):
            return None
        if missing := ending[: closers[0]].lstrip(b", "):
            text += self._space(text) + missing + b","
            member = self._space(text) + member.lstrip()
        fits = self._probe.accepts(text + member + stand_in + self._suffix[rest:])
        return text + member if fits else None

    def _keys(self, text: bytes, level: int) -> Iterator[bytes]:
        """Ways to get to the member's value."""
        if self._opener(level) != b"{" or self._since_mark(text)[:1] not in b"{,":
            yield b""
            return
        # Where any key may stand, only the shortest ending tells which ones are required.
        ending, marks = self._ending(text, b",:}")
        begun = self._since_mark(text)[1:].strip()
        for before, mark in pairwise(marks):
            if ending[mark] == ord("}"):
                break
            key = ending[before + 1 : mark + 1].lstrip()
            if ending[mark] == ord(":") and key.startswith(begun):
                yield self._space(text) + key.removeprefix(begun)
        yield from (key + b":" for key in self._spellings(text, b":", _KEY_STARTS))

    def _spellings(self, text: bytes, marks: bytes, most: int) -> Iterator[bytes]:
        """Ways to go on up to one of `marks`: each start that is tried, finished in short."""
        starts, seen = deque([b""]), set()
        while starts and (most := most - 1):
            start = starts.popleft()
            ending, places = self._ending(text + start, marks)
            if places and (spelling := start + ending[: places[0]]) not in seen:
                seen.add(spelling)
                yield spelling
            forced = b""
            while len(following := self._next_bytes(text + start + forced)) == 1:
                forced += following
            if forced:
                starts.append(start + forced)
            elif len(following) <= _NARROW:
                starts += [start + bytes([byte]) for byte in following]

    def _next_bytes(self, text: bytes) -> bytes:
        """Those that make a difference, within the current key or scalar."""
        allowed = self._probe.next_bytes(text)
        if not _WHOLE_STRINGS.fullmatch(self._since_mark(text)):
            return allowed.replace(b"\\", b"")
        return allowed if allowed == b" " else allowed.translate(None, b" \t\r\n[]{},:")

    def _ending(self, text: bytes, marks: bytes) -> tuple[bytes, list[int]]:
        """The shortest way to finish after `text`, and where it has these marks unnested."""
        ending, token = self._probe.completion(text) or b"", self._since_mark(text)
        token = token[token[:1] in b"[]{},:" :]
        return ending, [at - len(token) for at in _outer_marks(token + ending, marks)]

    def _since_mark(self, text: bytes) -> bytes:
        return _from_last_mark(self._prefix_end + text)

    def _space(self, text: bytes) -> bytes:
        return b" " if self._probe.next_bytes(text) == b" " else b""

    def _opener(self, level: int) -> bytes:
        at = self._closers[level]
        return _OPENERS[self._suffix[at : at + 1]]


def _from_last_mark(data: bytes) -> bytes:
    marks = (found.start() for found in _LEXEME.finditer(data) if found[0][:1] != b'"')
    return data[max(marks, default=0) :]


def _outer_marks(data: bytes, wanted: bytes) -> list[int]:
    """Where these marks stand outside strings, and outside the brackets that `data` opens."""
    depth, places = 0, []
    for found in _LEXEME.finditer(data):
        mark = found[0][0]
        if depth == 0 and mark in wanted:
            places.append(found.start())
        depth = max(depth + (mark in b"[{") - (mark in b"]}"), 0)
    return places
