"""Hands the scores of a pass to its queries. The output head and the draws serve all at once."""

from __future__ import annotations

from collections.abc import Sequence

from ...sampler.protocols import Mask
from ...sampler.queries import Query, Scores
from ..drawing import draw_tokens


def settle(scores: Scores, answered: Sequence[tuple[Query, int]]) -> None:
    """Each query comes with the place of its root in `scores`."""
    likely: dict[int, Mask | None] = {}
    for query, first in answered:
        nodes = (
            dict.fromkeys(range(-query.behind, query.nodes))
            if query.likely is None
            else query.likely
        )
        for node, mask in nodes.items():
            likely[first + node] = mask
    scores.prepare(likely)
    drawing = [(query, first, query.draw) for query, first in answered if query.draw is not None]
    rows = [scores.row(first, draw.mask) for _, first, draw in drawing]
    tokens = draw_tokens(rows, [draw for _, _, draw in drawing])
    for (query, _, _), token in zip(drawing, tokens, strict=True):
        query.token = token
    for query, first in answered:
        query.scores, query.first = scores, first
