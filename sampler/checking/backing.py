"""Decides where to go on from, once a text has failed its checks.

The search keeps to a window: the value that a validator blames, or else the last choice, then the
last two, the last four and so on. At first the model simply chooses again there. If that goes on
failing, its favourite tokens are tried as repairs, which takes no pass: a repair is a token after
which the grammar's own ending would be valid.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator

from ..budget.sequence import TokenSequence
from .check import Fault
from .checker import Checker
from .trail import Fork, Trail

Appraise = Callable[[], tuple[bytes | None, Fault | None]]
"""A completion from the end of the sequence that fits the budget, and what the checks say of it."""

_PLAIN_RETRIES = 2
_REPAIRS_BEFORE_CLOSING = 8
_PROBES_OF_AN_ATTEMPT = 200
_PROBES_AT_ONCE, _FEWEST_PROBES_OF_A_FORK = 2048, 8
_COST_OF_A_LOST_CHOICE = 0.25
"""In log-probability. Of repairs that are alike, the one that keeps more text is better."""


class Backing:
    def __init__(
        self,
        sequence: TokenSequence,
        checker: Checker,
        trail: Trail,
        appraise: Appraise,
        attempts: int,
    ) -> None:
        self._sequence = sequence
        self._checker = checker
        self._encoder = checker.encoder
        self._trail = trail
        self._appraise = appraise
        self._attempts = attempts
        self._probes = _PROBES_OF_AN_ATTEMPT * attempts
        self._streaks: Counter[object] = Counter()
        self._repairs: Counter[object] = Counter()
        self._repaired: dict[object, Fork] = {}
        self._window: tuple[Fork, float] | None = None
        self._covered = 0
        """The trail holds every choice from this byte of the text on."""
        self._furthest = self._cuts = 0
        self._probed: Fork | None = None
        """Where a probe left the sequence. Else it goes on from the last fork of the path."""

    def forget(self) -> None:
        """The checkpoint has moved to the end of the text."""
        self.start_after(self._sequence.final_bytes)
        self._streaks[None] = 0

    def restart(self, size: int) -> None:
        """Starts a new trail at the last token that ends within `size` bytes."""
        sequence = self._sequence
        size = max(size, sequence.final_bytes)
        while len(sequence.text) > size:
            sequence.cut(len(sequence.origins) - 1)
        self.start_after(len(sequence.text))

    def start_after(self, size: int) -> None:
        """Starts a new trail, which knows nothing of the choices in so many bytes."""
        self._trail.clear()
        self._window, self._probed, self._covered = None, None, size

    def back_up(self, fault: Fault, is_tight: bool) -> list[int] | None:
        """Moves the sequence, and gives the tokens to write there. None if nothing is left."""
        sequence, key = self._sequence, fault.path
        self._trail.note(bytes(sequence.text), len(sequence.origins))
        if key is None and len(sequence.text) > self._furthest + self._encoder.longest:
            self._furthest, self._streaks[None] = len(sequence.text), 0
        streak = self._streaks[key] = self._streaks[key] + 1
        if fault.span is not None and streak > self._attempts // 2:
            fault = fault._replace(span=(0, fault.span[1]))  # An earlier value may be the cause.
        start = fault.span[0] if fault.span else sequence.final_bytes
        if max(start, sequence.final_bytes) < self._covered and (fault.span or streak > 8):
            self.restart(start)
            return []
        if self._trail.path:
            forks = self._forks_to_blame(fault, streak)
            self._window = forks[0], fault.span[1] if fault.span else math.inf
            if is_tight or streak > _PLAIN_RETRIES:
                if (token := self._repair(forks, fault)) is not None:
                    return [token]
                if is_tight and streak % 2 == 0 and (token := self._make_room(fault)) is not None:
                    return [token]
        return self.choose_again()

    def choose_again(self) -> list[int] | None:
        """Moves to the best fork of the window, which grows when it has none."""
        root, end = self._window or (self._trail.path[-1] if self._trail.path else None, math.inf)
        while root is not None:
            if (fork := self._trail.best(root, end)) is not None:
                self._window = root, end
                self.go_to(fork)
                return []
            if root.parent is None and end < math.inf:
                end = math.inf
            else:
                root = root.parent
        if self._covered <= self._sequence.final_bytes:
            return None
        self.restart(0)
        return []

    def go_to(self, fork: Fork) -> None:
        self._move(fork)
        self._trail.move_to(fork)
        self._probed = None

    def _move(self, fork: Fork) -> None:
        shared, below = fork.route_from(self._probed or self._trail.path[-1])
        self._sequence.cut(shared.length)
        for each in below:
            self._sequence.extend(each.lead[:1], "sampled")
            if len(each.lead) > 1:
                self._sequence.extend(each.lead[1:], "forced")
        self._probed = fork

    def _forks_to_blame(self, fault: Fault, streak: int) -> list[Fork]:
        path = self._trail.path
        if fault.span is None:
            return path[-(1 << (streak - 1) % (len(path).bit_length() + 1)) :]
        start, end = fault.span
        first = max(sum(fork.size <= start for fork in path) - 1, 0)
        forks = path[first:][: max(sum(fork.size <= end for fork in path[first:]), 1)]
        repaired = self._repaired.get(fault.path)
        return forks[forks.index(repaired) + 1 :] if repaired in forks[:-1] else forks

    def _repair(self, forks: list[Fork], fault: Fault) -> int | None:
        is_closing = fault.path is not None and self._repairs[fault.path] >= _REPAIRS_BEFORE_CLOSING
        for fork, token, score in self._closers(forks) if is_closing else self._others(forks):
            if self._probes <= 0:
                break
            self._probes -= 1
            if self._mends(fork, token, fault):
                self._repairs[fault.path] += 1
                self._repaired[fault.path] = fork
                return self._take(fork, token, score)
        return None

    def _make_room(self, fault: Fault) -> int | None:
        """Closes a value early, so that what follows has more tokens each time."""
        spare = 1 << self._cuts % (len(self._sequence.origins).bit_length() + 1)
        self._cuts += 1
        for fork, token, score in self._closers(self._trail.path, spare):
            _, found = self._after(fork, token)
            is_harmless = found is None or found.span is None or found.path == fault.path
            if is_harmless or (found and found.span and found.span[0] > fork.size):
                return self._take(fork, token, score)
        return None

    def _others(self, forks: list[Fork]) -> Iterator[tuple[Fork, int, float]]:
        """Tokens not yet tried at these forks, by how little they lose. Each is given once."""
        found: list[tuple[float, int, int, float]] = []
        for number, fork in enumerate(forks):
            if fork.favourites is None:
                continue
            ids, scores = fork.favourites
            is_outer = min(number, len(forks) - 1 - number) < 2
            share = max(_PROBES_AT_ONCE // len(forks), _FEWEST_PROBES_OF_A_FORK)
            count, base = len(ids) if is_outer else share, fork.base or 0.0
            kept = max(fork.tried.values(), default=0.0) - _COST_OF_A_LOST_CHOICE * number
            for token, score in zip(ids[:count].tolist(), scores[:count].tolist(), strict=True):
                found.append((kept - (score - base), number, token, score - base))
        for _, number, token, score in sorted(found):
            fork = forks[number]
            assert fork.favourites is not None
            fork.favourites = fork.favourites[0][1:], fork.favourites[1][1:]
            yield fork, token, score
        yield from self._closers(forks)

    def _closers(self, forks: list[Fork], spare: int = 0) -> Iterator[tuple[Fork, int, float]]:
        """The first token of the grammar's own ending at each fork, from the last one back."""
        sequence = self._sequence
        for fork in reversed(forks):
            self._move(fork)
            completion = sequence.find_completion()
            if completion and sequence.fits(completion, spare):
                token = (self._encoder.fewest(completion, sequence.state) or [])[0]
                if self._is_new(fork, token):
                    yield fork, token, max(fork.spare, min(fork.tried.values(), default=0.0))

    def _mends(self, fork: Fork, token: int, fault: Fault) -> bool:
        """Whether all is well after `token`, or only the filler of some other value is not."""
        if not self._is_new(fork, token):
            return False
        if token in self._encoder.vocab.eos_ids:
            return self._checker.accepts(bytes(self._sequence.text))
        completion, found = self._after(fork, token)
        if completion is None or found is None:
            return completion is not None
        if fault.path is None or found.path is None or found.span is None:
            return False
        written = fork.size + len(self._encoder.bytes_of([token]))
        return found.span[0] >= written and found.path[: len(fault.path)] != fault.path

    def _is_new(self, fork: Fork, token: int) -> bool:
        """Whether the token is untried and may be written. The sequence moves to the fork."""
        if token in fork.tried:
            return False
        self._move(fork)
        if token in self._encoder.vocab.eos_ids:
            return True
        text = bytes(self._sequence.text) + self._encoder.bytes_of([token])
        return not self._trail.has_seen(text, fork.length + 1) and self._checker.allows(text, 0)

    def _after(self, fork: Fork, token: int) -> tuple[bytes | None, Fault | None]:
        """The sequence stands at the fork, and is left there."""
        self._sequence.extend([token], "sampled")
        try:
            return self._appraise()
        finally:
            self._sequence.cut(fork.length)

    def _take(self, fork: Fork, token: int, score: float) -> int:
        self.go_to(fork)
        fork.tried[token] = score
        return token
