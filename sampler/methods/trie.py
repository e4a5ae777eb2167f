"""What ASAp and CARS learn: for each prefix seen, an upper bound on its chance of ending validly.

A token that has not been followed has the bound 1. A node's own bound is the sum, over its tokens,
of probability times bound. Forgetting a node only raises bounds, which keeps them true.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...automata.locks import FreedByFork
from ..checking.awrs import log_sum
from .distributions import Distribution, Logs

REST = -1
"""Stands for the tokens that a node does not list. They are scored again if it is drawn."""

_LISTED = 1024
_NODE_BYTES = 1024
"""Beside the contents of its arrays."""
_KEY_BYTES = 40
"""For each token of a prompt."""


class TrieNode:
    __slots__ = ("bound", "bounds", "children", "distribution", "overruns", "visited")

    def __init__(self, distribution: Distribution, overruns: bool, is_sparse: bool) -> None:
        if is_sparse and len(distribution.ids) > _LISTED:
            # A partition's order differs between processors, and a seeded draw must not.
            top = np.sort(np.argpartition(-distribution.logps, _LISTED)[:_LISTED])
            rest = log_sum(np.delete(distribution.logps, top))
            ids, logps = (
                np.append(distribution.ids[top], REST),
                np.append(distribution.logps[top], rest),
            )
            distribution = replace(distribution, ids=ids, logps=logps)
        self.distribution, self.overruns = distribution, overruns
        self.bounds: Logs = np.zeros(len(distribution.ids))
        self.children: dict[int, TrieNode] = {}
        """By index into the distribution."""
        self.bound = log_sum(distribution.logps)
        self.visited = 0

    @property
    def weights(self) -> Logs:
        return self.distribution.logps + self.bounds

    @property
    def size(self) -> int:
        arrays = (self.distribution.ids, self.distribution.logps, self.bounds)
        return _NODE_BYTES + sum(array.nbytes for array in arrays)

    def list_all(self, whole: Distribution) -> int:
        """Puts the unlisted tokens in the place of `REST`, and returns where they start."""
        start = len(self.distribution.ids) - 1
        rest = whole.only(~np.isin(whole.ids, self.distribution.ids))
        ids = np.concatenate([self.distribution.ids[:start], rest.ids])
        # Passes round differently, and the sum must stay what the bounds were made from.
        logps = rest.logps + (self.distribution.logps[start] - log_sum(rest.logps))
        self.distribution = replace(
            self.distribution,
            ids=ids,
            logps=np.concatenate([self.distribution.logps[:start], logps]),
        )
        self.bounds = np.pad(self.bounds[:start], (0, len(logps)))
        return start


class Edge(NamedTuple):
    parent: TrieNode
    place: int
    child: TrieNode


def tighten(edges: Iterable[Edge]) -> None:
    """Carries bounds upwards. An edge must come after those below it."""
    for parent, place, child in edges:
        child.bound = parent.bounds[place] = log_sum(child.weights)


class Trie:
    def __init__(self, prompt_tokens: int = 0) -> None:
        self.root: TrieNode | None = None
        self.size = _NODE_BYTES + _KEY_BYTES * prompt_tokens
        self.clock = 0
        self.overrun = -math.inf
        """The log-probability of the texts that were ruled out for their length alone."""
        self._edges: list[Edge] = []
        """Each comes after the one above it."""
        self.is_whole = True
        """False during an attempt, and so after one that an error cut short."""

    def add(self, parent: TrieNode | None, place: int, node: TrieNode) -> None:
        self.size += node.size
        node.visited = self.clock
        if parent is None:
            self.root = node
        else:
            self._edges.append(Edge(parent, place, node))
            parent.children[place] = node

    def shrink(self, size: int) -> None:
        """Forgets the nodes that were visited longest ago. No node outlasts its parent."""
        stalest = list(reversed(self._edges))
        stalest.sort(key=lambda edge: edge.child.visited)
        for parent, place, child in stalest:
            if self.size <= size:
                break
            del parent.children[place]
            parent.bounds[place] = 0
            self.size -= child.size
        self._edges = [edge for edge in self._edges if edge.place in edge.parent.children]
        tighten(reversed(self._edges))
        if self.root is not None:
            self.root.bound = log_sum(self.root.weights)


class Memory:
    """The tries of one generator, within `capacity` bytes but for what one pass adds."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lock = FreedByFork()
        self._tries: dict[Hashable, Trie] = {}
        self._weights: object = None

    def __reduce__(self) -> tuple[type[Memory], tuple[int]]:
        """A copy starts empty."""
        return Memory, (self._capacity,)

    @contextmanager
    def lend(self, key: Hashable, prompt_tokens: int, weights: object) -> Iterator[Trie]:
        """A trie for one call alone; another call for the same key meanwhile starts a new one.

        `weights` tells the model's apart.
        """
        with self._lock:
            if weights != self._weights:
                self._tries, self._weights = {}, weights
            tries = self._tries
            trie = tries.pop(key, None) or Trie(prompt_tokens)
        try:
            yield trie
        finally:
            if trie.is_whole and not self.is_full(trie):
                with self._lock:
                    tries[key] = max(trie, tries.pop(key, trie), key=lambda each: each.size)

    def is_full(self, trie: Trie) -> bool:
        return trie.size > self._capacity

    def make_room(self, trie: Trie) -> None:
        """For a trie in use that has grown. Other prompts go first, the longest unused first."""
        if self.is_full(trie):
            trie.shrink(self._capacity // 2)
        with self._lock:
            excess = trie.size + sum(each.size for each in self._tries.values()) - self._capacity
            for key in list(self._tries):
                if excess <= 0:
                    break
                excess -= self._tries.pop(key).size
