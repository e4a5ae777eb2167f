"""Counts what the model wrote after each short context, across calls (after ADED and STAND).

Counts are kept unmasked and filtered when read, since they outlive any one grammar.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...sampler.speculation.drafter import Drafter, Guess, Place
from .setting import Setting

_LONGEST = 4
_MOST_CONTEXTS = 100_000
_MOST_FOLLOWERS = 8
_DOUBT = (0, 5, 2.5, 1.5, 1)
"""By the context's length: counts that are held back for shorter contexts and unseen tokens."""

_Counts = dict[tuple[int, ...], dict[int, int]]


class Ngrams(Drafter):
    def __init__(self, setting: Setting) -> None:
        self._counts: _Counts = setting.memory.setdefault("ngram", {})
        self._counted = len(setting.prompt)

    def propose(self, place: Place) -> Sequence[Guess]:
        found: dict[int, Guess] = {}
        share = 1.0
        for length in range(min(_LONGEST, len(place.sequence)), 0, -1):
            followers = self._counts.get(tuple(place.sequence[-length:]))
            if not followers:
                continue
            allowed = {token: count for token, count in followers.items() if place.allows(token)}
            share /= sum(allowed.values()) + _DOUBT[length]
            for token, count in allowed.items():
                guess = found.get(token, Guess(token, 0, length))
                found[token] = guess._replace(chance=guess.chance + share * count)
            share *= _DOUBT[length]
        return list(found.values())

    def accept(self, sequence: list[int]) -> None:
        if len(self._counts) > _MOST_CONTEXTS:
            self._counts.clear()
        for end in range(min(self._counted, len(sequence) - 1), len(sequence)):
            for length in range(1, min(_LONGEST, end) + 1):
                self._count(tuple(sequence[end - length : end]), sequence[end])
        self._counted = len(sequence)

    def _count(self, context: tuple[int, ...], token: int) -> None:
        followers = dict(self._counts.get(context, {}))  # Another thread may be reading it.
        if token not in followers and len(followers) >= _MOST_FOLLOWERS:
            del followers[min(followers, key=followers.__getitem__)]
        followers[token] = followers.get(token, 0) + 1
        self._counts[context] = followers
