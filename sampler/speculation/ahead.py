"""Lists every choice that a tree may lead to, so that a device makes them all in one go.

Each gets the mask of its own place, and the random number that its turn would bring. The verifier
takes a token only if both turn out so, and therefore the text is what it would have been.
"""

from __future__ import annotations

from contextlib import suppress

from ...grammar import LimitError
from ..draft_tree import ROOT
from ..encoding import TokenEncoder
from ..protocols import Mask, State
from ..queries import Adjustment, Draw, Query
from ..sampling import Sampler, adjustment
from .growing import Growth, mask_at


def draws_ahead(
    growth: Growth | None, state: State, mask: Mask | None, sampler: Sampler, encoder: TokenEncoder
) -> dict[int, Draw]:
    """`state` stands at the root, whose `mask` may be known."""
    masks, turns = dict[int, Mask](), {ROOT: 0}
    if growth is not None:
        growth.fill_masks()
        masks |= growth.masks
        for node in growth.tree.choices[1:]:
            before = growth.tree.parents[node]
            while before not in turns:
                before = growth.tree.parents[before]
            turns[node] = turns[before] + 1
    if mask is not None:
        masks[ROOT] = mask
    elif ROOT not in masks:
        with suppress(LimitError):  # The task meets it again, as its own error.
            masks[ROOT] = mask_at(state, encoder)
    points = sampler.next_points(max(turns.values()) + 1)
    return {
        node: Draw(masks[node], sampler.options, points[turn])
        for node, turn in turns.items()
        if node in masks
    }


def adjustments_ahead(
    query: Query, start: int, sampler: Sampler, encoder: TokenEncoder
) -> dict[int, Adjustment]:
    if not sampler.options.adjusts:
        return {}
    texts = {node: query.tokens[:node] for node in range(-query.behind, 0)} | {ROOT: query.tokens}
    if (tree := query.tree) is not None:
        for node in range(1, len(tree)):
            texts[node] = [*texts[tree.parents[node]], tree.tokens[node]]
    width = len(encoder.vocab)
    return {node: adjustment(ids, start, sampler.options, width) for node, ids in texts.items()}
