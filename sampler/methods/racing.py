"""First Finish Search: of several independent masked samples, the one with the fewest tokens.

It is only valid, and biased towards short texts. A sample is dropped once it cannot win.
"""

from __future__ import annotations

import numpy as np

from ..queries import Task
from .particles import Particle, advance
from .problem import NO_ANSWER, Answer, Problem


def first_to_finish(problem: Problem, count: int, rng: np.random.Generator) -> Task[Answer]:
    root = problem.prefix()
    moving = [Particle(root) for _ in range(count)]
    lanes = {particle: lane for lane, particle in enumerate(moving)}
    best, answer = (problem.budget + 1, 0), NO_ANSWER

    def standing(particle: Particle) -> tuple[int, int]:
        """Ties go by lane, so that they do not favour any kind of text."""
        return len(particle.prefix.tokens), lanes[particle]

    while moving:
        yield from advance(problem, moving, rng, rng.random)
        for particle in moving:
            if (outcome := particle.outcome) is None:
                continue
            if outcome.logprob is not None and standing(particle) < best:
                best, answer = standing(particle), outcome
            elif answer is NO_ANSWER:
                answer = outcome
        moving = [each for each in moving if each.outcome is None and standing(each) < best]
    return answer
