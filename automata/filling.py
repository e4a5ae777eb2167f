"""Fills the masks of a batch, on several threads where that pays.

The kernels run without the GIL, but passing it between threads costs more than a cached mask
does. So a batch starts on the caller's thread, and is shared out only if its masks prove slow.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from time import thread_time
from typing import Protocol

from ..grammar import GrammarError
from .jit import Words
from .vocabulary.vocabulary import as_integer

_FIRST_LOOK = 2
_SLOW_MASK_SECONDS = 50e-6
_MOST_THREADS = 8


class Fills(Protocol):
    def fill_mask(self, row: Words, /) -> None: ...


def fill_masks(matchers: Sequence[Fills], bitmask: Words, threads: int | None = None) -> None:
    """Write the mask of `matchers[i]` into `bitmask[i]`.

    By default, threads are used only for slow masks. `threads` fixes their number instead.
    """
    if getattr(bitmask, "ndim", 0) != 2 or len(bitmask) < len(matchers):
        raise GrammarError(
            f"must be a two-dimensional array with a row for each of {len(matchers)} matchers",
            "bitmask",
        )
    if threads is not None:
        count = as_integer(threads)
        if count is None or count < 1:
            raise GrammarError(f"must be a positive integer or None, not {threads!r}", "threads")
        threads = count
    done = _fill_while_quick(matchers, bitmask) if threads is None else 0
    if done < len(matchers):
        _share_out(matchers, bitmask, done, threads or min(_core_count(), _MOST_THREADS))


def _fill_while_quick(matchers: Sequence[Fills], bitmask: Words) -> int:
    """Returns how many rows it filled. It looks at the clock ever more rarely."""
    started, look = thread_time(), _FIRST_LOOK
    for row, matcher in enumerate(matchers):
        if row == look:
            if thread_time() - started > row * _SLOW_MASK_SECONDS:
                return row
            look *= 2
        matcher.fill_mask(bitmask[row])
    return len(matchers)


def _share_out(matchers: Sequence[Fills], bitmask: Words, first: int, threads: int) -> None:
    # The matchers of one context-free language take turns at its lock, so they go together.
    groups: dict[int, list[int]] = {}
    for row in range(first, len(matchers)):
        groups.setdefault(id(getattr(matchers[row], "_language", matchers[row])), []).append(row)
    waiting = deque(sorted(groups.values(), key=len))

    def work() -> None:
        while True:
            try:
                rows = waiting.pop()
            except IndexError:
                return
            for row in rows:
                matchers[row].fill_mask(bitmask[row])

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(groups)) - 1)]
    try:
        work()
    finally:
        waiting.clear()
        running = wait([helper for helper in helpers if not helper.cancel()]).done
    for helper in running:
        helper.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, as threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="gramrail-masks")


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
