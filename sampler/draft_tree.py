"""The tokens that one pass scores beyond the text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ROOT = 0


class Draws(NamedTuple):
    """Tokens drawn without replacement, in order, and the distribution of the first draw."""

    tokens: list[int]
    ids: NDArray[np.intp]
    chances: NDArray[np.float64]


@dataclass
class DraftTree:
    """Node 0 is the last token of the text. Every other node comes after its parent."""

    start: int
    """The length of the sequence that ends at the root."""
    tokens: list[int]
    parents: list[int] = field(default_factory=lambda: [-1])
    depths: list[int] = field(default_factory=lambda: [0])
    choices: list[int] = field(default_factory=lambda: [ROOT])
    """The nodes after which the model chooses; the rest are followed by forced text."""
    children: dict[tuple[int, int], int] = field(default_factory=dict)
    """By parent and token."""
    draws: dict[int, Draws] = field(default_factory=dict)
    """By the node that they would follow. A drawn token need not have a node of its own."""

    def __len__(self) -> int:
        return len(self.tokens)

    def add(self, parent: int, token: int) -> int:
        node = self.children[parent, token] = len(self.tokens)
        self.tokens.append(token)
        self.parents.append(parent)
        self.depths.append(self.depths[parent] + 1)
        return node

    def cut(self, size: int) -> None:
        """Keeps the first `size` nodes."""
        del self.tokens[size:], self.parents[size:], self.depths[size:]
        self.choices = [node for node in self.choices if node < size]
        self.children = {edge: node for edge, node in self.children.items() if node < size}

    def path(self, node: int) -> list[int]:
        """The nodes from below the root down to `node`."""
        nodes = []
        while node != ROOT:
            nodes.append(node)
            node = self.parents[node]
        return nodes[::-1]

    def follow(self, tokens: list[int]) -> list[int]:
        """The path that spells the longest start of `tokens`."""
        nodes, node = [], ROOT
        for token in tokens:
            node = self.children.get((node, token), ROOT)
            if node == ROOT:
                break
            nodes.append(node)
        return nodes
