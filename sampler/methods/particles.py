"""Moves a population of samples through shared passes.

Each particle draws from the masked distribution, and its weight is multiplied by the mass that the
mask allows: the exact sum, or under a check an unbiased estimate by AWRS. Particles with the same
tokens share one prefix, and so one matcher and one place in the pass.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..checking.awrs import drawing_order, log_sum
from ..checking.token_filter import TokenFilter
from ..queries import Task
from .distributions import pick
from .problem import NO_ANSWER, WIDEST, Answer, Expansion, Prefix, Problem, ended

Points = Callable[[int], NDArray[np.float64]]
"""Gives so many uniform points, for the particles that draw from one distribution."""


@dataclass(eq=False)
class Particle:
    prefix: Prefix
    log_weight: float = 0.0
    reward: float = 0.0
    """The part of the weight that is the reward of its text."""
    outcome: Answer | None = None
    """None while it is under way."""


def advance(
    problem: Problem, particles: Iterable[Particle], rng: np.random.Generator, points: Points
) -> Task[None]:
    """Takes each particle as far as one pass allows: a choice, and any forced text before it."""
    groups: dict[Prefix, list[Particle]] = {}
    for particle in particles:
        groups.setdefault(particle.prefix, []).append(particle)
    prefixes = list(groups)
    for start in range(0, len(prefixes), WIDEST):  # A step holds a whole row.
        for first in (yield from problem.steps(prefixes[start : start + WIDEST])):
            step, members = first, groups[first.prefix]
            while scored := _move(problem, step, members, rng, points):
                step = problem.step(scored)
                members = [particle for particle in members if particle.prefix is scored]


def _move(
    problem: Problem,
    step: Expansion,
    members: list[Particle],
    rng: np.random.Generator,
    points: Points,
) -> Prefix | None:
    """Moves particles on by a token. Returns the new prefix whose scores are at hand, if any."""
    children: dict[int, Prefix] = {}
    draws = _draws(problem, step, len(members), rng, points)
    for particle, (index, log_mass) in zip(members, draws, strict=True):
        if step.overruns:
            problem.overrun = float(np.logaddexp(problem.overrun, particle.log_weight))
        particle.log_weight += log_mass
        if index is None:
            particle.outcome = Answer.overrun(step.prefix.tokens) if step.overruns else NO_ANSWER
            problem.stats.dead_ends += not step.overruns
        elif step.distribution.ids[index] in problem.eos_ids:
            particle.outcome = ended(step)
        else:
            if index not in children:
                children[index] = problem.child(step, index)
            particle.prefix = children[index]
    return next((child for child in children.values() if child.rows), None)


def _draws(
    problem: Problem, step: Expansion, count: int, rng: np.random.Generator, points: Points
) -> Iterator[tuple[int | None, float]]:
    """For each particle, an index into the distribution and the log of the allowed mass."""
    distribution = step.distribution
    if not len(distribution.ids):
        yield from [(None, -math.inf)] * count
    elif problem.checker is None:
        log_mass = log_sum(distribution.logps)
        yield from ((index, log_mass) for index in pick(distribution.logps, points(count)).tolist())
    else:
        for _ in range(count):
            tests = TokenFilter(
                problem.checker, step.prefix.text, distribution.ids, distribution.logps
            )
            drawn = tests.draw(drawing_order(distribution.logps, rng), weighs=True)
            yield drawn.chosen, drawn.log_weight
