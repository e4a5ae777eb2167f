"""Finds a short text after which a given suffix finishes the parse. What it finds is valid.

This is limited discrepancy search. Following the plain completion is free, and any other lexeme
counts as one detour. If the suffix closes several things that nothing has opened, the search
opens the innermost first, and then looks for what to write before that.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

import numpy as np

from .search import Search

_TRIES_PER_STEP = 3  # of Limits.search_steps
_TRIES_PER_PLAN = 20
_PATIENCE = 1500  # tries to spend on a better piece before building on the best so far


def bridge(search: Search, first: int, suffix: bytes) -> bytes | None:
    heap, limits = search.heap, search.limits
    tries_left = _TRIES_PER_STEP * limits.search_steps
    # Each attempt has a text that must end the bridge, and how much of the suffix that gains.
    attempts = deque([(b"", -1, _candidates(search, first))])
    while attempts:
        tail, gained, candidates = attempts.popleft()
        data = np.frombuffer(tail + suffix, np.uint8).astype(np.int32)
        best, patience = None, _PATIENCE
        for written, detour, place, cost in candidates:
            after, taken = heap.read(place, data, 0, len(data))
            if taken == len(data) and heap.is_complete(after):
                return written + tail
            if taken - len(tail) > gained and taken < len(data):
                best, gained = detour, taken - len(tail)
            tries_left, patience = tries_left - cost, patience - cost
            if tries_left < 0:
                raise limits.exceeded("search_steps", "the search for a text that fits the suffix")
            if patience < 0:
                attempts.append((tail, gained, candidates))
                break
        if best:
            attempts.appendleft((best + tail, gained, _candidates(search, first)))
    return None


def _candidates(search: Search, first: int) -> Iterator[tuple[bytes, bytes, int, int]]:
    """Texts, each with its part since the first detour, the place after it, and its cost."""
    heap, seen = search.heap, {first}
    queue: deque[tuple[bytes, int | None, int]] = deque([(b"", None, first)])
    yield b"", b"", first, 1
    while queue:
        text, detour, place = queue.popleft()
        stops = [(text, place)]
        for piece, place in search.plan(place) or ():
            text += piece
            if place not in seen:
                seen.add(place)
                stops.append((text, place))
                yield text, b"" if detour is None else text[detour:], place, _TRIES_PER_PLAN
        for text, source in stops:
            start = len(text) if detour is None else detour
            moves = [piece for _, piece in search.moves(source)]
            for piece in moves:
                place, taken = heap.read_bytes(source, piece)
                if taken == len(piece) and place not in seen:
                    seen.add(place)
                    queue.append((text + piece, start, place))
                    yield text + piece, (text + piece)[start:], place, 1
            # The suffix may begin inside a lexeme.
            for place, piece in _inside_lexemes(search, source):
                yield text + piece, b"", place, 1


def _inside_lexemes(search: Search, first: int) -> Iterator[tuple[int, bytes]]:
    """Places a character into a lexeme, or part of the way along its shortest text."""
    pieces = [example.encode() for example in search.heap.program.alphabet.examples]
    pieces += [
        text[:end] for _, text in search.moves(first) for end in range(2, min(len(text), 32))
    ]
    for piece in dict.fromkeys(pieces):
        place, taken = search.heap.read_bytes(first, piece)
        if taken == len(piece):
            yield place, piece
