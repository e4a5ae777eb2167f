"""The decode loop. Its text is always valid, and never longer than the budget.

The model first decodes as if there were no budget, so an answer that fits is never altered.
When it overruns, or reaches a dead end, the loop returns to the sequence's checkpoint, bans
every token there that has no way to finish, and lets the model choose among the rest. What it
writes after an overrun may be filler, and is not streamed.
"""

from __future__ import annotations

import codecs
from collections.abc import Callable, Generator, Iterator
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal, TypeVar, TypeVarTuple

import numpy as np

from .batching import Seat
from .budget.sequence import TokenSequence
from .encoding import TokenEncoder
from .fast_forward import forced_tokens
from .protocols import Mask, Pick, Scorer
from .results import FinishReason, Origin, Stats
from .sampling import Sampler
from .speculation.verifier import Verifier

if TYPE_CHECKING:
    from torch import Tensor

_Given = TypeVarTuple("_Given")
_Decision = TypeVar("_Decision")

_FAVOURITES_TRIED = 32
"""How many of the model's best tokens are tried after a retreat, beside the completion's own."""


class Decoding:
    """One run of the loop."""

    def __init__(
        self,
        sequence: TokenSequence,
        scorer: Scorer,
        sampler: Sampler,
        encoder: TokenEncoder,
        fast_forward: bool,
        verifier: Verifier | None = None,
    ) -> None:
        self._sequence = sequence
        self._state = sequence.state
        self._scorer = scorer
        self._sampler = sampler
        self._pick: Pick = sampler.choose
        self._encoder = encoder
        self._fast_forward = fast_forward
        self._verifier = verifier
        self._mask = np.empty(encoder.vocab.mask_words, dtype=np.int32)
        self._eos_ids = encoder.vocab.eos_ids
        self._done = False
        self.unfinished: bytes | None = None
        """The text as it stood when it first overran."""
        self._intended: bytes | None = None
        """The text without a budget, if the model had settled it by the time it overran."""
        self.stats = Stats(prompt_tokens=len(sequence.ids))

    @property
    def text(self) -> bytes:
        return bytes(self._sequence.text)

    @property
    def _overran(self) -> bool:
        return self.unfinished is not None

    @property
    def tokens(self) -> list[int]:
        return self._sequence.tokens

    @property
    def origins(self) -> list[Origin]:
        return self._sequence.origins

    @property
    def finish_reason(self) -> FinishReason:
        altered = self._overran and self.text != self._intended
        return "closed" if altered else "stop"

    @property
    def guarantee(self) -> Literal["local", "valid"]:
        """Forcing text, closing it and backing up all depart from plain masked sampling."""
        departed = self._overran or self.stats.dead_ends or "forced" in self.origins
        return "valid" if departed else "local"

    @property
    def log_weight(self) -> float:
        return 0.0

    def parser(self, parse: Callable[[str], Any]) -> Callable[[str], Any]:
        """What gives the finished text's value."""
        return parse

    def run(self) -> Iterator[str]:
        """Yields the model's text as it becomes final, and "" where it waits for a batch."""
        yield from self._pieces()
        self._tally()

    def _pieces(self) -> Iterator[str]:
        sequence, stats = self._sequence, self.stats
        # Only free text can hold bytes that are not UTF-8.
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        while not self._done:
            shown, passes, started = sequence.final_bytes, self._scorer.passes, perf_counter()
            yield from self._step()
            stats.seconds += perf_counter() - started
            stats.model_passes += self._scorer.passes - passes
            if not stats.first_token_seconds and (stats.model_passes or self._done):
                stats.first_token_seconds = stats.seconds
            final = b"" if self._overran else sequence.text[shown : sequence.final_bytes]
            if piece := decoder.decode(final):
                yield piece

    def _tally(self) -> None:
        stats = self.stats
        stats.tokens = len(self.tokens)
        stats.forced_tokens = self.origins.count("forced")
        stats.drafted_tokens = self.origins.count("drafted")
        if self._verifier is not None:
            stats.reused_tokens = self._verifier.reused_tokens
            stats.draft_seconds = self._verifier.draft_seconds
            stats.model_seconds -= stats.draft_seconds
        stats.mask_seconds = stats.seconds - stats.model_seconds - stats.draft_seconds

    def _step(self) -> Iterator[str]:
        if self._state.is_complete and not self._state.next_bytes():
            self._finish()
        elif self._fast_forward and (
            forced := forced_tokens(self._state, self._encoder, self._sequence.ids)
        ):
            self._write(forced, "forced")
        elif (choice := (yield from self._choose())) is None:
            self.stats.dead_ends += 1
            self._recover(closing=False)
        elif choice[0] in self._eos_ids:
            self._finish()
        else:
            self._write([choice[0]], choice[1])

    def _choose(self) -> Generator[str, None, tuple[int, Origin] | None]:
        """None at a dead end."""
        verifier, sequence = self._verifier, self._sequence
        if isinstance(seat := self._scorer, Seat):
            started = perf_counter()
            seat.request(sequence.ids, self._state)
            yield ""
            self.stats.model_seconds += perf_counter() - started
            self._mask[:] = seat.mask
            return self._sample() if seat.mask.any() else None
        if verifier is None:
            return self._sample() if self._fill_mask() else None
        self._timed(verifier.launch, sequence)
        return self._timed(verifier.choose, sequence, self._mask) if self._fill_mask() else None

    def _sample(self) -> tuple[int, Origin] | None:
        token = self._ask_model(self._pick)
        return None if token is None else (token, "sampled")

    def _write(self, tokens: list[int], origin: Origin) -> None:
        sequence, forced = self._sequence, origin == "forced"
        sequence.extend(tokens, origin)
        completion = self._find_completion()
        if completion is not None:
            if sequence.is_good_ending(
                completion, b"" if forced else self._encoder.bytes_of(tokens)
            ):
                sequence.commit(completion)
        elif sequence.room < 0 or self._overran:
            self._note_overrun()
            self._recover(closing=True)

    def _find_completion(self) -> bytes | None:
        return self._sequence.find_completion()

    def _note_overrun(self) -> None:
        if not self._overran:
            self.unfinished, self._intended = self.text, self._settled_text()

    def _settled_text(self) -> bytes | None:
        """The whole text, if no choice is left to make."""
        ahead = self._state.fork()
        rest = ahead.forced_bytes()
        ahead.advance_bytes(rest)
        return None if ahead.next_bytes() else self.text + rest

    def _recover(self, closing: bool) -> None:
        """Goes back to the checkpoint, and on from there by one token that is known to be safe."""
        sequence = self._sequence
        sequence.retreat()
        if not sequence.completion and (closing or sequence.room == 0):
            self._finish()
            return
        spelling = self._encoder.fewest(sequence.completion, self._state) or []
        sure = spelling[:1]
        forced = self._fast_forward and self._is_forced(sure)
        for token in sure if forced else self._favourites(sure):
            if token in self._eos_ids:
                if sequence.completion:  # A check wants more text, though the grammar does not.
                    continue
                self._finish()
                return
            sequence.extend([token], "forced" if forced else "sampled")
            completion = self._find_completion()
            if completion is not None and (
                not closing or len(completion) < len(sequence.completion) or token in sure
            ):
                sequence.commit(completion)
                return
            sequence.retreat()
        raise AssertionError("the completion's own first token was refused")

    def _is_forced(self, tokens: list[int]) -> bool:
        return bool(tokens) and self._state.forced_bytes().startswith(
            self._encoder.bytes_of(tokens)
        )

    def _favourites(self, sure: list[int]) -> list[int]:
        """The model's best tokens and those that follow the completion, in the model's order."""
        self._fill_mask()
        ranked = self._ask_model(self._sampler.rank)
        planned = self._encoder.prefixes(self._sequence.completion)
        kept = np.isin(ranked, [*planned, *sure, *self._eos_ids])
        kept[:_FAVOURITES_TRIED] = True
        return [int(token) for token in ranked[kept]]

    def _finish(self) -> None:
        self._sequence.commit(b"")
        self._done = True

    def _fill_mask(self) -> bool:
        """Whether any token is allowed."""
        self._state.fill_mask(self._mask)
        return bool(self._mask.any())

    def _ask_model(self, decide: Callable[[Tensor, Mask], _Decision]) -> _Decision:
        logits = self._timed(self._scorer.logits, self._sequence.ids)
        return self._timed(decide, logits, self._mask)

    def _timed(self, work: Callable[[*_Given], _Decision], *arguments: *_Given) -> _Decision:
        started = perf_counter()
        decision = work(*arguments)
        self.stats.model_seconds += perf_counter() - started
        return decision
