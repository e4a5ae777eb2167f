"""A task as the engine sees it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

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
