"""Turns a draft into a middle. Whatever it returns fits the suffix and the budget."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ...grammar import LimitError
from ..results import FinishReason
from ..spelling import Speller, unfinished_bytes
from .cuts import Cuts
from .drafting import Draft
from .gap import Gap

_SHARE_OF_STEPS = 16
"""Bridges from inside the draft are optional, so each gets a fraction of the search steps."""


class Filling:
    def __init__(self, gap: Gap, cuts: Cuts, speller: Speller, budget: int, window: float) -> None:
        self._gap = gap
        self._cuts = cuts
        self._speller = speller
        self._budget = budget
        self._window = window

    def run(self, draft: Draft, fallback: bytes) -> tuple[bytes, FinishReason]:
        """`fallback` is a middle that is known to do."""
        seen, growing = 0, True
        while growing and self._has_room(draft):
            growing = draft.grow()
            if not draft.sees_suffix and len(draft.text) > seen:
                middle = self._first_fit(draft.text, self._cuts.so_far(draft.text, seen))
                if middle is not None:
                    return middle, "stop"
            seen = len(draft.text)
        whole = [seen] if draft.sees_suffix and not growing else []
        middle = self._first_fit(draft.text, whole + self._cuts.at_the_end(draft.text, growing))
        if middle is not None and not growing and (self._gap.suffix or middle == draft.text):
            return middle, "stop"
        return self._bridged(draft, fallback) if middle is None else middle, "closed"

    def _has_room(self, draft: Draft) -> bool:
        """A draft that has used up the budget still gets the pass in which it could end."""
        return len(draft.token_ends) <= self._budget and len(draft.sequence) <= self._window

    def _first_fit(self, text: bytes, cuts: Iterable[int]) -> bytes | None:
        middles = (text[:cut] for cut in cuts)
        return next((m for m in middles if self._gap.fits(m) and self._affords(m)), None)

    def _affords(self, middle: bytes) -> bool:
        return self._speller.fits(middle, self._budget)

    def _bridged(self, draft: Draft, fallback: bytes) -> bytes:
        """As much of the draft as a bridge can be found for, by bisection."""
        ends = [end for end in draft.token_ends if not unfinished_bytes(draft.text[:end])]
        middle, low, high = fallback, 0, len(ends)
        while low < high:
            index = (low + high) // 2
            start, bridge = draft.text[: ends[index]], None
            with suppress(LimitError):
                bridge = self._gap.bridge(start, self._gap.limits.search_steps // _SHARE_OF_STEPS)
            if bridge is not None and self._affords(start + bridge):
                middle, low = start + bridge, index + 1
            else:
                high = index
        return middle
