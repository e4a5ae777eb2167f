"""A task as the engine sees it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from time import monotonic

from ...sampler.errors import TimeLimitError
from ...sampler.queries import Query

SHARED_ROOT = -1

_private_roots = count(SHARED_ROOT - 1, -1)


def private_root() -> int:
    """For a call that takes nothing from the cache, and leaves nothing in it."""
    return next(_private_roots)


@dataclass(eq=False, slots=True)
class Request:
    root: int = SHARED_ROOT
    """Requests share cached prefixes if they have the same root."""
    must_repeat: bool = False
    timeout: float | None = None

    age: int = 0
    """Lower for those that came earlier."""
    deadline: float | None = None
    thread: int = 0
    queries: Sequence[Query] = ()
    error: Exception | None = None
    """Ends it, and no other request."""
    is_over: bool = False

    @property
    def is_answered(self) -> bool:
        return self.error is not None or all(query.first >= 0 for query in self.queries)

    def expire(self, now: float) -> None:
        if self.deadline is not None and self.deadline <= now and self.error is None:
            cause = f"the call was not done within {self.timeout:g} seconds"
            self.error = TimeLimitError(cause, "timeout")

    def require_alive(self) -> None:
        """For a task that may work for long without asking."""
        self.expire(monotonic())
        if self.error is not None:
            raise self.error
