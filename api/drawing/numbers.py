"""Draws the JSON text of a number from a set. It shrinks towards zero, and towards integers."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import Any

from ..automata.json.forms import Style
from ..automata.numeric.sets import Exact, NumberSet, exact
from ..automata.numeric.spellings import PARTITION, NumberState, number_start
from .choices import Choices

_NEIGHBOURS = 40
_LARGEST = sys.float_info.max


class NumberDrawer:
    """Where it can, it draws numbers that a validator working in floats also finds valid."""

    def __init__(self, numbers: NumberSet, style: Style, steps: Collection[float]) -> None:
        self._numbers, self._float_steps = numbers, steps
        self._start = number_start(numbers, style.plain, style.limits)
        self._points = sorted(numbers.points or (), key=lambda point: (abs(point), point < 0))

    def draw(self, choices: Choices) -> str:
        if self._points:
            return self._spelling(choices.one_of(self._points)) or self._start.finish()
        fallback = None
        for value in self._candidates(choices):
            if self._numbers.has(value) and (text := self._spelling(value)):
                if self._survives_floats(value, json.loads(text)):
                    return text
                fallback = fallback or text
        return fallback or self._start.finish()

    def _candidates(self, choices: Choices) -> Iterator[Exact]:
        """A drawn value, and then its neighbours."""
        numbers = self._numbers
        step = numbers.step or 1
        low = None if numbers.low is None else math.ceil(Fraction(numbers.low) / step)
        high = None if numbers.high is None else math.floor(Fraction(numbers.high) / step)
        has_multiples = low is None or high is None or low <= high
        as_float = numbers.step is None and (not has_multiples or choices.flag(0.5))
        if not as_float:
            multiple = choices.integer(low, high)
            for offset in range(_NEIGHBOURS):
                yield from ((multiple + offset) * step, (multiple - offset) * step)
        if numbers.step is None:
            first, last = _as_float(numbers.low, -_LARGEST), _as_float(numbers.high, _LARGEST)
            real = choices.real(first, last) if as_float else min(max(0.5, first), last)
            if numbers.has(value := exact(real)):
                yield value
            yield from (value + Fraction(sign, 10**n) for n in range(1, 8) for sign in (1, -1))
            yield from (exact(math.nextafter(real, end)) for end in (first, last))
        if as_float:
            yield exact(min(max(0.0, first), last))

    def _spelling(self, value: Exact) -> str | None:
        spellings = [f"{value}", f"{value}.0"] if value.denominator == 1 else []
        size = abs(Fraction(value))
        if size <= _LARGEST and exact(float(value)) == value:
            spellings.append(repr(float(value)))
            if size >= 10**21:
                spellings.reverse()
        if not spellings:  # more digits than a double holds
            places = value.denominator.bit_length()
            whole, rest = divmod(int(size * 10**places), 10**places)
            spellings = [f"{'-' * (value < 0)}{whole}.{rest:0{places}}".rstrip("0")]
        return next(filter(self._is_allowed, spellings), None)

    def _is_allowed(self, text: str) -> bool:
        state: NumberState | None = self._start
        for char in text:
            state = state and state.moves()[PARTITION.class_of(ord(char))]
        return state is not None and state.nullable

    def _survives_floats(self, value: Exact, parsed: float) -> bool:
        numbers = self._numbers
        if exact(parsed) != value:
            return False
        # Past 2**53, the double that a bound or value turns into is not the number written.
        for bound, sign in ((numbers.low, 1), (numbers.high, -1)):
            if bound is not None and 2**53 < abs(Fraction(bound)) <= _LARGEST:
                gaps = [sign * (Fraction(parsed) - Fraction(b)) for b in (bound, float(bound))]
                if min(gaps) <= 0 and any(gaps):
                    return False
        return divides_alike(parsed, self._float_steps)


def float_steps(schema: Any) -> set[float]:
    """Every `multipleOf` in a schema that a validator would divide by in floats."""
    steps = numbers_under(schema, ("multipleOf",))
    return {step for step in steps if isinstance(step, float) and step > 0}


def numbers_under(schema: Any, keywords: Collection[str]) -> Iterator[float]:
    pending, seen = [schema], set()
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list) and id(value) not in seen:
            seen.add(id(value))
            pending += value.values() if isinstance(value, dict) else value
            found = map(value.get, keywords) if isinstance(value, dict) else ()
            yield from (n for n in found if isinstance(n, int | float) and abs(n) <= _LARGEST)


def divides_alike(number: float, steps: Collection[float]) -> bool:
    """Whether float division tells rightly which of the steps this is a multiple of."""
    return all((exact(number) % exact(step) == 0) == (number / step % 1 == 0) for step in steps)


def _as_float(bound: Exact | None, default: float) -> float:
    return default if bound is None else float(min(max(bound, -_LARGEST), _LARGEST))
