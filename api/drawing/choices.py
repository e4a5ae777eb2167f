"""The choices behind one drawn text.

Zero, false and empty are always the simplest answers, and a text made only of them is short and
finite. Once a text has used up its choices it gets those answers, so every draw ends. Odds change
how often an answer comes, never what it means; that is what lets a failing draw shrink.
"""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from ..grammar import GramrailError

T = TypeVar("T")

PLAIN_BYTES = 240
"""On a tape, smaller bytes stand for characters that read well."""

UNCOPIED = "uncopied"
"""The label of a part whose own parts are not to be copied over one another to make new texts."""

_MOST_CHOICES = 800  # well inside what Hypothesis allows for one example
_WORDS = ("amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath", "inlet", "kelp")


class NoTextError(GramrailError):
    """These choices led to no text. Others may."""


class Choices(ABC):
    readable = False
    """Whether the text is for people, who would not want odd whitespace or escapes."""

    varies = True

    def __init__(self) -> None:
        self.spent = 0
        self.most = _MOST_CHOICES
        self.memory: defaultdict[Hashable, list[str]] = defaultdict(list)
        """What has been drawn for each terminal, so that a name can come again."""

    @property
    def exhausted(self) -> bool:
        return self.spent >= self.most

    def pick(self, count: int, odds: tuple[float, ...] | None = None) -> int:
        """Options past the end of `odds` have none."""
        return self._pick(count, odds) if count > 1 and self._spend() else 0

    def one_of(self, options: Sequence[T]) -> T:
        return options[self.pick(len(options))]

    def flag(self, chance: float) -> bool:
        return self._spend() and self._flag(chance)

    def integer(self, low: int | None, high: int | None) -> int:
        return self._integer(low, high) if self._spend() else nearest_zero(low, high)

    def real(self, low: float, high: float) -> float:
        return self._real(low, high) if self._spend(3) else min(max(0.0, low), high)

    def text(self, least: int, most: int) -> str:
        return self._text(least, most) if self._spend(3 + least) else "0" * least

    def tape(self, least: int) -> bytes:
        """At least `least` bytes, or none once the choices are used up."""
        return self._tape(least) if self._spend(2 + least // 2) else b""

    def drawn_from(self, strategy: Any, stand_in: Callable[[], str]) -> object:
        """A value of the caller's own strategy, which only Hypothesis can draw."""
        return stand_in()

    def pad(self, count: int) -> None:  # noqa: B027 - only a shrinker cares
        """Makes the current option count as `count` choices longer than it is."""

    def open(self, label: Hashable) -> None:  # noqa: B027
        """Starts a part, which may be deleted, or replaced by another with the same label."""

    def close(self) -> None:  # noqa: B027
        """Ends the last part that is open."""

    @contextmanager
    def part(self, label: Hashable) -> Iterator[None]:
        self.open(label)
        try:
            yield
        finally:
            self.close()

    def several(self, chance: float, draw: Callable[[], T]) -> list[T]:
        drawn: list[T] = []
        while True:
            with self.part("one of several"):
                if not self.flag(chance):
                    return drawn
                drawn.append(draw())

    def _spend(self, cost: int = 1) -> bool:
        if self.exhausted:
            return False
        self.spent += cost
        return True

    @abstractmethod
    def _pick(self, count: int, odds: tuple[float, ...] | None) -> int: ...

    def _flag(self, chance: float) -> bool:
        return False

    def _integer(self, low: int | None, high: int | None) -> int:
        return nearest_zero(low, high)

    def _real(self, low: float, high: float) -> float:
        return min(max(0.0, low), high)

    def _text(self, least: int, most: int) -> str:
        return "0" * least

    def _tape(self, least: int) -> bytes:
        return b""


def nearest_zero(low: int | None, high: int | None) -> int:
    return low if low is not None and low > 0 else high if high is not None and high < 0 else 0


class SimplestChoices(Choices):
    """The choices of the shortest text, or with `is_steered`, the first picks that have odds."""

    varies = False

    def __init__(self, is_steered: bool = False) -> None:
        super().__init__()
        self.most = _MOST_CHOICES * is_steered

    def _pick(self, count: int, odds: tuple[float, ...] | None) -> int:
        return next((option for option, each in enumerate(odds or ()) if each), 0)


class SeededChoices(Choices):
    """Choices for examples that people read: words, and numbers of everyday size."""

    readable = True

    def __init__(self, rng: random.Random) -> None:
        super().__init__()
        self._rng = rng

    def _pick(self, count: int, odds: tuple[float, ...] | None) -> int:
        return self._rng.choices(range(len(odds) if odds else count), odds)[0]

    def _flag(self, chance: float) -> bool:
        return self._rng.random() < chance

    def _integer(self, low: int | None, high: int | None) -> int:
        centre, reach = nearest_zero(low, high), self._rng.choice((10, 100, 100, 10_000))
        first = centre - reach // 10 if low is None else max(low, centre - reach)
        last = centre + reach if high is None else min(high, centre + reach)
        return self._rng.randint(first, last)

    def _real(self, low: float, high: float) -> float:
        centre = min(max(0.0, low), high)
        value = self._rng.uniform(max(low, centre - 10), min(high, centre + 100))
        return round(value, 2) if low <= round(value, 2) <= high else value

    def _text(self, least: int, most: int) -> str:
        words = self._rng.choices(_WORDS, k=self._rng.choice((1, 1, 2)) + least // 4)
        return " ".join(words)[:most]

    def _tape(self, least: int) -> bytes:
        length = least + round(self._rng.expovariate(1 / max(least, 2)))
        return bytes(self._rng.choices(range(PLAIN_BYTES), k=length))
