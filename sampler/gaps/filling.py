"""Turns a continuation into a middle. Whatever it returns fits the suffix and the budget."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from ...grammar import LimitError
from ..encoding import TokenEncoder, unfinished_bytes
from ..queries import Task
from ..results import FinishReason
from .continuation import Continuation
from .cuts import Cuts
from .gap import Gap

_SHARE_OF_STEPS = 16
"""Completions from inside the continuation are optional, so each gets a fraction of the search
steps."""

_STARTS_TRIED = 6


class Filling:
    def __init__(
        self, gap: Gap, cuts: Cuts, encoder: TokenEncoder, budget: int, window: float
    ) -> None:
        self._gap = gap
        self._cuts = cuts
        self._encoder = encoder
        self._budget = budget
        self._window = window

    def run(
        self, written: Continuation, fallback: bytes | None
    ) -> Task[tuple[bytes | None, FinishReason]]:
        """`fallback` is a middle that is known to do. Without one, there may be no result."""
        seen, growing, refused = 0, True, list[int]()
        while growing and self._has_room(written):
            room = min(self._budget - len(written.token_ends), self._window - len(written.sequence))
            growing = yield from written.grow(int(room))
            if not written.sees_suffix and len(written.text) > seen:
                cuts = list(self._cuts.so_far(written.text, seen))
                if (middle := self._first_fit(written.text, cuts)) is not None:
                    return middle, "stop"
                refused = refused or cuts
            seen = len(written.text)
        whole = [seen] if written.sees_suffix and not growing else []
        middle = self._first_fit(written.text, whole + self._cuts.at_the_end(written.text, growing))
        if middle is not None and not growing and (self._gap.suffix or middle == written.text):
            return middle, "stop"
        if middle is None and refused and self._gap.suffix:
            middle = self._least_completed(written, max(refused))
        if middle is None:
            middle = self._most_written(written)
        return fallback if middle is None else middle, "closed"

    def _has_room(self, written: Continuation) -> bool:
        """A continuation that has used up the budget still gets the pass in which it could end."""
        return len(written.token_ends) <= self._budget and len(written.sequence) <= self._window

    def _first_fit(self, text: bytes, cuts: Iterable[int]) -> bytes | None:
        middles = (text[:cut] for cut in cuts)
        return next((m for m in middles if self._gap.fits(m) and self._affords(m)), None)

    def _affords(self, middle: bytes) -> bool:
        return self._encoder.fits(middle, self._budget)

    def _least_completed(self, written: Continuation, limit: int) -> bytes | None:
        """For a continuation that parted from the suffix by `limit`: the start that needs least
        added."""
        starts = self._starts(written, limit)[::-1][:_STARTS_TRIED]
        options = [(start, self._completion(start)) for start in starts]
        found = [(start, completion) for start, completion in options if completion is not None]
        return b"".join(min(found, key=lambda pair: _weight(pair[1]))) if found else None

    def _most_written(self, written: Continuation) -> bytes | None:
        """As much of the continuation as a completion can be found for, by bisection."""
        starts = self._starts(written, len(written.text))[1:]
        middle, low, high = None, 0, len(starts)
        while low < high:
            index = (low + high) // 2
            if (completion := self._completion(starts[index])) is None:
                high = index
            else:
                middle, low = starts[index] + completion, index + 1
        return middle

    def _starts(self, written: Continuation, limit: int) -> list[bytes]:
        starts = (written.text[:end] for end in (0, *written.token_ends) if end <= limit)
        return [start for start in starts if not unfinished_bytes(start)]

    def _completion(self, start: bytes) -> bytes | None:
        with suppress(LimitError):
            completion = self._gap.completion(
                start, self._gap.limits.search_steps // _SHARE_OF_STEPS
            )
            if completion is not None and self._affords(start + completion):
                return completion
        return None


def _weight(completion: bytes) -> int:
    """A bracket counts double: to open one again, the continuation must have closed it by
    mistake."""
    return len(completion) + sum(map(completion.count, b"([{"))
