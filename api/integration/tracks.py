"""One row's place in its constraint, which follows the row's tokens forwards and back.

Under a budget that it must keep to, each place has a plan that finishes the text in the tokens
that are left, and only tokens that lead to another such place are offered.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from itertools import islice

from ..grammar import GramrailError, LimitError
from ..sampler.budget.completions import shortest_plan
from ..sampler.encoding import Speller, shared_length
from ..sampler.protocols import Mask, State


class Track:
    def __init__(
        self,
        number: int,
        state: State,
        speller: Speller,
        prompt: list[int],
        prefill: str,
        budget: int | None,
        plan: bytes,
    ) -> None:
        self.number = number
        """That of its constraint."""
        self.prompt = prompt
        self.prefill = prefill
        self.key = hash(tuple(prompt))
        self.answer: list[int] = []
        self.budget = budget
        self.has_strayed = False
        """Whether its last move was a leap of several tokens that no answer could have made."""
        self._state = state
        self._speller = speller
        self._plans = [plan]
        """One before the first token, and one after each that the state has taken."""

    def fork(self) -> Track:
        twin = copy(self)
        twin._state, twin._plans = self._state.fork(), self._plans.copy()
        return twin

    @property
    def is_writing(self) -> bool:
        """False after an end-of-text id, and after a token that was never offered."""
        return len(self._plans) > len(self.answer)

    @property
    def is_broken(self) -> bool:
        """Whether the row left the constraint, as a rejected draft or a dead beam does."""
        if self.is_writing:
            return False
        ending = self.answer[len(self._plans) - 1]
        return not (ending in self._speller.vocab.eos_ids and self._state.is_complete)

    def may_stop(self, is_wrapped_up: bool) -> bool:
        """Whether it is an answer without an end of text. If it could go on, it may be cut."""
        state = self._state
        return self.is_writing and state.is_complete and (is_wrapped_up or not state.next_bytes())

    def leads_to(self, sequence: list[int]) -> bool:
        """Whether `sequence` is at most one token past a place where this track has been."""
        start = len(self.prompt)
        return (
            sequence[start:-1] == self.answer[: max(len(sequence) - start - 1, 0)]
            and sequence[:start] == self.prompt
        )

    def follow(self, sequence: list[int]) -> None:
        answer, is_leap = sequence[len(self.prompt) :], not self.leads_to(sequence)
        kept = min(shared_length(self.answer, answer), len(self._plans) - 1)
        self._state.rollback(len(self._plans) - 1 - kept)
        del self._plans[kept + 1 :]
        self.answer = answer
        for token in answer[kept:]:
            plan = self._advance(token)
            if plan is None:
                break
            self._plans.append(plan)
        ends_well = set(answer[len(self._plans) :]).issubset(self._speller.vocab.eos_ids)
        self.has_strayed = is_leap and (self.is_broken or not ends_well)

    def fill_mask(self, row: Mask) -> None:
        self._state.fill_mask(row)
        if not row.any():
            text = self._speller.bytes_of(self.answer).decode(errors="replace")
            raise GramrailError(f"no token of this model can follow {text[-60:]!r}")

    def finishing(self, ranked: Iterable[int], count: int) -> list[int]:
        """The first `count` of `ranked` after which the text can finish, and the plan's own."""
        own = (self._speller.fewest(self._plans[-1], self._state) or [])[:1]
        own += self._speller.prefixes(self._plans[-1])
        ends = self._speller.vocab.eos_ids if self._state.is_complete else ()
        best = islice(filter(self._can_finish_after, ranked), count)
        return [*best, *filter(self._can_finish_after, own), *ends]

    def _can_finish_after(self, token: int) -> bool:
        if self._advance(token) is None:
            return False
        self._state.rollback(1)
        return True

    def _advance(self, token: int) -> bytes | None:
        """The plan after `token`. If there is none, the state stays as it was."""
        if token in self._speller.vocab.eos_ids or not self._state.advance(token):
            return None
        if self.budget is None:
            return b""
        room, written = self.budget - len(self._plans), self._speller.bytes_of([token])
        earlier, rest = self._plans[-1], self._plans[-1][len(written) :]
        if earlier.startswith(written) and self._speller.fits(rest, room, self._state):
            return rest
        with suppress(LimitError):  # The earlier plan still stands.
            plan = shortest_plan(self._state)
            if plan is not None and self._speller.fits(plan, room, self._state):
                return plan
        self._state.rollback(1)
        return None
