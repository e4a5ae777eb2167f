"""What a pass of each width costs on this machine, and what a saved pass is worth."""

from __future__ import annotations

import math
from collections.abc import Sequence

_WIDTHS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_LARGEST_ERROR = 0.3
"""In log time. One pass that the machine held up must not bend the curve."""
_FORGETTING = 0.001
"""So that a width that once seemed dear is tried again."""


class Costs:
    """Times are in one-token passes. The curve's shape is learnt slowly and its level fast, so
    that a longer context or a busy machine is not mistaken for the cost of a width."""

    def __init__(self, per_token: float, step: int = 8, sizes: Sequence[int] = ()) -> None:
        """A first guess. Going from one token to several costs `step` tokens more, as a library
        then turns to another product. A pass is padded to the next of `sizes`, so the nodes that
        fill one up are free."""
        self._sizes = sizes
        self._shape = [
            math.log(1 + per_token * (width - 1 + step * (width > 1))) for width in _WIDTHS
        ]
        self._guess = list(self._shape)
        self._seen = [0.0] * len(_WIDTHS)
        self._level: float | None = None
        self._width, self._waste, self._choices = 4.0, 0.0, 1.5
        self._growing, self._grown = 0.0, 1.0
        self.company = 1
        """How many requests share the passes at present."""

    @property
    def seconds(self) -> float:
        """Of a one-token pass; 0 until a pass has been timed."""
        return 0.0 if self._level is None else math.exp(self._level + self._shape[0])

    @property
    def per_token(self) -> float:
        """The cost of one more token in a wide pass."""
        return max((self.of(32) - self.of(4)) / 28, 0.002)

    @property
    def per_node(self) -> float:
        """The cost of one more drafted token: its part of a pass, and the host's time for it."""
        return self.per_token + self._growing / self._grown

    @property
    def per_choice(self) -> float:
        """What a choice has cost of late, beyond taking in its own tokens. The more requests share
        a pass, the less a saved choice is worth, and so drafts shrink on a busy processor."""
        width, per_token = round(self._width), self.per_token
        fixed = max(self.of(width) - per_token * width, 0.1)
        return (fixed / max(self.company, 1) + per_token * self._waste) / self._choices

    @property
    def others(self) -> int:
        """About how many tokens of a pass belong to other requests."""
        return round(self._width * (1 - 1 / max(self.company, 1)))

    def of(self, width: int) -> float:
        return math.exp(max(self._log_time(width) - self._shape[0], 0))

    def record_tree(self, wasted: int, choices: int) -> None:
        """One request's part of a pass settled `choices`, and so many of its drafts were wrong."""
        self._waste += 0.1 * (wasted - self._waste)
        self._choices += 0.1 * (choices - self._choices)

    def record_growth(self, nodes: int, seconds: float) -> None:
        """A tree of so many nodes, its root included, took so long to grow."""
        if self.seconds:
            # A tree grows for one pass's time at most, unless it had to load or build something.
            self._growing += 0.05 * (min(seconds / self.seconds, 1) - self._growing)
            self._grown += 0.05 * (nodes - self._grown)

    def record_pass(self, width: int, seconds: float) -> None:
        if not 0 < width <= _WIDTHS[-1] or seconds <= 0:
            return
        level = math.log(seconds) - self._log_time(width)
        if self._level is None or level < self._level - 1:  # First passes are slow.
            self._level = level
        error = min(max(level - self._level, -_LARGEST_ERROR), _LARGEST_ERROR)
        self._level += 0.25 * error
        for knot, guess in enumerate(self._guess):
            self._shape[knot] += _FORGETTING * (guess - self._shape[knot])
        below, share = self._between(width)
        for knot, weight in ((below, 1 - share), (below + 1, share)):
            self._seen[knot] += weight
            self._shape[knot] += weight * error * max(1 / (self._seen[knot] + 2), 0.08)
        self._width += 0.1 * (min(width, 32 * self.company) - self._width)

    def _log_time(self, width: int) -> float:
        below, share = self._between(width)
        return self._shape[below] * (1 - share) + self._shape[below + 1] * share

    def _between(self, width: int) -> tuple[int, float]:
        """The last listed width that is not above the pass's, and how far it is on to the next."""
        width = next((size for size in self._sizes if size >= width), width)
        below = min(width.bit_length() - 1, len(_WIDTHS) - 2)
        return below, math.log2(width / _WIDTHS[below])
