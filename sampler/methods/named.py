"""Reads `sampler=` and its options, and sends each call to the method that they name."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Literal, get_args

import numpy as np

from ...calls.constraints import Constraint
from ...calls.writer import Request, Writer
from ..checking.awrs import log_sum
from ..errors import UsageError
from ..options import CallOptions, Options, require_integer
from ..results import Result
from ..scoring import weighted
from .adaptive import Walker
from .beam import search_beam
from .problem import Answer
from .racing import first_to_finish
from .search import Search
from .smc import sample_smc
from .trie import Memory

SamplerName = Literal["mask", "awrs", "asap", "cars", "smc", "beam", "first-finish"]
RewardLike = Callable[[str], float]

_ONE_PATH = ("mask", "awrs")
"""These are the ordinary loop."""
_RANDOM = ("asap", "cars", "smc", "first-finish")
_TAKERS = {
    "particles": ("smc", "beam", "first-finish"),
    "reward": ("smc", "beam"),
    "diversity": ("beam",),
    "draft": _ONE_PATH,
    "corpus": _ONE_PATH,
}
_PARTICLES = 8


class Sampling:
    """A generator's sampler, with what it has learnt under that generator's constraint."""

    def __init__(
        self,
        constraint: Constraint,
        sampler: SamplerName = "mask",
        particles: int | None = None,
        reward: RewardLike | None = None,
        diversity: float = 0,
        draft: object = "auto",
        corpus: object = None,
    ) -> None:
        if not isinstance(sampler, str) or sampler not in get_args(SamplerName):
            cause = f"must be {_either(get_args(SamplerName))}, not {sampler!r:.60}"
            raise UsageError(cause, "sampler")
        if particles is not None:
            require_integer("particles", particles, least=1)
        if reward is not None and not callable(reward):
            cause = f"must be a function from a text to a number, not {reward!r:.60}"
            raise UsageError(cause, "reward")
        if not (isinstance(diversity, Real) and 0 <= float(diversity) < math.inf):
            raise UsageError(f"must be a number of at least 0, not {diversity!r:.60}", "diversity")
        given = {
            "particles": particles is not None,
            "reward": reward is not None,
            "diversity": diversity != 0,
            "draft": draft not in ("auto", None, [], ()),
            "corpus": corpus is not None,
        }
        for name, takers in _TAKERS.items():
            if given[name] and sampler not in takers:
                cause = f'does not go with sampler="{sampler}", only with {_either(takers)}'
                raise UsageError(cause, name)
        self._name: SamplerName = sampler
        self._particles: int = int(particles or _PARTICLES)
        self._reward: RewardLike | None = reward
        self._diversity: float = float(diversity)
        self._constraint: Constraint = constraint
        self._memory: Memory = Memory(constraint.limits.trie_bytes)
        self.searches: bool = sampler not in _ONE_PATH
        self.defaults: CallOptions = (
            CallOptions(temperature=1) if sampler in _RANDOM else CallOptions()
        )
        """For a call that does not say."""

    def sample(
        self,
        writer: Writer,
        request: Request,
        options: Options,
        rng: np.random.Generator,
        n: int,
    ) -> list[Result]:
        search = Search(writer, request, options, rng, self._reward)
        if self._name == "beam":  # A text that is wrapped up must not be left to chance either.
            search.options = replace(options, temperature=0)
        is_global = self._name in ("asap", "cars", "smc") and options.temperature > 0
        answers, results = [], []
        for found in self._answers(search, n):
            answers += found
            results += search.results(found, is_global and self._reward is None)
        search.close()
        own = np.array([each.log_weight for each in answers if each.logprob is not None])
        mean = log_sum(own) - math.log(len(own)) if len(own) else 0.0
        # An answer that the ordinary loop finished has no weight of its own.
        return weighted(
            [
                replace(result, log_weight=mean) if answer.logprob is None else result
                for answer, result in zip(answers, results, strict=True)
            ]
        )

    def _answers(self, search: Search, n: int) -> Iterator[list[Answer]]:
        """In groups that have shared their work."""
        problem, rng, limits = search.problem, search.rng, search.limits
        name, count = self._name, max(self._particles, n)
        if name == "first-finish" and search.options.temperature == 0:
            yield search_beam(problem, 1, 1, search.reward, 0) * n
        elif name == "first-finish":
            yield from ([first_to_finish(problem, self._particles, rng)] for _ in range(n))
        elif search.options.temperature == 0:
            yield search_beam(problem, n, count, search.reward, self._diversity)
        elif name == "smc":
            yield sample_smc(problem, n, count, search.reward, limits.check_attempts, rng)
        else:
            is_own = search.writer.given is self._constraint
            memory = self._memory if is_own else Memory(limits.trie_bytes)
            trie = search.trie(memory)
            walker = Walker(problem, memory, trie, name == "cars", limits, rng)
            for _ in range(n):
                with trie.lock:
                    answer = walker.draw()
                yield [answer]


def _either(names: tuple[str, ...]) -> str:
    *others, last = (f'"{name}"' for name in names)
    return f"{', '.join(others)} or {last}" if others else last
