"""Reads a text with faults under any matcher, by patching each one as locally as it can.

This is Burke and Fisher's scheme: try small edits at and before the place where reading stopped,
and take the first after which it goes on for long. It is a heuristic, and takes linear time. The
patches serve the grammar alone: they reach neither the model nor the file.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ...automata import Matcher
from ...grammar import LimitError
from .probing import after

_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|[\w\x80-\xff]+|\S')
_CODE_LINE = re.compile(rb"^([ \t]*)\S(?:.*\S)?", re.MULTILINE)
_UNINDENTED = re.compile(rb"\n(?=\S)")
_CLOSERS = re.compile(rb"""(?:[\s)\]}>:;]|\*/|(["'`])(?:\1\1)?(?!\1))*""")
_QUOTE = re.compile(rb"""["'`]""")
_SEPARATORS, _OPENERS = b",:;=.", b"([{"

_WINDOW = 8192
_BEHIND = 1500
_AHEAD = 600
"""A patch after which this much can be read is right."""
_PROGRESS = 48
"""One that reads this much, or a whole line, may only have met the next fault."""
_LINES_BACK, _TOKENS_BACK, _TOKENS_AHEAD = 10, 5, 12
_LONGEST_FILLER = 64
_CAREFUL_FAULTS = 12
"""After so many, only those next to the cursor get more than a comma, or something dropped."""
_MOST_FAULTS_AFTER = 24


class Patch(NamedTuple):
    """`assumed` is read in place of the bytes from `start` to `end`."""

    start: int
    end: int
    assumed: bytes = b""


def patched(data: bytes, patches: Iterable[Patch]) -> bytes:
    pieces, position = [], 0
    for start, end, assumed in patches:
        pieces += [data[position:start], assumed]
        position = end
    return b"".join([*pieces, data[position:]])


def prefix_patches(matcher: Matcher, prefix: bytes) -> list[Patch]:
    """Moves `matcher` over the patched prefix."""
    return list(_patches(matcher, prefix, ends=False))


def own_document(matcher: Matcher, prefix: bytes, patches: Sequence[Patch]) -> int | None:
    """Where the text at the cursor begins, if `patches` cut into its last line although it is
    valid by itself, as the second query of a file is. `matcher` stands at the start."""
    last_line = prefix.rstrip().rfind(b"\n") + 1
    if not any(prefix[max(start, last_line) : end].strip() for start, end, _ in patches):
        return None
    for line in _UNINDENTED.finditer(prefix, max(len(prefix) - _WINDOW, 0)):
        text = prefix[line.end() :]
        with after(matcher, text) as left:
            if left:
                continue
            twice = text + ending(matcher) + b"\n" + text
        # Where one text may follow another, as in Python, a file is one document.
        return None if _first_fault(matcher, twice, 0) is None else line.end()
    return None


def suffix_patches(matcher: Matcher, suffix: bytes) -> list[Patch]:
    """The last may supply an ending that is missing, or drop a rest that is too broken."""
    matcher, patches = matcher.fork(), list[Patch]()
    for patch in _patches(matcher, suffix, ends=True):
        if len(patches) == _MOST_FAULTS_AFTER:
            return [*patches, Patch(patch.start, len(suffix), ending(matcher))]
        patches.append(patch)
    if not matcher.is_complete:
        patches.append(Patch(len(suffix), len(suffix), ending(matcher)))
    return patches


def ending(matcher: Matcher) -> bytes:
    with suppress(LimitError):
        return matcher.completion()
    return b""


def fillers(matcher: Matcher) -> list[bytes]:
    """The starts of the shortest way to finish, from the empty one on."""
    text = ending(matcher).decode(errors="ignore")[:_LONGEST_FILLER]
    return [text[:end].encode() for end in range(len(text) + 1)]


def closers(matcher: Matcher) -> list[bytes]:
    """The fillers that only close what is open: no name, keyword or value."""
    found = _CLOSERS.match(ending(matcher))
    text = found[0] if found else b""
    return [text[:end] for end in range(len(text) + 1) if not text[end - 1 : end].isspace()]


def _patches(matcher: Matcher, data: bytes, ends: bool) -> Iterator[Patch]:
    """While a patch is yielded, `matcher` stands at its start."""
    position = count = 0
    while (fault := _first_fault(matcher, data, position)) is not None:
        first = _character_start(data, max(position, fault - _BEHIND))
        matcher.advance_bytes(data[position:first])
        is_careful = count < _CAREFUL_FAULTS or (not ends and len(data) - fault < _BEHIND)
        patch = _Fault(matcher, data, first, fault, ends).patch(is_careful)
        matcher.advance_bytes(data[first : patch.start])
        yield patch
        matcher.advance_bytes(patch.assumed)
        position, count = patch.end, count + 1
    matcher.advance_bytes(data[position:])


def _first_fault(matcher: Matcher, data: bytes, position: int) -> int | None:
    steps = 0
    try:
        for start in range(position, len(data), _WINDOW):
            window = data[start : start + _WINDOW]
            taken = matcher.advance_bytes(window)
            steps += taken > 0
            if taken < len(window):
                return _character_start(data, start + taken)
        return None
    finally:
        matcher.rollback(steps)


def _character_start(data: bytes, offset: int) -> int:
    while offset < len(data) and data[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset


class _Fault:
    """`matcher` stands at `first`, before which nothing is patched. Reading stops at `at`."""

    def __init__(self, matcher: Matcher, data: bytes, first: int, at: int, ends: bool) -> None:
        self._matcher = matcher
        self._data, self._first, self._at, self._ends = data, first, at, ends
        last = _character_start(data, min(at + _AHEAD, len(data)))
        self._line_start = max(data.rfind(b"\n", first, at) + 1, first)
        line = data[at:last].partition(b"\n")[0].removesuffix(b"\r")
        self._line_end = at + len(line)
        tokens = [each.span() for each in _TOKEN.finditer(data, self._line_start, self._line_end)]
        self._token = next(((a, b) for a, b in tokens if a <= at < b), (at, at))
        self._earlier = [span for span in reversed(tokens) if span[1] <= at][:_TOKENS_BACK]
        self._later = [span for span in tokens if span[1] > at][:_TOKENS_AHEAD]
        self._opening = tokens[0] if tokens else self._token
        self._lines = list(_CODE_LINE.finditer(data, first, self._line_start))[::-1][:_LINES_BACK]

    def patch(self, is_careful: bool) -> Patch:
        quick = [Patch(self._token[0], self._token[0], b","), Patch(*self._token)]
        best, furthest = Patch(self._token[0], len(self._data)), self._at + 1
        for patch in filter(self._keeps_the_cursor, self._edits() if is_careful else quick):
            goal = max(patch.end, self._at) + _AHEAD
            if (reached := self._reach(patch, goal)) == goal:
                return patch
            if reached > max(furthest, patch.end + 1):
                best, furthest = patch, reached
        if best.end < furthest and furthest >= self._enough(max(best.end, self._at)):
            return best
        for patch in filter(self._keeps_the_cursor, self._drops(is_careful)):
            if self._reach(patch, goal := self._enough(patch.end)) >= min(goal, len(self._data)):
                return patch
        return best

    def _keeps_the_cursor(self, patch: Patch) -> bool:
        return self._ends or patch.end < len(self._data) or self._data[-1:].isspace()

    def _enough(self, offset: int) -> int:
        """The end of the next line of code, or less if that is far."""
        line = _CODE_LINE.search(self._data, offset, offset + _AHEAD)
        end = min(line.end() + 1, line.end(1) + _PROGRESS) if line else offset + _PROGRESS
        return min(end if b"\n" in self._data[offset:end] else offset + _PROGRESS, len(self._data))

    def _reach(self, patch: Patch, goal: int) -> int:
        """How far the text can be read, up to `goal`. To end properly is to reach any goal."""
        data = self._data
        text = data[self._first : patch.start] + patch.assumed + data[patch.end : goal]
        with after(self._matcher, text) as left:
            if left or goal < len(data):
                return min(goal, len(data)) - left
            return goal if not self._ends or self._matcher.is_complete else len(data)

    def _edits(self) -> Iterator[Patch]:
        """The likeliest first."""
        at, (start, end), lines = self._at, self._token, self._lines
        # What follows refutes a patch that closes too much sooner than one that closes too little.
        order = -1 if self._data[at : at + _AHEAD].strip() else 1
        for place in dict.fromkeys([start, at]):
            yield from self._written(place, place, only_closers=True)[::order]
        for line in lines:  # To end a string early would turn the code after it into a string.
            patches = self._written(line.end(), line.end(), only_closers=True)
            yield from (each for each in patches[::-1] if not _QUOTE.search(each.assumed))
        yield Patch(start, start, b",")
        yield from (Patch(*span) for span in [(start, end), (at, end)] if span[0] < span[1])
        yield Patch(at, at + len(self._data[at : at + 4].decode(errors="ignore")[:1].encode()))
        if start == self._opening[0]:
            for blanks in dict.fromkeys(line[1] for line in lines):
                yield Patch(self._line_start, start, blanks)
        for place, _ in [self._token, *self._earlier]:
            yield from (Patch(place, place, bytes([each])) for each in _SEPARATORS)
            yield from self._written(place, place, only_closers=True)
        yield from (Patch(*span) for span in self._earlier)
        for span in dict.fromkeys([(start, start), (start, end), *self._earlier[:1]]):
            yield from self._written(*span)
        for line in lines[:1]:
            yield from self._written(line.end(), line.end())
            yield from (Patch(line.end(), line.end(), bytes([each])) for each in _SEPARATORS)
            yield Patch(_character_start(self._data, line.end() - 1), line.end())
        for place, _ in [self._token, *self._earlier]:  # Late, as a wrong one is slow to show.
            yield from (Patch(place, place, bytes([each])) for each in _OPENERS)
        for place, _ in [self._token, *self._earlier[:2]]:
            yield from self._written(place, self._line_end)
        yield from self._other_openings()

    def _written(
        self, start: int, end: int, lead: bytes = b"", only_closers: bool = False
    ) -> list[Patch]:
        with after(self._matcher, self._data[self._first : start] + lead) as left:
            texts = [] if left else (closers if only_closers else fillers)(self._matcher)
        if not lead and self._data[max(start - 1, 0) : start].isalnum():  # `else` is no `elsea`.
            texts = [text for text in texts if not text[:1].isalnum()]
        return [Patch(start, end, lead + text) for text in texts if text or lead or start < end]

    def _other_openings(self) -> Iterator[Patch]:
        """The line with another keyword, and then any line that opens what this one did."""
        start, end = self._opening
        with after(self._matcher, self._data[self._first : start]):
            texts: Sequence[bytes] = getattr(self._matcher, "_openings", tuple)()
        words = [text + b" " for text in texts if len(text) > 1 and text.isalpha()]
        for word in sorted(words, key=len):
            yield Patch(start, end, word)
            yield from self._written(start, self._line_end, word)

    def _drops(self, is_careful: bool) -> Iterator[Patch]:
        """Runs of tokens, and then of lines, the shortest first."""
        data, near = self._data, list[Patch]()
        if is_careful:
            starts = [start for start, _ in [self._token, *self._earlier]]
            near = [Patch(start, end) for start in starts for _, end in self._later]
        following = _CODE_LINE.finditer(data, self._line_end + 1)
        for line in islice(following, _LINES_BACK if is_careful else 0):
            near.append(Patch(self._line_start, line.start()))
            near += [Patch(earlier.start(), line.start()) for earlier in self._lines[:3]]
        near += [Patch(line.start(), self._line_start) for line in self._lines[:is_careful]]
        yield from sorted(near, key=lambda patch: patch.end - patch.start)
        yield from (Patch(self._line_start, line.start()) for line in following)
        last_line = data[max(data.rfind(b"\n") + 1, self._line_start) :]
        for kept in (last_line, last_line.lstrip()):  # It may be in a block that was dropped.
            if len(data) - len(kept) > self._line_start:
                yield Patch(self._line_start, len(data) - len(kept))
