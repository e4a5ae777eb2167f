"""One call of a sampler that follows many continuations: its problem, and its results.

Such a sampler can be left with no finished text: all may overrun the budget or meet a check's dead
end. The ordinary loop then finishes one, and the result is only valid.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np

from ...calls.writer import Request, Writer
from ..budget.completions import shortest_completion
from ..checking.checker import Checker
from ..encoding import unfinished_bytes
from ..errors import UsageError
from ..options import Options
from ..results import Origin, Result, Stats, Stream
from ..scoring import LaterLogprob
from .problem import Answer, Problem, Tokens
from .reward import Reward
from .trie import Memory, Trie

_CLOSING_ROOM = 16
"""Tokens that the ordinary loop gets beyond the shortest ending, to find one that reads well."""
_SAMPLED: Origin = "sampled"
_COUNTED = ("model_passes", "model_seconds", "dead_ends", "checks")


class Search:
    def __init__(
        self,
        writer: Writer,
        request: Request,
        options: Options,
        rng: np.random.Generator,
        reward: Callable[[str], float] | None = None,
    ) -> None:
        from ...accel.runners.branches import open_branches  # imports torch

        self.writer, self._request = writer, request
        self.options, self.rng = options, rng
        self.reward = Reward(reward, partial(self._shown, request.prefill))
        self.constraint, model = request.constraint, writer.model
        self.limits, encoder = self.constraint.limits, model.encoder
        self.checker = None
        if checks := self.constraint.checks:
            self.checker = Checker(checks, encoder, request.prefill, request.prompt_ids)
        self._context = writer.scorer(request, options)
        self.problem = Problem(
            open_branches(model, self._context, request.prompt_ids, request.budget),
            encoder,
            request.state,
            request.budget,
            options,
            self.checker,
            writer.fast_forward,
        )
        self._since, self._counted = perf_counter(), Stats()

    def trie(self, memory: Memory) -> Trie:
        """The one for all that decides this call's distribution."""
        request, options = self._request, replace(self.options, seed=None, max_tokens=0)
        key = (tuple(request.prompt_ids), request.prefill, request.budget, options)
        weights = self.writer.model._lender.fingerprint()
        return memory.trie(key, len(request.prompt_ids), weights)

    def close(self) -> None:
        if self.writer.prefix_cache and self.problem.branches.passes:
            self.writer.model._lender.take_back(self._context, self._request.prompt_ids)

    def results(self, answers: list[Answer], is_global: bool) -> list[Result]:
        """Each reports all the work since the last results."""
        stats = self._new_work()
        results = [
            self._finish(answer, stats)
            if answer.logprob is None
            else self._result(answer, answer.logprob, stats, is_global)
            for answer in answers
        ]
        self._since = perf_counter()
        return results

    def _shown(self, prefill: str, text: bytes) -> str:
        """As `Result.text` would have it, without any reasoning."""
        return self.writer.turn._split(prefill + text.decode(errors="replace"))[1]

    def _text(self, answer: Answer) -> str:
        data = self.problem.encoder.bytes_of(answer.tokens)
        return self._request.prefill + data.decode(errors="replace")

    def _result(self, answer: Answer, logprob: float, stats: Stats, is_global: bool) -> Result:
        data, parse = self.problem.encoder.bytes_of(answer.tokens), self.constraint.parse
        return Result(
            text=self._text(answer),
            tokens=list(answer.tokens),
            finish_reason="closed" if answer.is_cut else "stop",
            stats=replace(stats, tokens=len(answer.tokens)),
            origins=[_SAMPLED] * len(answer.tokens),
            guarantee="global" if is_global else "valid",
            log_weight=answer.log_weight,
            _logprob=logprob,
            _parse=parse if self.checker is None else self.checker.parser(data, parse),
        )

    def _new_work(self) -> Stats:
        problem, earlier, seconds = self.problem, self._counted, perf_counter() - self._since
        self._counted = total = Stats(
            model_passes=problem.branches.passes,
            model_seconds=problem.model_seconds,
            dead_ends=problem.dead_ends,
            checks=0 if self.checker is None else self.checker.calls,
        )
        return Stats(
            prompt_tokens=len(self._request.prompt_ids),
            reused_tokens=problem.branches.reused,
            seconds=seconds,
            first_token_seconds=seconds,
            mask_seconds=seconds - (total.model_seconds - earlier.model_seconds),
            **{name: getattr(total, name) - getattr(earlier, name) for name in _COUNTED},
        )

    def _finish(self, answer: Answer, searched: Stats) -> Result:
        """Has the ordinary loop go on from as much of the answer as leaves it room."""
        # Under a check any start may be a dead end, which would waste the loop's attempts.
        start, request = self._roomy_start(answer.tokens if self.checker is None else ())
        rest = Stream(self.writer.decode(request, self.options, self.rng)).result
        tokens = [*start, *rest.tokens]
        if self.reward(self.problem.encoder.bytes_of(tokens)) == -math.inf:
            raise UsageError("gave minus infinity for every valid text that was found", "reward")
        summed = {
            name: getattr(searched, name) + getattr(rest.stats, name)
            for name in (*_COUNTED, "seconds", "mask_seconds")
        }
        return replace(
            rest,
            tokens=tokens,
            finish_reason="closed" if answer.is_cut else rest.finish_reason,
            stats=replace(
                rest.stats,
                prompt_tokens=searched.prompt_tokens,
                reused_tokens=searched.reused_tokens,
                tokens=len(tokens),
                first_token_seconds=summed["seconds"],
                **summed,
            ),
            _unfinished=self._text(answer) if answer.is_cut else rest._unfinished,
            origins=[*(_SAMPLED for _ in start), *rest.origins],
            guarantee="valid",
            _logprob=LaterLogprob(self.writer.model, self._request.prompt_ids, tokens),
        )

    def _roomy_start(self, tokens: Tokens) -> tuple[Tokens, Request]:
        request, encoder = self._request, self.problem.encoder
        state = self.problem.prefix(tokens).state
        for length in range(len(tokens), 0, -1):
            room, text = request.budget - length, encoder.bytes_of(tokens[:length])
            is_open = room >= _CLOSING_ROOM and not unfinished_bytes(text)
            completion = shortest_completion(state) if is_open else None
            if completion is not None and encoder.fits(completion, room - _CLOSING_ROOM, state):
                return tokens[:length], replace(
                    request,
                    prompt_ids=[*request.prompt_ids, *tokens[:length]],
                    prefill=request.prefill + text.decode(errors="replace"),
                    state=state,
                    budget=room,
                    completion=completion,
                )
            state.rollback(1)
        return (), request
