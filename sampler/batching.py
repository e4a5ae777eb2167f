"""Decodes several answers in step, so that they share the model's passes.

Each row runs the ordinary loop, which pauses before a choice. When all have paused, one pass is
launched for them, and their masks are filled while it runs.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from ..automata import fill_masks
from .errors import OutputError
from .protocols import Mask, State
from .results import Stream

if TYPE_CHECKING:
    from torch import Tensor

ScoreRows = Callable[[Mapping[int, list[int]]], Mapping[int, "Tensor"]]


class Seat:
    """One row's scorer."""

    def __init__(self, run_pass: Callable[[], None], mask: Mask) -> None:
        self._run_pass = run_pass
        self.mask = mask
        self.tokens: list[int] = []
        self.scores: Tensor | None = None
        """Those that follow `tokens`, once a pass has given them."""
        self.waiting: State | None = None
        self.passes = 0

    def request(self, tokens: Sequence[int], state: State) -> None:
        """Asks for scores and a mask, which are there when the row is resumed."""
        self._move_to(tokens)
        self.waiting = state

    def logits(self, tokens: Sequence[int]) -> Tensor:
        self._move_to(tokens)
        while self.scores is None:  # Only a retreat asks without a request.
            self._run_pass()
        return self.scores.float().clone()

    def _move_to(self, tokens: Sequence[int]) -> None:
        if list(tokens) != self.tokens:
            self.tokens, self.scores = list(tokens), None


class Batch:
    def __init__(self, score_rows: ScoreRows, rows: int, mask_words: int) -> None:
        self._score_rows = score_rows
        self._masks = np.empty((rows, mask_words), np.int32)
        self.seats = [Seat(self._run_pass, np.empty(mask_words, np.int32)) for _ in range(rows)]
        self._live = dict(enumerate(self.seats))

    def finish(self, streams: Sequence[Stream]) -> None:
        """Runs every row to its end. `streams[i]` must take its scores from `seats[i]`."""
        ready = list(self._live)
        while self._live:
            for row in ready:
                seat = self.seats[row]
                seat.waiting = None
                with suppress(OutputError):  # Its stream keeps it.
                    any(seat.waiting is not None for _ in streams[row])
                if seat.waiting is None:
                    del self._live[row]
            self._run_pass()
            states = {
                row: seat.waiting
                for row, seat in self._live.items()
                if seat.waiting is not None and seat.scores is not None
            }
            fill_masks(list(states.values()), self._masks)
            ready = list(states)
            for row, mask in zip(ready, self._masks, strict=False):
                self.seats[row].mask[:] = mask

    def _run_pass(self) -> None:
        rows = {row: seat.tokens for row, seat in self._live.items() if seat.tokens}
        if any(self.seats[row].scores is None for row in rows):
            for row, scores in self._score_rows(rows).items():
                if (seat := self.seats[row]).scores is None:
                    seat.scores = scores
                    seat.passes += 1
