"""Hands the scores of a pass to its queries. The output head, or a device, serves all at once."""

from __future__ import annotations

from collections.abc import Sequence

from ...sampler.protocols import Mask
from ...sampler.queries import Adjustment, Draw, Query, Scores
from ..device_drawing import DeviceLogits, choose_on_device

Answered = Sequence[tuple[Query, int]]
"""Each query with the place of its root in the scores."""


def settle(scores: Scores, answered: Answered) -> None:
    if isinstance(scores, DeviceLogits):
        _choose(scores, answered)
    else:
        scores.prepare(_likely(answered))
    for query, first in answered:
        query.scores, query.first = scores, first


def _likely(answered: Answered) -> dict[int, Mask | None]:
    likely: dict[int, Mask | None] = {}
    for query, first in answered:
        every = dict.fromkeys(range(-query.behind, query.nodes))
        for node, mask in (every if query.likely is None else query.likely).items():
            likely[first + node] = mask
    return likely


def _choose(scores: DeviceLogits, answered: Answered) -> None:
    """The pass has only been launched, so the masks are filled while it runs."""
    draws, adjustments = dict[int, Draw](), dict[int, Adjustment]()
    asked = [(query, first, query.choices()) for query, first in answered if query.choices]
    for _, first, choices in asked:
        draws.update((first + node, each) for node, each in choices.draws.items())
        adjustments.update((first + node, each) for node, each in choices.adjustments.items())
    tokens, favourites = choose_on_device(scores.table, draws, adjustments) if asked else ({}, [])
    scores.wait()
    for query, first, choices in asked:
        query.favourites, query.choices = favourites, None
        query.drawn = {
            node: (draw, tokens[first + node])
            for node, draw in choices.draws.items()
            if first + node in tokens
        }
