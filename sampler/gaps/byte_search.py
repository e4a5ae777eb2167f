"""Finds a completion under any matcher, by best-first search over bytes.

It runs three times: greedily, towards texts after which more of the suffix can be read; then by
length; then over every byte and state, so that running dry proves that there is no completion.
"""

from __future__ import annotations

import heapq
import string
from collections.abc import Hashable
from contextlib import suppress

from ...automata import Matcher
from ...automata.text.matcher import TextMatcher
from .probing import OutOfSteps, Probe

_PUNCTUATION = frozenset((string.punctuation + " \n").encode())
_NARROW = 64
_MOST_STARTS = 2000
_FITS = (0, 0)


def search_bytes(matcher: Matcher, suffix: bytes, steps: int) -> bytes | None:
    for greedy in (True, False):
        with suppress(OutOfSteps):
            if found := _search(Probe(matcher, steps / 3), suffix, greedy, exact=False):
                return found
    return _search(Probe(matcher, steps / 3), suffix, greedy=False, exact=True)


def _search(probe: Probe, suffix: bytes, greedy: bool, exact: bool) -> bytes | None:
    matcher = probe.matcher
    queue = [(_distance(probe, suffix), 0, b"")]
    seen: set[Hashable] = set()
    while queue:
        best, since_best, text = heapq.heappop(queue)
        with probe.after(text):
            for move in _moves(matcher, exact):
                with probe.after(move):
                    if (distance := _distance(probe, suffix)) == _FITS:
                        return text + move
                    key = _identity(matcher, text + move) if exact else _looks(matcher, distance)
                if key not in seen:
                    seen.add(key)
                    nearer = greedy and distance < best
                    rank = (distance, 0) if nearer else (best, since_best + len(move))
                    heapq.heappush(queue, (*rank, text + move))
    return None


def _moves(matcher: Matcher, exact: bool) -> list[bytes]:
    """The starts of the shortest way to finish, and single bytes."""
    allowed = matcher.next_bytes()
    if not exact and len(allowed) > _NARROW:
        kinds = {(chr(byte).isdigit(), chr(byte).islower()): byte for byte in allowed[::-1]}
        allowed = bytes(sorted({*kinds.values(), *_PUNCTUATION.intersection(allowed)}))
    ending = b"" if exact else matcher.completion()
    starts = [ending[:end] for end in range(len(ending), 0, -1 - len(ending) // _MOST_STARTS)]
    singles = sorted(allowed, key=lambda byte: not chr(byte).isalnum())
    starts.reverse()
    return list(dict.fromkeys([*starts[:1], *(bytes([byte]) for byte in singles), *starts]))


def _distance(probe: Probe, suffix: bytes) -> tuple[int, int]:
    """The bytes of the suffix that cannot be read from here, and those then missing."""
    with probe.after(suffix) as left:
        return left, len(probe.matcher.completion())


def _looks(matcher: Matcher, distance: tuple[int, int]) -> Hashable:
    return distance, matcher.completion(), matcher.next_bytes()


def _identity(matcher: Matcher, text: bytes) -> Hashable:
    return matcher._states[-1] if isinstance(matcher, TextMatcher) else text
