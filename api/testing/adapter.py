"""Lets Hypothesis make a drawer's choices, so that it can replay and shrink them.

Odds and nested parts have no public API, so this module alone uses the calls that Hypothesis's own
strategies use.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from heapq import nlargest
from typing import Any, TypeVar

from hypothesis.internal.conjecture.data import UNIQUE_COLLECTION_LABEL, ConjectureData
from hypothesis.internal.intervalsets import IntervalSet
from hypothesis.strategies import SearchStrategy

from ..automata.regular.terms import ANY_CHAR
from ..drawing import Choices, NoTextError, SeededChoices
from ..drawing.choices import UNCOPIED

T = TypeVar("T")

_CHARACTERS = IntervalSet(ANY_CHAR.detail)
_MOST_WEIGHTS = 255
_WARM_UP_DRAWS = 3
_FIRST_LABEL = 0x6772616D7261696C


class DrawnStrategy(SearchStrategy[T]):
    def __init__(self, draw: Callable[[Choices], T], name: str) -> None:
        super().__init__()
        self._draw, self._name = draw, name
        # Kernels and tables are built on first use, which would fail Hypothesis's check on speed.
        for seed in range(_WARM_UP_DRAWS):
            with suppress(NoTextError):
                draw(SeededChoices(random.Random(seed)))

    def __repr__(self) -> str:
        return f"{self._name}(...)"

    def do_draw(self, data: ConjectureData) -> T:
        try:
            return self._draw(_HypothesisChoices(data))
        except NoTextError as error:
            data.mark_invalid(error.cause)


class _HypothesisChoices(Choices):
    def __init__(self, data: ConjectureData) -> None:
        super().__init__()
        self._data = data
        # Else five examples in six are the last one again, with one part copied over another.
        self._labels: dict[Hashable, int] = {UNCOPIED: UNIQUE_COLLECTION_LABEL}

    def drawn_from(self, strategy: Any, stand_in: Callable[[], str]) -> object:
        return self._data.draw(strategy)

    def pad(self, count: int) -> None:
        for _ in range(count):
            if self._spend():
                self._data.draw_integer(0, 0)

    def open(self, label: Hashable) -> None:
        self._data.start_span(self._labels.setdefault(label, _FIRST_LABEL + len(self._labels)))

    def close(self) -> None:
        self._data.stop_span()

    def _pick(self, count: int, odds: tuple[float, ...] | None) -> int:
        if odds is None and count <= _MOST_WEIGHTS:
            odds = (1.0,) * count  # Left to itself, Hypothesis favours small numbers.
        return self._data.draw_integer(0, count - 1, weights=_weights(odds) if odds else None)

    def _flag(self, chance: float) -> bool:
        return self._data.draw_boolean(chance)

    def _integer(self, low: int | None, high: int | None) -> int:
        return self._data.draw_integer(low, high)

    def _real(self, low: float, high: float) -> float:
        return self._data.draw_float(low, high, allow_nan=False)

    def _text(self, least: int, most: int) -> str:
        return self._data.draw_string(_CHARACTERS, min_size=least, max_size=most)

    def _tape(self, least: int) -> bytes:
        return self._data.draw_bytes(least)


@lru_cache(maxsize=4096)
def _weights(odds: tuple[float, ...]) -> dict[int, float]:
    """Hypothesis takes only so many weights, and spreads what they leave over all the options."""
    total = sum(odds) * 1.001
    heaviest = nlargest(_MOST_WEIGHTS, range(len(odds)), key=odds.__getitem__)
    return {option: odds[option] / total for option in sorted(heaviest) if odds[option]}
