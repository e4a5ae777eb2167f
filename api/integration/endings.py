"""Judges the answers of a `generate` call as they end, and raises for one that is no good.

A logits processor never sees the last token, and is also asked about drafts and beams that are
dropped. A stopping criterion sees just what is kept, so one is added to the running call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..sampler.errors import OutputError
from .calls import Call, beam_scores

if TYPE_CHECKING:
    from torch import Tensor

_DEAD = -1e6

Judge = Callable[[int, list[int]], OutputError | None]
"""Given a row of the call's prompts, and the tokens after it up to any end of text."""


class Endings:
    """Asks the call's own criteria in their stead, since one may not answer twice alike."""

    def __init__(self, call: Call, ends: frozenset[int], most: int | None, judge: Judge) -> None:
        self._start = call.prompts.shape[1]
        self._last = call.room if most is None else min(most + 1, call.room)
        self._ends, self._judge = ends, judge
        config = call.config
        self._beams, self._returned = config.num_beams or 1, config.num_return_sequences or 1
        self._penalty = 1.0 if config.length_penalty is None else config.length_penalty
        self._prompts = len(call.prompts) // self._beams
        self._criteria = list(call.criteria)
        self._judged: set[int] = set()
        self._best: dict[int, list[tuple[float, OutputError | None]]] = {}

    def __call__(self, input_ids: Tensor, scores: Any, **options: Any) -> Tensor:
        stops = input_ids.new_zeros(len(input_ids)).bool()
        for criterion in self._criteria:
            stops = stops | criterion(input_ids, scores, **options)
        answers, stopped = input_ids[:, self._start :].tolist(), stops.tolist()
        if self._beams > 1:
            self._judge_beams(answers, stopped)
        for row, answer in enumerate(answers if self._beams == 1 else ()):
            if row not in self._judged and (ended := self._ended(answer, stopped[row])):
                self._judged.add(row)
                if error := self._judge(row, ended):
                    raise error
        return stops

    def _ended(self, answer: list[int], is_stopped: bool) -> list[int] | None:
        end = next((at for at, token in enumerate(answer) if token in self._ends), None)
        if end is not None:
            return answer[: end + 1]
        return answer if is_stopped or len(answer) >= self._last else None

    def _judge_beams(self, candidates: list[list[int]], stopped: list[bool]) -> None:
        """Keeps the finished texts that beam search would return now, ranked as it ranks them."""
        width = len(candidates) // self._prompts
        for prompt, scores in enumerate(beam_scores()):
            best = self._best.setdefault(prompt, [])
            for row, score in enumerate(scores[: self._beams], prompt * width):
                answer = candidates[row]
                if stopped[row] or answer[-1] in self._ends:
                    error = self._judge(prompt * self._beams, self._ended(answer, True) or answer)
                    best.append((score / len(answer) ** self._penalty, error))
            best.sort(key=lambda each: -each[0])
            del best[self._returned :]
            # A dead beam may end early, and fills a place only until a real text takes it.
            is_over = all(stopped)
            for score, error in best:
                if error and (is_over or score > _DEAD):
                    raise error
