"""The choices that a search has made since its checkpoint, and where it is best to choose again.

Every fork knows what its untried tokens are worth. In sampling that is their probability, so going
back draws whole texts without replacement. In greedy decoding it is how little the best of them
loses against the model's first choice.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .awrs import drawing_order

Favourites = tuple[NDArray[np.int32], NDArray[np.float32]]
"""Tokens, best first, and their scores."""


@dataclass(eq=False, slots=True)
class Fork:
    """A place at which the model chose. Scores are logs."""

    parent: Fork | None
    lead: list[int]
    """The token chosen at the parent and those that it forced; for the root, all before it."""
    length: int
    size: int
    """Of the text, in bytes."""
    score: float
    children: list[Fork] = field(default_factory=list)
    tried: dict[int, float] = field(default_factory=dict)
    base: float | None = None
    """What the first choice here is measured against."""
    spare: float = -math.inf
    favourites: Favourites | None = None
    """Those not yet tried as repairs. Only forks on the path keep them."""

    def lineage(self) -> list[Fork]:
        forks, fork = [self], self
        while fork.parent is not None:
            forks.append(fork := fork.parent)
        return forks[::-1]

    def route_from(self, other: Fork) -> tuple[Fork, list[Fork]]:
        """The last fork that both descend from, and those from below it down to this one."""
        shared, below = self, []
        while shared is not other:
            if other.parent is not None and other.length > shared.length:
                other = other.parent
            else:
                assert shared.parent is not None, "a trail has one root"
                below.append(shared)
                shared = shared.parent
        return shared, below[::-1]


class Trail:
    def __init__(self, rng: np.random.Generator | None) -> None:
        self._rng = rng
        self.path: list[Fork] = []
        self._lengths: dict[int, int] = {}
        """The fewest tokens in which each text was reached, by its hash."""

    def clear(self) -> None:
        self.path, self._lengths = [], {}

    def arrive(self, tokens: list[int], text: bytes) -> Fork:
        """The fork after `tokens`, which go on from the last one of the path."""
        last = self.path[-1] if self.path else None
        if last is not None and last.length == len(tokens):
            return last
        if last is None:
            fork = Fork(None, tokens, len(tokens), len(text), 0.0)
        else:
            lead = tokens[last.length :]
            fork = Fork(last, lead, len(tokens), len(text), last.score + last.tried[lead[0]])
            last.children.append(fork)
        self.path.append(fork)
        self.note(text, len(tokens))
        return fork

    def note(self, text: bytes, length: int) -> None:
        self._lengths[hash(text)] = min(length, self._lengths.get(hash(text), length))

    def has_seen(self, text: bytes, length: int) -> bool:
        """Whether this would only spell a text again, and in no fewer tokens."""
        return self._lengths.get(hash(text), math.inf) <= length

    def move_to(self, fork: Fork) -> None:
        path = fork.lineage()
        for left in set(self.path).difference(path):
            left.favourites = None
        self.path = path

    def reopen(self, fork: Fork) -> None:
        """Forgets what was tried from `fork`, since the rules have changed."""
        fork.tried, fork.children, fork.base, self._lengths = {}, [], None, {}

    def best(self, root: Fork, end: float = math.inf) -> Fork | None:
        """Where to choose again: at or below `root`, and within `end` bytes of text."""
        forks = [fork for fork in _below(root, end) if fork.spare > -math.inf]
        worth = np.array([fork.score + fork.spare for fork in forks])
        return forks[next(drawing_order(worth, self._rng))] if forks else None


def _below(root: Fork, end: float) -> Iterator[Fork]:
    pending = [root]
    while pending:
        yield (fork := pending.pop())
        pending += [child for child in fork.children if child.size <= end]
