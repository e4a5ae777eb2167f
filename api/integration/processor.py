"""`LogitsProcessor`: masks for transformers' loops. State follows each row's tokens."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ..batches import RowConstraint, naming
from ..constraints import ConstraintKeywords
from ..sampler.budget.search import first_plan
from ..sampler.errors import UsageError
from ..sampler.options import require_integer
from ..sampler.protocols import Mask
from ..sampler.spelling import Speller
from .calls import Call, running_call
from .setup import Setup
from .tracks import Track

if TYPE_CHECKING:
    from torch import Tensor

_OVERRULED = -1e4
"""The score of allowed tokens when other processors have ruled them all out."""
_CANDIDATES = 256
_SPARE_TRIES = 32

_Rows = list[tuple[int, Track]]
"""Each row's track, with the number of its constraint."""


class LogitsProcessor:
    """Holds transformers' `generate` and pipelines to a constraint. Reuse it freely.

    Give one constraint, or `constraints` with one for each prompt of a batch. `max_tokens` makes
    every answer finish within that many tokens. `prefill` is the start of the answer, if the
    prompt ends with it; in a chat it is found without being told. `eos_ids` end a text, as well
    as those of the tokenizer and of the call.
    """

    supports_continuous_batching = False

    def __init__(
        self,
        tokenizer: Any,
        *,
        constraints: Iterable[RowConstraint] | None = None,
        max_tokens: int | None = None,
        prefill: str | Sequence[str] | None = None,
        eos_ids: Iterable[int] | int = (),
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
        self._rows: dict[int | None, _Rows] = {}
        """For each call in progress. Loops of the user's own share the entry None."""

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if input_ids.ndim != 2 or scores.ndim != 2 or len(input_ids) != len(scores):
            shapes = f"{tuple(input_ids.shape)} and {tuple(scores.shape)}"
            raise UsageError(f"takes [rows, length] ids and [rows, vocabulary] scores: {shapes}")
        call = running_call()
        if call is not None and call.is_drafting and not _continues(input_ids, call.prompts):
            return scores  # The assistant has a tokenizer of its own. Its drafts are checked later.
        speller = self._setup.speller(() if call is None else call.eos_ids, scores.shape[1])
        tracks = self._tracks(call, speller, input_ids.tolist())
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

    def _tracks(
        self, call: Call | None, speller: Speller, sequences: list[list[int]]
    ) -> list[Track]:
        key = None if call is None else id(call.config)
        if call is not None and key not in self._rows:
            weakref.finalize(call.config, self._rows.pop, key, None)
            self._rows[key] = self._start(speller, call.prompts.tolist(), call.rows_per_prompt)
        rows = _followed(self._rows.get(key, []), sequences, is_sure=call is not None)
        if rows is None:
            if call is not None:
                raise UsageError(
                    "the rows do not go on from the prompts of `generate`", "input_ids"
                )
            rows = self._start(speller, sequences, None)
        self._rows[key] = rows
        return [track for _, track in rows]

    def _start(self, speller: Speller, prompts: list[list[int]], copies: int | None) -> _Rows:
        rows = []
        for prompt, number in zip(prompts, self._setup.numbers(len(prompts), copies), strict=True):
            with naming(self._setup.place(number)):
                turn, prefill = (
                    self._setup.turn(number),
                    self._setup.prefill(number, prompt, speller),
                )
                constraint, plan = turn.constraint, b""
                state = constraint.state_after(speller.vocab, prefill.encode())
                state = turn.budgeted(state, speller, prefill.encode(), self._budget)
                if self._budget is not None:
                    room = f"max_tokens={self._budget}"
                    plan = first_plan(state, speller, self._budget, constraint.limits, room)
            rows.append((number, Track(state, speller, prompt, self._budget, plan)))
        return rows

    def _keep_to_budget(self, track: Track, mask: Mask, scores: Tensor, count: int) -> None:
        """The choice is made after this, so every token that is left must have been checked."""
        best = scores.topk(min(count + _SPARE_TRIES, len(scores)))
        ranked = best.indices[best.values > -np.inf].tolist()
        kept = track.finishing(ranked, count)
        _allow_only(kept, mask)
        if ranked[0] not in kept:
            message = f"an answer is being closed early to fit max_tokens={self._budget}"
            warnings.warn(message, stacklevel=1)


def _followed(earlier: _Rows, sequences: list[list[int]], is_sure: bool) -> _Rows | None:
    """The rows, moved to `sequences`; or None if these are the prompts of another call."""
    parents = [
        next(_parents(earlier, row, each, is_sure), None) for row, each in enumerate(sequences)
    ]
    rows: _Rows = []
    for row, parent in enumerate(parents):
        if parent is None:
            return None
        number, track = earlier[parent]
        rows.append((number, track.fork() if parent in parents[row + 1 :] else track))
    for (_, track), sequence in zip(rows, sequences, strict=True):
        track.follow(sequence)
    return rows if is_sure or not all(track.is_broken for _, track in rows) else None


def _parents(earlier: _Rows, row: int, sequence: list[int], is_sure: bool) -> Iterator[int]:
    """Rows from which `sequence` may have come. Equal prompts may differ in their constraint."""
    own = earlier[row][0] if row < len(earlier) else None
    order = sorted(range(len(earlier)), key=lambda at: (at != row, earlier[at][0] != own))
    yield from (at for at in order if earlier[at][1].leads_to(sequence))
    if is_sure and own is not None:
        prompt = earlier[row][1].prompt
        if sequence[: len(prompt)] == prompt:
            yield row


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
