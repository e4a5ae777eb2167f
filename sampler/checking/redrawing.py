"""For texts with gaps, which a check cannot judge: whole ones are drawn until one passes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ...grammar import LimitError, Limits
from ..options import Options
from ..queries import Task, quietly
from ..stats import Stats
from .checker import Checker

_Drawn = TypeVar("_Drawn")


def redrawn(
    draw: Callable[[Options], Task[_Drawn]],
    read: Callable[[_Drawn], tuple[bytes, bool]],
    checker: Checker | None,
    options: Options,
    limits: Limits,
    stats: Stats,
) -> Task[_Drawn]:
    """`read` gives a draw's text, and whether that may hold filler. Later draws are not greedy."""
    if checker is None:
        return (yield from draw(options))
    for _ in range(limits.check_attempts):
        drawn = yield from quietly(draw(options))
        text, has_filler = read(drawn)
        fault, stats.checks = checker.fault(text, has_filler), checker.calls
        if fault is None:
            return drawn
        stats.dead_ends += 1
        options = replace(options, temperature=options.temperature or 1)
    error = limits.exceeded("check_attempts", "the number of refused texts")
    raise LimitError(f"{error.cause}; {checker.last_words(text)}", checker.refuser)
