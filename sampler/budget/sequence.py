"""The tokens of one answer, split at a checkpoint from which it can always be finished.

Text before the checkpoint is final. Text after it is on trial: it may overrun the budget or
lead nowhere, and `retreat` then takes it back.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from ...grammar import LimitError
from ..encoding import Speller, unfinished_bytes
from ..protocols import State
from ..results import Origin
from .completions import shortest_plan

RESERVE = 16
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
        self.final_bytes = self.final_length = 0
        self._speller = speller
        self._start = len(prompt)
        self._end = len(prompt) + budget

    @property
    def tokens(self) -> list[int]:
        """The answer."""
        return self.sequence[self._start :]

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

    def cut(self, length: int) -> None:
        """Keeps the first `length` tokens of the answer."""
        dropped = self.sequence[self._start + length :]
        self.state.rollback(len(dropped))
        del self.origins[length:], self.sequence[self._start + length :]
        del self.text[len(self.text) - len(self._speller.bytes_of(dropped)) :]

    def retreat(self) -> None:
        self.cut(self.final_length)

    def find_plan(self) -> bytes | None:
        """A plan from the end of the text that fits the room, if one is at hand."""
        with suppress(LimitError):  # The text then stays on trial; the checkpoint has a plan.
            plan = shortest_plan(self.state)
            if plan is not None and self.fits(plan):
                return plan
        return self.rest_of_plan()

    def rest_of_plan(self) -> bytes | None:
        """What is left of the checkpoint's plan, if the text has kept to it and it still fits."""
        trial = self.text[self.final_bytes :]
        rest = self.plan[len(trial) :]
        return rest if self.plan.startswith(trial) and self.fits(rest) else None

    def fits(self, plan: bytes, spare: int = 0) -> bool:
        """Whether `plan` can follow the text and leave so many tokens unused."""
        return self._speller.fits(plan, self.room - spare, self.state)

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
            or self.fits(plan, RESERVE)
        )

    def commit(self, plan: bytes) -> None:
        """Moves the checkpoint to the end of the text."""
        self.plan = plan
        self.final_bytes = len(self.text)
        self.final_length = len(self.origins)
