"""Turns a draft into a middle. Whatever it returns fits the suffix and the budget."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ...grammar import LimitError
from ..encoding import Speller, unfinished_bytes
from ..results import FinishReason
from .continuation import Draft
from .cuts import Cuts
from .gap import Gap

_SHARE_OF_STEPS = 16
"""Bridges from inside the draft are optional, so each gets a fraction of the search steps."""

_STARTS_TRIED = 6


class Filling:
    def __init__(self, gap: Gap, cuts: Cuts, speller: Speller, budget: int, window: float) -> None:
        self._gap = gap
        self._cuts = cuts
        self._speller = speller
        self._budget = budget
        self._window = window

    def run(self, draft: Draft, fallback: bytes | None) -> tuple[bytes | None, FinishReason]:
        """`fallback` is a middle that is known to do. Without one, there may be no result."""
        seen, growing, refused = 0, True, list[int]()
        while growing and self._has_room(draft):
            growing = draft.grow()
            if not draft.sees_suffix and len(draft.text) > seen:
                cuts = list(self._cuts.so_far(draft.text, seen))
                if (middle := self._first_fit(draft.text, cuts)) is not None:
                    return middle, "stop"
                refused = refused or cuts
            seen = len(draft.text)
        whole = [seen] if draft.sees_suffix and not growing else []
        middle = self._first_fit(draft.text, whole + self._cuts.at_the_end(draft.text, growing))
        if middle is not None and not growing and (self._gap.suffix or middle == draft.text):
            return middle, "stop"
        if middle is None and refused and self._gap.suffix:
            middle = self._least_bridged(draft, max(refused))
        if middle is None:
            middle = self._most_drafted(draft)
        return fallback if middle is None else middle, "closed"

    def _has_room(self, draft: Draft) -> bool:
        """A draft that has used up the budget still gets the pass in which it could end."""
        return len(draft.token_ends) <= self._budget and len(draft.sequence) <= self._window

    def _first_fit(self, text: bytes, cuts: Iterable[int]) -> bytes | None:
        middles = (text[:cut] for cut in cuts)
        return next((m for m in middles if self._gap.fits(m) and self._affords(m)), None)

    def _affords(self, middle: bytes) -> bool:
        return self._speller.fits(middle, self._budget)

    def _least_bridged(self, draft: Draft, limit: int) -> bytes | None:
        """For a draft that parted from the suffix by `limit`: the start that needs least added."""
        starts = self._starts(draft, limit)[::-1][:_STARTS_TRIED]
        options = [(start, self._bridge(start)) for start in starts]
        found = [(start, bridge) for start, bridge in options if bridge is not None]
        return b"".join(min(found, key=lambda pair: _weight(pair[1]))) if found else None

    def _most_drafted(self, draft: Draft) -> bytes | None:
        """As much of the draft as a bridge can be found for, by bisection."""
        starts = self._starts(draft, len(draft.text))[1:]
        middle, low, high = None, 0, len(starts)
        while low < high:
            index = (low + high) // 2
            if (bridge := self._bridge(starts[index])) is None:
                high = index
            else:
                middle, low = starts[index] + bridge, index + 1
        return middle

    def _starts(self, draft: Draft, limit: int) -> list[bytes]:
        starts = (draft.text[:end] for end in (0, *draft.token_ends) if end <= limit)
        return [start for start in starts if not unfinished_bytes(start)]

    def _bridge(self, start: bytes) -> bytes | None:
        with suppress(LimitError):
            bridge = self._gap.bridge(start, self._gap.limits.search_steps // _SHARE_OF_STEPS)
            if bridge is not None and self._affords(start + bridge):
                return bridge
        return None


def _weight(bridge: bytes) -> int:
    """A bracket counts double: to open one again, the draft must have closed it by mistake."""
    return len(bridge) + sum(map(bridge.count, b"([{"))
