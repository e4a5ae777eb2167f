"""Sequential Monte Carlo. Global as the number of particles grows.

After each pass, if the effective number of particles is under half, they are resampled
systematically and all get the mean weight. So the mean weight estimates the probability of a valid
text without bias. With a reward, the target is that probability times `exp(reward)`.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..checking.awrs import log_sum
from ..queries import Task
from .distributions import pick, spread
from .particles import Particle, advance
from .problem import NO_ANSWER, Answer, Problem
from .reward import Reward


def sample_smc(
    problem: Problem, n: int, count: int, reward: Reward, attempts: int, rng: np.random.Generator
) -> Task[list[Answer]]:
    """`n` answers from `count` particles. If all die, they start again, up to `attempts` in all."""
    for _ in range(max(attempts // count, 1)):
        problem.overrun = -math.inf
        answers = yield from run_particles(problem, count, reward, rng)
        weights = np.array([answer.log_weight for answer in answers])
        if problem.overrun > log_sum(weights) > -math.inf:  # The budget chose them, not the model.
            answers = [answer._replace(is_cut=True) for answer in answers]
        if n == count and weights.min() > -math.inf:
            return answers
        if weights.max() > -math.inf:
            mean = log_sum(weights) - math.log(count)
            return [answers[i]._replace(log_weight=mean) for i in pick(weights, spread(n, rng))]
        if overruns := [answer._replace(log_weight=0.0) for answer in answers if answer.is_cut]:
            return [overruns[i % len(overruns)] for i in range(n)]
    return [NO_ANSWER] * n


def run_particles(
    problem: Problem, count: int, reward: Reward, rng: np.random.Generator
) -> Task[list[Answer]]:
    """What became of each particle, with its weight."""
    root = problem.prefix()
    particles = [Particle(root) for _ in range(count)]
    while moving := [particle for particle in particles if particle.outcome is None]:
        yield from advance(problem, moving, rng, partial(spread, rng=rng))
        for particle in moving:
            _add_reward(particle, reward)
        if any(particle.outcome is None for particle in particles):
            particles = _resampled(particles, rng)
    return [
        (particle.outcome or NO_ANSWER)._replace(log_weight=particle.log_weight)
        for particle in particles
    ]


def _add_reward(particle: Particle, reward: Reward) -> None:
    """It replaces that of the shorter text, so in the end only the whole text's counts."""
    if particle.log_weight > -math.inf:
        earlier, particle.reward = particle.reward, reward(particle.prefix.text)
        particle.log_weight += particle.reward - earlier
        if particle.reward == -math.inf:
            particle.outcome = NO_ANSWER


def _resampled(particles: list[Particle], rng: np.random.Generator) -> list[Particle]:
    count, weights = len(particles), np.array([particle.log_weight for particle in particles])
    total = log_sum(weights)
    if total == -math.inf or 2 * total - log_sum(2 * weights) >= math.log(count / 2):
        return particles
    mean = total - math.log(count)
    return [replace(particles[i], log_weight=mean) for i in pick(weights, spread(count, rng))]
