"""Finds a short text after which a given suffix finishes the parse. What it finds is valid.

This is limited discrepancy search. Following the plain completion is free, and any other lexeme
counts as one detour. If the suffix closes several things that nothing has opened, the search
opens the innermost first, and then looks for what to write before that.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...grammar import LimitError
from .kernels import layout as at
from .search import CompletionSearch

_TRIES_PER_STEP = 3  # of Limits.search_steps
_TRIES_BEFORE_DOUBT = 500
_TRIES_PER_PLAN = 20
_STEPS_PER_PLAN = 200
_LAST_RESORT_TRIES = 30_000  # to find something better than a comment
_PATIENCE = 1500  # tries to spend on a better piece before building on the best so far
_PATIENCE_WITHOUT_TAIL = 10


class _GapText(NamedTuple):
    text: bytes
    detour: bytes | None
    """Its part since the first detour, or None if nothing should be built on it."""
    place: int
    cost: int = 1
    swallows: bool = False
    """Whether it leaves a comment or the like open, which hides the start of the suffix."""


def bridge(
    search: CompletionSearch, first: int, suffix: bytes, may_fit: Callable[[], bool]
) -> bytes | None:
    """`may_fit` is a dearer test that can rule the suffix out. Easy cases never get to it."""
    heap, limits = search.heap, search.limits
    tries_left = _TRIES_PER_STEP * limits.search_steps
    last_resort, doubt_below = None, tries_left - _TRIES_BEFORE_DOUBT
    # Each attempt has a text that must end the bridge, and how much of the suffix that gains.
    attempts = deque([(b"", -1, _candidates(search, first))])
    while attempts:
        tail, gained, candidates = attempts.popleft()
        data = np.frombuffer(tail + suffix, np.uint8).astype(np.int32)
        best, patience = None, _PATIENCE * (1 if tail else _PATIENCE_WITHOUT_TAIL)
        for written, detour, place, cost, swallows in candidates:
            after, taken = heap.read(place, data, 0, len(data))
            if taken == len(data) and heap.is_complete(after):
                if not swallows:
                    return written + tail
                if last_resort is None:
                    last_resort, tries_left = written + tail, min(tries_left, _LAST_RESORT_TRIES)
            if detour is not None and gained < taken - len(tail) < len(suffix):
                best, gained = detour, taken - len(tail)
                patience = min(patience, _PATIENCE) if best else patience
            tries_left, patience = tries_left - cost, patience - cost
            if last_resort is None and tries_left < max(doubt_below, 0):
                if not may_fit():
                    return None
                doubt_below = 0
            if tries_left < 0 and last_resort is not None:
                return last_resort
            if tries_left < 0:
                raise limits.exceeded("search_steps", "the search for a text that fits the suffix")
            if patience < 0:
                attempts.append((tail, gained, candidates))
                break
        if best:
            attempts.appendleft((best + tail, gained, _candidates(search, first)))
    return last_resort


def _candidates(search: CompletionSearch, first: int) -> Iterator[_GapText]:
    heap, seen = search.heap, {first}
    level = [_GapText(b"", b"", first)]  # those with the same number of detours
    yield level[0]
    while level:
        stops = list(level)
        for text, detour, place, *_ in level:
            for piece, after in _quick_plan(search, place):
                text, detour = text + piece, detour and detour + piece
                if after not in seen:
                    seen.add(after)
                    stops.append(_GapText(text, detour, after, _TRIES_PER_PLAN))
                    yield stops[-1]
        level = []
        for text, detour, place, *_ in stops:
            for after, piece in _inside_lexemes(search, place):
                yield _GapText(text + piece, None, after, 1, _is_filler(search, after, piece))
            for *_, piece in search.moves(place):
                after, taken = heap.read_bytes(place, piece)
                if taken == len(piece) and after not in seen:
                    seen.add(after)
                    if _is_filler(search, after, piece):
                        yield _GapText(text + piece, None, after, swallows=True)
                    else:
                        level.append(_GapText(text + piece, (detour or b"") + piece, after))
                        yield level[-1]


def _quick_plan(search: CompletionSearch, place: int) -> list[tuple[bytes, int]]:
    try:
        return search.plan(place, _STEPS_PER_PLAN) or []
    except LimitError:
        return []  # the detours from here are still tried


def _is_filler(search: CompletionSearch, place: int, piece: bytes) -> bool:
    fillers = (at.IGNORED, search.heap.program.words[at.NEWLINE])
    threads = search.heap.rows(place >> 32, at.THREADS)
    return not piece.isspace() and all(terminal in fillers for _, terminal, _ in threads)


def _inside_lexemes(search: CompletionSearch, first: int) -> Iterator[tuple[int, bytes]]:
    """Places part of the way into a lexeme, since the suffix may begin inside one."""
    pieces = [example.encode() for example in search.heap.program.alphabet.examples]
    pieces += [
        text[:end] for *_, text in search.moves(first) for end in range(2, min(len(text), 32))
    ]
    for piece in dict.fromkeys(pieces):
        place, taken = search.heap.read_bytes(first, piece)
        if taken == len(piece):
            yield place, piece
