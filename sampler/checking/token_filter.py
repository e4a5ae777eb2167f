"""Tests the tokens of one step against the checks, as few of them as may be."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ..encoding import unfinished_bytes
from . import awrs
from .checker import Checker

_REFUSALS_BEFORE_PRUNING = 32
_PATIENCE = 256
"""Tokens that a check may refuse after it has passed one."""
_ENDINGS_OF_A_SURE_TOKEN = 16384
_ENDINGS_AT_A_DEAD_END = 4097
"""Reaches every character of up to three bytes, and the emoji."""


class TokenFilter:
    """Tokens are named by their places in `ids`.

    Once many have failed, a token's first characters are tested before the token. A refused start
    then rules out all the tokens that share it, so even a dead end takes few checks.
    """

    def __init__(
        self,
        checker: Checker,
        text: bytes,
        ids: NDArray[np.intp],
        logps: NDArray[np.float64],
        may_end: Callable[[bytes], bool] | None = None,
        end_ids: Collection[int] = (),
    ) -> None:
        self._may_end = may_end or checker.accepts
        self._end_ids = end_ids or checker.encoder.vocab.eos_ids
        self._checker = checker
        self._text = text
        self._ids = ids
        self._logps = logps
        self._printed = checker.encoder.vocab._printed
        self._refusals = 0
        self._starts: dict[bytes, bool] = {}
        self._split: list[int] = []
        self._total: float | None = None

    def draw(
        self,
        order: Iterator[int],
        weighs: bool,
        admits: Callable[[int], bool] | None = None,
        insists: bool = True,
    ) -> awrs.Drawn:
        """`admits` may veto a token that passes."""

        def passes(place: int) -> bool:
            return self.passes(place) and (admits is None or admits(int(self._ids[place])))

        step = awrs.draw(self._logps, order, passes, weighs)
        if step.chosen is None and insists:
            for place in self.second_look():
                if admits is None or admits(int(self._ids[place])):
                    return awrs.Drawn(place, step.refused, float(self._logps[place]))
        return step

    def likeliest(self, count: int) -> list[int]:
        """Up to so many that pass, best first."""
        passed, patience = list[int](), _PATIENCE
        for place in awrs.drawing_order(self._logps, None):
            if self.passes(place):
                passed.append(place)
            elif passed:
                patience -= 1
            if len(passed) == count or not patience:
                break
        return passed or list(islice(self.second_look(), count))

    def passes(self, place: int) -> bool:
        token = int(self._ids[place])
        if token in self._end_ids:
            return self._may_end(self._text)
        data = self._printed[token] or b""
        if self._refusals >= _REFUSALS_BEFORE_PRUNING and self._has_bad_start(data):
            return False
        is_split = bool(data) and data[-1] >= 0x80 and unfinished_bytes(self._text[-3:] + data) > 0
        if self._checker.allows(self._text + data, self._endings(place) if is_split else 0):
            return True
        self._refusals += 1
        if is_split:
            self._split.append(place)
        return False

    def second_look(self) -> Iterator[int]:
        """The refused tokens that end inside a character, and pass if more endings are tried."""
        checker = self._checker
        if not self._split or not checker.second_looks:
            return
        is_fruitless = True
        for place in self._split:
            text = self._text + checker.encoder.bytes_of([self._ids[place]])
            if checker.allows(text, _ENDINGS_AT_A_DEAD_END):
                is_fruitless = False
                yield place
        checker.second_looks -= is_fruitless

    def _has_bad_start(self, data: bytes) -> bool:
        for end in range(1, len(data)):
            if data[end] & 0xC0 != 0x80:
                start = data[:end]
                if (is_good := self._starts.get(start)) is None:
                    is_good = self._starts[start] = self._checker.allows(self._text + start, 0)
                if not is_good:
                    return True
        return False

    def _endings(self, place: int) -> int:
        """A token gets effort in proportion to its probability, until that has been in vain."""
        if self._refusals >= _REFUSALS_BEFORE_PRUNING and not self._checker.second_looks:
            return 0
        if self._total is None:
            self._total = awrs.log_sum(self._logps)
        share = math.exp(self._logps[place] - self._total) if math.isfinite(self._total) else 0
        return math.ceil(share * _ENDINGS_OF_A_SURE_TOKEN) or 1
