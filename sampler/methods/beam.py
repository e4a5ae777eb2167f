"""Beam search for the likeliest valid texts. It draws nothing, and is only valid.

A text scores its log-probability, forced tokens and end included, plus its reward, as in DeAL but
without rollouts. While a step's beam is filled, a candidate loses `diversity` for each sibling
already taken, and for each whose text is a start of its own or the reverse, as other spellings are.
That penalty is not carried on.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ..checking.awrs import drawing_order
from ..checking.token_filter import TokenFilter
from ..queries import Task
from .problem import NO_ANSWER, Answer, Expansion, Prefix, Problem, ended
from .reward import Reward

_CANDIDATES = 32
"""Tokens tried after each hypothesis, at least, if more than their probability ranks them."""
_END = b"\xff"
"""Marks a finished text; no UTF-8 holds it."""


@dataclass(eq=False)
class _Candidate:
    problem: Problem
    step: Expansion
    index: int
    logp: float
    """Of all its tokens, at the call's temperature."""
    score: float

    @property
    def ends(self) -> bool:
        return self.step.distribution.ids[self.index] in self.problem.eos_ids

    @cached_property
    def prefix(self) -> Prefix:
        return self.problem.child(self.step, self.index)

    @cached_property
    def settled(self) -> bytes:
        """Its text, and what must follow."""
        if self.ends:
            return self.step.prefix.text + _END
        return self.prefix.text + self.prefix.state.forced_bytes()

    def kinship(self, other: _Candidate) -> int:
        mine, theirs = self.settled, other.settled
        return (self.step is other.step) + (mine.startswith(theirs) or theirs.startswith(mine))


def search_beam(
    problem: Problem, n: int, width: int, reward: Reward, diversity: float
) -> Task[list[Answer]]:
    """The `n` best texts, best first. If fewer are found, they repeat and share their weights."""
    tried = max(width, _CANDIDATES) if reward or diversity else width
    beam = {problem.prefix(): 0.0}
    found: dict[bytes, Answer] = {}
    overrun, overrun_score = NO_ANSWER, -math.inf
    while beam:
        candidates: list[_Candidate] = []
        for step in (yield from problem.steps(list(beam))):
            logp = beam[step.prefix]
            candidates += _candidates(problem, step, logp, tried, reward)
            if step.overruns and (score := logp + reward(step.prefix.text)) > overrun_score:
                overrun, overrun_score = Answer.overrun(step.prefix.tokens), score
        taken = _best(candidates, width, diversity)
        for each in (each for each in taken if each.ends):
            text = each.step.prefix.text
            if text not in found or each.score > found[text].log_weight:
                found[text] = ended(each.step, each.score)
        # Without a reward, scores only fall, so nothing below the bar can pass it.
        scores = sorted((answer.log_weight for answer in found.values()), reverse=True)
        bar = scores[n - 1] if len(scores) >= (width if reward else n) else -math.inf
        beam = {each.prefix: each.logp for each in taken if not each.ends and each.score > bar}
    best = sorted(found.values(), key=lambda answer: -answer.log_weight)[:n]
    if not best:
        return [overrun] * n
    best = [each._replace(is_cut=each.is_cut or overrun_score > each.log_weight) for each in best]
    return list(_repeated(best, n))


def _candidates(
    problem: Problem, step: Expansion, logp: float, count: int, reward: Reward
) -> Iterator[_Candidate]:
    for index in _passing(problem, step, count):
        total = logp + float(step.distribution.logps[index])
        text = step.prefix.text + problem.encoder.bytes_of([step.distribution.ids[index]])
        if (score := total + reward(text)) > -math.inf:
            yield _Candidate(problem, step, index, total, score)


def _passing(problem: Problem, step: Expansion, count: int) -> list[int]:
    """The likeliest tokens that pass any check, as indices into the distribution."""
    distribution, checker = step.distribution, problem.checker
    if checker is None:
        return list(islice(drawing_order(distribution.logps, None), count))
    return TokenFilter(checker, step.prefix.text, distribution.ids, distribution.logps).likeliest(
        count
    )


def _best(candidates: list[_Candidate], width: int, diversity: float) -> list[_Candidate]:
    """Penalties only grow, so a candidate's is brought up to date when it comes to the top."""
    queue = [(-each.score, place, 0) for place, each in enumerate(candidates)]
    heapq.heapify(queue)
    taken: list[_Candidate] = []
    while queue and len(taken) < width:
        cost, place, compared = heapq.heappop(queue)
        candidate = candidates[place]
        if diversity and (kin := sum(map(candidate.kinship, taken[compared:]))):
            heapq.heappush(queue, (cost + diversity * kin, place, len(taken)))
        else:
            taken.append(candidate)
    return taken


def _repeated(answers: list[Answer], n: int) -> Iterator[Answer]:
    for place in range(n):
        rank = place % len(answers)
        copies = len(range(rank, n, len(answers)))
        yield answers[rank]._replace(log_weight=answers[rank].log_weight - math.log(copies))
