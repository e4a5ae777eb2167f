"""The tokens of one answer, split at a checkpoint from which it can always be finished.

Text before the checkpoint is final. Text after it is on trial: it may overrun the budget or
lead nowhere, and `retreat` then takes it back.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ...grammar import LimitError
from ..protocols import State
from ..results import Origin
from ..spelling import Speller, unfinished_bytes
from .plans import shortest_plan

_RESERVE = 16
"""Spare tokens below which punctuation alone no longer moves the checkpoint."""


class Transcript:
    def __init__(
        self, state: State, speller: Speller, prompt: Sequence[int], budget: int, plan: bytes
    ) -> None:
        self.state = state
        self.sequence = list(prompt)
        """The prompt and then the answer."""
        self.origins: list[Origin] = []
        self.text = bytearray()
        self.plan = plan
        """Finishes the text from the checkpoint, within the budget."""
        self.final_bytes = 0
        self._speller = speller
        self._end = len(prompt) + budget
        self._final_length = len(prompt)

    @property
    def room(self) -> int:
        return self._end - len(self.sequence)

    def extend(self, tokens: Sequence[int], origin: Origin) -> None:
        for token in tokens:
            accepted = self.state.advance(token)
            assert accepted, "a token was chosen outside the mask"
        self.sequence += tokens
        self.text += self._speller.bytes_of(tokens)
        self.origins += [origin] * len(tokens)

    def retreat(self) -> None:
        trial = len(self.sequence) - self._final_length
        self.state.rollback(trial)
        del self.origins[len(self.origins) - trial :]
        del self.sequence[self._final_length :]
        del self.text[self.final_bytes :]

    def find_plan(self) -> bytes | None:
        """A plan from the end of the text that fits the room, if one is at hand."""
        with suppress(LimitError):  # The text then stays on trial; the checkpoint has a plan.
            plan = shortest_plan(self.state)
            if plan is not None and self._speller.fits(plan, self.room):
                return plan
        trial = self.text[self.final_bytes :]
        rest = self.plan[len(trial) :]
        return rest if self.plan.startswith(trial) and self._speller.fits(rest, self.room) else None

    def is_good_ending(self, plan: bytes, chosen: bytes) -> bool:
        """Whether the text, whose last bytes the model has `chosen`, reads well closed by `plan`.

        It does not after half a character, or after punctuation that opens an item or a member
        for which there may be no room.
        """
        if unfinished_bytes(self.text):
            return False
        return (
            len(plan) < max(len(self.plan), 1)
            or any(byte >= 0x80 or chr(byte).isalnum() for byte in chosen)
            or self._speller.fits(plan, self.room - _RESERVE)
        )

    def commit(self, plan: bytes) -> None:
        """Moves the checkpoint to the end of the text."""
        self.plan = plan
        self.final_bytes = len(self.text)
        self._final_length = len(self.sequence)
