"""Numbers a tree's nodes in preorder, so that each one's descendants are a range."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...engine.protocols import Span

_NO_END = 2**30


def places_of(positions: Sequence[int], spans: Sequence[Span]) -> NDArray[np.int32]:
    """Each token's position, its order, and the end of its descendants' orders."""
    places = np.full((len(positions), 3), _NO_END, np.int32)
    places[:, :2] = np.array(positions)[:, None]
    for span in spans:
        if (nodes := len(span.parents)) > 1:
            sizes, orders, free = [1] * nodes, [0] * nodes, [1] * nodes
            for node in range(nodes - 1, 0, -1):
                sizes[span.parents[node]] += sizes[node]
            for node, parent in enumerate(span.parents[1:], 1):
                orders[node] = orders[parent] + free[parent]
                free[parent] += sizes[node]
            tree = places[span.end - nodes : span.end]
            tree[:, 1] = tree[0, 0] + orders
            tree[:, 2] = tree[:, 1] + sizes
    return places
