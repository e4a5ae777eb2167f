"""The probability of each of a list of texts: the sum over its spellings, each with its end.

A text has exponentially many spellings. They grow a token at a time, and one is dropped when it is
far less likely than another that has got as far, or further, in every text that it could spell.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from ..queries import Task
from .distributions import Logs
from .problem import Expansion, Problem

_FINE, _COARSE = math.log(1e-6), math.log(1e-2)
"""How far behind a spelling may fall, among the first `_FINELY` prefixes and after them."""
_FINELY = 256
_RIVALS = 64
"""Spellings that go on in one round, beside those that lead."""


def score_texts(problem: Problem, texts: Sequence[bytes]) -> Task[Logs]:
    """The log-probability of each text. They are sorted, and are the problem's whole language."""
    totals = np.full(len(texts), -np.inf)
    leads = np.full((len(texts), max(map(len, texts)) + 1), -np.inf)
    """For each text and length, the likeliest spelling of at least that much of it."""
    frontier, scored = [problem.prefix()], 0
    while frontier:
        moves: list[tuple[Expansion, int, float, tuple[slice, int]]] = []
        for step in (yield from problem.steps(frontier)):
            before, distribution = step.prefix, step.distribution
            if before.state.is_complete:
                own = bisect_left(texts, before.text)
                totals[own] = np.logaddexp(totals[own], before.logprob + distribution.end_logprob)
            for index, token in enumerate(distribution.ids.tolist()):
                if token not in problem.eos_ids:
                    text = before.text + problem.encoder.bytes_of([token])
                    rows = slice(bisect_left(texts, text), bisect_left(texts, text + b"\xff"))
                    logprob = before.logprob + distribution.logprob(index)
                    reached = leads[rows, : len(text) + 1]
                    np.maximum(reached, logprob, out=reached)
                    moves.append((step, index, logprob, (rows, len(text))))
        scored += len(frontier)
        lags = np.array([logprob - leads[place].min() for _, _, logprob, place in moves])
        close = np.count_nonzero(lags >= (_FINE if scored < _FINELY else _COARSE))
        kept = np.argsort(-lags, kind="stable")[: min(close, np.count_nonzero(lags >= 0) + _RIVALS)]
        frontier = [problem.child(*moves[move][:2]) for move in kept]
    return totals
