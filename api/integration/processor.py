"""`LogitsProcessor`: masks for transformers' loops. State follows each row's tokens."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ..automata.locks import FreedByFork
from ..calls.answers import built_value, overrun
from ..calls.batches import RowConstraint, naming
from ..calls.constraints import ConstraintKeywords
from ..sampler.budget.search import first_completion
from ..sampler.checking.check import excerpt
from ..sampler.encoding import TokenEncoder
from ..sampler.errors import OutputError, UsageError
from ..sampler.options import require_integer
from ..sampler.protocols import Mask, allow_only
from .calls import Call, refuse_paged_calls, running_call
from .endings import Endings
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

    Give one constraint, or `constraints` with one for each prompt of a batch. An answer that
    does not end within `max_tokens` or the call's own limit, or that validators refuse, raises
    `OutputError`; `best_effort=True` wraps it up in time instead. `prefill` is the start of the
    answer, if the prompt ends with it; in a chat, or if it is JSON, it is found without being told.
    `eos_ids` end a text, as well as those of the tokenizer and of the call.
    """

    supports_continuous_batching = False

    def __init__(
        self,
        tokenizer: Any,
        *,
        constraints: Iterable[RowConstraint] | None = None,
        max_tokens: int | None = None,
        best_effort: bool = False,
        prefill: str | Sequence[str] | None = None,
        eos_ids: Iterable[int] | int | None = None,
        **constraint: Unpack[ConstraintKeywords],
    ) -> None:
        if max_tokens is not None:
            require_integer("max_tokens", max_tokens, least=0)
        setup = Setup(tokenizer, constraint, constraints, prefill, eos_ids)
        self._begin(setup, max_tokens, best_effort)
        refuse_paged_calls(LogitsProcessor)

    @classmethod
    def _of(cls, setup: Setup, best_effort: bool) -> LogitsProcessor:
        processor = cls.__new__(cls)
        processor._begin(setup, None, best_effort)
        return processor

    def _begin(self, setup: Setup, max_tokens: int | None, best_effort: bool) -> None:
        if any(not check.is_final for check in setup.checks):
            raise UsageError("needs a loop that can back up, which transformers' cannot", "check")
        self._setup = setup
        self._max_tokens = max_tokens
        self._best_effort = best_effort
        self._rows: dict[int, list[Track]] = {}
        """For each call of `generate` that is in progress."""
        self._own_loops = OwnLoops()

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        _require_tables(input_ids, scores)
        call, sequences = running_call(), input_ids.tolist()
        encoder = self._setup.encoder(() if call is None else call.eos_ids, scores.shape[1])
        if call is None:

            def start(row: int) -> Track:
                number = self._setup.numbers(len(sequences), None)[row]
                return self._start(number, encoder, sequences[row], self._max_tokens)

            with _OWN_LOOPS_LOCK:
                tracks = self._own_loops.step(sequences, start)
                masked = self._mask(tracks, scores, encoder, None)
                self._judge_own_loop(tracks, masked, encoder)
                return masked
        if call.is_drafting and not _continues(input_ids, call.prompts):
            return scores  # The assistant has a tokenizer of its own. Its drafts are checked later.
        return self._mask(self._tracks(call, encoder, sequences), scores, encoder, call)

    def _tracks(self, call: Call, encoder: TokenEncoder, sequences: list[list[int]]) -> list[Track]:
        key = id(call.config)
        if key not in self._rows:
            weakref.finalize(call.config, self._rows.pop, key, None)
            numbers = self._setup.numbers(len(call.prompts), call.rows_per_prompt)
            most = self._max_tokens
            budget = call.room if most is None else min(most, call.room)
            self._rows[key] = [
                self._start(number, encoder, prompt, budget)
                for number, prompt in zip(numbers, call.prompts.tolist(), strict=True)
            ]
            starts, ends = [each.fork() for each in self._rows[key]], encoder.vocab.eos_ids
            endings = Endings(
                call,
                frozenset(ends),
                most,
                lambda row, answer: self._fault(starts[row], answer, encoder, budget),
            )
            # The loops look the length up in this list.
            lengths = [each for each in call.criteria if hasattr(each, "max_length")]
            call.criteria[:] = [*lengths, endings]
        tracks = self._rows[key] = followed(self._rows[key], sequences)
        return tracks

    def _start(
        self, number: int, encoder: TokenEncoder, prompt: list[int], budget: int | None
    ) -> Track:
        turn, completion = self._setup.turn(number), b""
        with naming(self._setup.place(number)):
            prefill = self._setup.prefill(number, prompt, encoder)
            spacing = self._setup.spacing(prompt, encoder)
            state, drops_space = turn.constraint.start(encoder.vocab, prefill, spacing)
            state = turn.budgeted(state, encoder, prefill.encode(), budget)
            if budget is not None:
                room = f"{self._option(budget)}={budget}"
                completion = first_completion(state, encoder, budget, turn.constraint.limits, room)
        kept_to = budget if self._best_effort else None
        return Track(number, state, encoder, prompt, prefill, drops_space, kept_to, completion)

    def _option(self, budget: int | None) -> str:
        return "max_tokens" if budget == self._max_tokens else "max_new_tokens"

    def _fault(
        self, start: Track, answer: list[int], encoder: TokenEncoder, budget: int | None
    ) -> OutputError | None:
        """What is wrong with an answer that has ended, with an end of text or by being stopped."""
        track, turn = start.fork(), self._setup.turn(start.number)
        track.follow(track.prompt + answer)
        has_ended = answer[-1] in encoder.vocab.eos_ids
        written = answer[:-1] if has_ended else answer
        text = track.text_of(written)
        is_whole = not track.is_broken if has_ended else track.may_stop(self._best_effort)
        fits = is_whole and (budget is None or len(written) <= budget)
        try:
            with naming(self._setup.place(start.number)):
                if not (fits or turn.may_be_cut(text)):
                    if not has_ended and budget is not None and len(written) < budget:
                        raise OutputError(
                            "a stopping criterion, such as max_time or stop_strings, cut the answer"
                            f" off at {excerpt(text)}; relax it or leave it out"
                        )
                    option = self._option(budget)
                    raise overrun(turn, text, f"{option}={budget}", f"raise {option}")
                built_value(turn.constraint, text)
        except OutputError as error:
            return error
        return None

    def _judge_own_loop(self, tracks: list[Track], masked: Tensor, encoder: TokenEncoder) -> None:
        """No such loop says what it draws, so each row's best token stands for that."""
        for track, token in zip(tracks, masked.argmax(dim=1).tolist(), strict=True):
            is_last = token in encoder.vocab.eos_ids or len(track.answer) == self._max_tokens
            if track.is_writing and is_last:
                answer = [*track.answer, token]
                if error := self._fault(track, answer, encoder, self._max_tokens):
                    raise error

    def _mask(
        self, tracks: list[Track], scores: Tensor, encoder: TokenEncoder, call: Call | None
    ) -> Tensor:
        stops = call.eos_ids if call is not None and call.eos_ids else encoder.vocab.eos_ids
        masks = np.zeros((len(tracks), encoder.vocab.mask_words), np.int32)
        for track, mask in zip(tracks, masks, strict=True):
            if track.is_writing:
                track.fill_mask(mask)
            else:
                allow_only([token for token in stops if token < len(encoder.vocab)], mask)
        masked = _masked(scores, masks)
        if not self._best_effort:
            return masked
        for track, mask, row in zip(tracks, masks, masked, strict=True):
            if track.is_writing and track.budget is not None:
                _keep_to_budget(track, mask, row, _candidates(call))
        return _masked(scores, masks)


def _keep_to_budget(track: Track, mask: Mask, scores: Tensor, count: int) -> None:
    """The choice is made after this, so every token that is left must have been checked."""
    best = scores.topk(min(count + _SPARE_TRIES, len(scores)))
    allow_only(track.finishing(best.indices[best.values > -np.inf].tolist(), count), mask)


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


def _masked(scores: Tensor, masks: Mask) -> Tensor:
    """A copy, since prompt lookup passes the same scores again."""
    from ..accel import apply_mask  # imports torch

    masked = scores.clone()
    apply_mask(masked, masks)
    for row in (masked.amax(dim=1) == -np.inf).nonzero().flatten().tolist():
        masked[row] = _OVERRULED
        apply_mask(masked[row], masks[row])
    return masked
