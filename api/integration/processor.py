"""`LogitsProcessor`: masks for transformers' loops. State follows each row's tokens."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ..automata.locks import FreedByFork
from ..batches import RowConstraint, naming
from ..constraints import ConstraintKeywords
from ..sampler.budget.search import first_plan
from ..sampler.errors import UsageError
from ..sampler.options import require_integer
from ..sampler.protocols import Mask
from ..sampler.spelling import Speller
from .calls import Call, running_call
from .following import OwnLoops, followed
from .setup import Setup
from .tracks import Track

if TYPE_CHECKING:
    from torch import Tensor

_OVERRULED = -1e4
"""The score of allowed tokens when other processors have ruled them all out."""
_CANDIDATES = 256
_SPARE_TRIES = 32
_OWN_LOOPS_LOCK = FreedByFork()
"""Loops of the user's own share their tracks, since one may move between threads."""


class LogitsProcessor:
    """Holds transformers' `generate` and pipelines to a constraint. Reuse it freely.

    Give one constraint, or `constraints` with one for each prompt of a batch. `max_tokens` makes
    every answer finish within that many tokens. `prefill` is the start of the answer, if the
    prompt ends with it; in a chat, or if it is JSON, it is found without being told. `eos_ids`
    end a text, as well as those of the tokenizer and of the call.
    """

    supports_continuous_batching = False

    def __init__(
        self,
        tokenizer: Any,
        *,
        constraints: Iterable[RowConstraint] | None = None,
        max_tokens: int | None = None,
        prefill: str | Sequence[str] | None = None,
        eos_ids: Iterable[int] | int | None = None,
        **constraint: Unpack[ConstraintKeywords],
    ) -> None:
        if max_tokens is not None:
            require_integer("max_tokens", max_tokens, least=0)
        self._begin(Setup(tokenizer, constraint, constraints, prefill, eos_ids), max_tokens)

    @classmethod
    def _of(cls, setup: Setup, max_tokens: int) -> LogitsProcessor:
        processor = cls.__new__(cls)
        processor._begin(setup, max_tokens)
        return processor

    def _begin(self, setup: Setup, max_tokens: int | None) -> None:
        if any(not check.is_final for check in setup.checks):
            raise UsageError("needs a loop that can back up, which transformers' cannot", "check")
        if setup.checks:
            message = "transformers' loop cannot back up, so the type's validators are not enforced"
            warnings.warn(message, stacklevel=3)
        self._setup = setup
        self._budget = max_tokens
        self._rows: dict[int, list[Track]] = {}
        """For each call of `generate` that is in progress."""
        self._own_loops = OwnLoops()

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        _require_tables(input_ids, scores)
        call, sequences = running_call(), input_ids.tolist()
        speller = self._setup.speller(() if call is None else call.eos_ids, scores.shape[1])
        if call is None:

            def start(row: int) -> Track:
                number = self._setup.numbers(len(sequences), None)[row]
                return self._start(number, speller, sequences[row], self._budget)

            with _OWN_LOOPS_LOCK:
                return self._mask(self._own_loops.step(sequences, start), scores, speller, None)
        if call.is_drafting and not _continues(input_ids, call.prompts):
            return scores  # The assistant has a tokenizer of its own. Its drafts are checked later.
        return self._mask(self._tracks(call, speller, sequences), scores, speller, call)

    def _tracks(self, call: Call, speller: Speller, sequences: list[list[int]]) -> list[Track]:
        key = id(call.config)
        if key not in self._rows:
            weakref.finalize(call.config, self._rows.pop, key, None)
            numbers = self._setup.numbers(len(call.prompts), call.rows_per_prompt)
            budget = None if self._budget is None else min(self._budget, call.room)
            self._rows[key] = [
                self._start(number, speller, prompt, budget)
                for number, prompt in zip(numbers, call.prompts.tolist(), strict=True)
            ]
        tracks = self._rows[key] = followed(self._rows[key], sequences)
        return tracks

    def _start(self, number: int, speller: Speller, prompt: list[int], budget: int | None) -> Track:
        turn, plan = self._setup.turn(number), b""
        with naming(self._setup.place(number)):
            prefill = self._setup.prefill(number, prompt, speller).encode()
            state = turn.constraint.state_after(speller.vocab, prefill)
            state = turn.budgeted(state, speller, prefill, budget)
            if budget is not None:
                room = self._budget_name(budget)
                plan = first_plan(state, speller, budget, turn.constraint.limits, room)
        return Track(number, state, speller, prompt, budget, plan)

    def _budget_name(self, budget: int | None) -> str:
        return f"{'max_tokens' if budget == self._budget else 'max_new_tokens'}={budget}"

    def _mask(
        self, tracks: list[Track], scores: Tensor, speller: Speller, call: Call | None
    ) -> Tensor:
        stops = call.eos_ids if call is not None and call.eos_ids else speller.vocab.eos_ids
        masks = np.zeros((len(tracks), speller.vocab.mask_words), np.int32)
        for track, mask in zip(tracks, masks, strict=True):
            if track.is_writing:
                track.fill_mask(mask)
            else:
                _allow_only([token for token in stops if token < len(speller.vocab)], mask)
        masked = _masked(scores, masks)
        if self._budget is None:
            return masked
        for track, mask, row in zip(tracks, masks, masked, strict=True):
            if track.is_writing:
                self._keep_to_budget(track, mask, row, _candidates(call))
        return _masked(scores, masks)

    def _keep_to_budget(self, track: Track, mask: Mask, scores: Tensor, count: int) -> None:
        """The choice is made after this, so every token that is left must have been checked."""
        best = scores.topk(min(count + _SPARE_TRIES, len(scores)))
        ranked = best.indices[best.values > -np.inf].tolist()
        kept = track.finishing(ranked, count)
        _allow_only(kept, mask)
        if ranked and ranked[0] not in kept:
            message = f"an answer is being closed early to fit {self._budget_name(track.budget)}"
            warnings.warn(message, stacklevel=1)


def _require_tables(input_ids: Tensor, scores: Tensor) -> None:
    import torch

    for name, given in (("input_ids", input_ids), ("scores", scores)):
        if not isinstance(given, torch.Tensor):
            raise UsageError(f"must be a torch tensor, not {type(given).__name__}", name)
    if input_ids.ndim != 2 or scores.ndim != 2 or len(input_ids) != len(scores):
        shapes = f"{tuple(input_ids.shape)} and {tuple(scores.shape)}"
        raise UsageError(f"takes [rows, length] ids and [rows, vocabulary] scores: {shapes}")


def _continues(input_ids: Tensor, prompts: Tensor) -> bool:
    return input_ids[:, : prompts.shape[1]].equal(prompts.to(input_ids.device))


def _candidates(call: Call | None) -> int:
    """How many of a row's best tokens the loop may choose from."""
    if call is None:
        return _CANDIDATES
    config = call.config
    beams = (config.num_beams or 1) * (1 + len(call.eos_ids))
    return max(beams, (config.top_k or _CANDIDATES) if config.do_sample else 1)


def _allow_only(tokens: Sequence[int], mask: Mask) -> None:
    mask[:] = 0
    for token in tokens:
        mask.view(np.uint32)[token >> 5] |= 1 << (token & 31)


def _masked(scores: Tensor, masks: Mask) -> Tensor:
    """A copy, since prompt lookup passes the same scores again."""
    from ..accel import apply_mask  # imports torch

    masked = scores.clone()
    apply_mask(masked, masks)
    for row in (masked.amax(dim=1) == -np.inf).nonzero().flatten().tolist():
        masked[row] = _OVERRULED
        apply_mask(masked[row], masks[row])
    return masked
