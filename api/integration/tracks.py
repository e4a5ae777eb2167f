"""One row's place in its constraint, which follows the row's tokens forwards and back.

Under a budget that it must keep to, each place has a completion that finishes the text in the
tokens that are left, and only tokens that lead to another such place are offered.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from itertools import islice

from ..grammar import GramrailError, LimitError
from ..sampler.budget.completions import shortest_completion
from ..sampler.encoding import TokenEncoder, shared_length
from ..sampler.first_space import unspaced
from ..sampler.protocols import Mask, State


class Track:
    def __init__(
        self,
        number: int,
        state: State,
        encoder: TokenEncoder,
        prompt: list[int],
        prefill: str,
        drops_space: bool,
        budget: int | None,
        completion: bytes,
    ) -> None:
        self.number = number
        """That of its constraint."""
        self.prompt = prompt
        self._prefill, self._drops_space = prefill, drops_space
        self.key = hash(tuple(prompt))
        self.answer: list[int] = []
        self.budget = budget
        self.has_strayed = False
        """Whether its last move was a leap of several tokens that no answer could have made."""
        self._state = state
        self._encoder = encoder
        self._completions = [completion]
        """One before the first token, and one after each that the state has taken."""

    def fork(self) -> Track:
        twin = copy(self)
        twin._state, twin._completions = self._state.fork(), self._completions.copy()
        return twin

    @property
    def is_writing(self) -> bool:
        """False after an end-of-text id, and after a token that was never offered."""
        return len(self._completions) > len(self.answer)

    @property
    def is_broken(self) -> bool:
        """Whether the row left the constraint, as a rejected draft or a dead beam does."""
        if self.is_writing:
            return False
        ending = self.answer[len(self._completions) - 1]
        return not (ending in self._encoder.vocab.eos_ids and self._state.is_complete)

    def text_of(self, answer: list[int]) -> str:
        text = self._prefill + self._encoder.bytes_of(answer).decode(errors="replace")
        return unspaced(text) if self._drops_space else text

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
        kept = min(shared_length(self.answer, answer), len(self._completions) - 1)
        self._state.rollback(len(self._completions) - 1 - kept)
        del self._completions[kept + 1 :]
        self.answer = answer
        for token in answer[kept:]:
            completion = self._advance(token)
            if completion is None:
                break
            self._completions.append(completion)
        ends_well = set(answer[len(self._completions) :]).issubset(self._encoder.vocab.eos_ids)
        self.has_strayed = is_leap and (self.is_broken or not ends_well)

    def fill_mask(self, row: Mask) -> None:
        self._state.fill_mask(row)
        if not row.any():
            text = self.text_of(self.answer)
            raise GramrailError(f"no token of this model can follow {text[-60:]!r}")

    def finishing(self, ranked: Iterable[int], count: int) -> list[int]:
        """The first `count` of `ranked` after which the text can finish, and the completion's
        own."""
        own = (self._encoder.fewest(self._completions[-1], self._state) or [])[:1]
        own += self._encoder.prefixes(self._completions[-1])
        ends = self._encoder.vocab.eos_ids if self._state.is_complete else ()
        best = islice(filter(self._can_finish_after, ranked), count)
        return [*best, *filter(self._can_finish_after, own), *ends]

    def _can_finish_after(self, token: int) -> bool:
        if self._advance(token) is None:
            return False
        self._state.rollback(1)
        return True

    def _advance(self, token: int) -> bytes | None:
        """The completion after `token`. If there is none, the state stays as it was."""
        if token in self._encoder.vocab.eos_ids or not self._state.advance(token):
            return None
        if self.budget is None:
            return b""
        room, written = self.budget - len(self._completions), self._encoder.bytes_of([token])
        earlier, rest = self._completions[-1], self._completions[-1][len(written) :]
        if earlier.startswith(written) and self._encoder.fits(rest, room, self._state):
            return rest
        with suppress(LimitError):  # The earlier completion still stands.
            completion = shortest_completion(self._state)
            if completion is not None and self._encoder.fits(completion, room, self._state):
                return completion
        self._state.rollback(1)
        return None
