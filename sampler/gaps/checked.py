"""Completion under checks, which read the prefix, the middle and the suffix as one text.

The continuation is written through AWRS, and only middles that pass are used. When the checks
refuse the middle that the model meant, it writes again from another of its choices.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ...grammar import Limits
from ..backend import Backend
from ..checking.check import Check, Fault
from ..checking.checker import Checker
from ..checking.picking import Picker
from ..checking.trail import Fork
from ..encoding import unfinished_bytes
from ..errors import CheckError
from ..first_space import unspaced_checks
from ..protocols import Mask
from ..queries import Task
from ..results import FinishReason
from ..sampling import Sampler
from ..stats import Stats
from .continuation import Continuation
from .filling import Filling
from .framing import Frame
from .recovery import patched
from .tolerant_gap import TolerantGap

if TYPE_CHECKING:
    from torch import Tensor

_ATTEMPTS_AT_A_BETTER_MIDDLE = 12


class CheckedGap:
    """The checks read the text around the cursor with its faults patched."""

    def __init__(
        self, gap: TolerantGap, checks: Sequence[Check], frame: Frame, backend: Backend
    ) -> None:
        prefix, before = gap.prefix, gap.prefix.removesuffix(frame.healed)
        before = before[: len(before) - unfinished_bytes(before)]
        self.suffix = gap.strict.suffix
        around = [check.around(prefix.decode(), self.suffix.decode()) for check in checks]
        checks = unspaced_checks(around) if frame.drops_space else around
        self.checker = Checker(
            checks, backend.encoder, before.decode(), frame.prompt_ids, backend.require_alive
        )
        self.lead = b" " if frame.drops_space else prefix[len(before) :]
        """The end of the prefix, which the checker reads as part of the answer."""
        self.refused: tuple[bytes, Fault] | None = None
        """The first middle of this continuation that only the checks refused."""
        self._plain = gap

    def passes(self, middle: bytes) -> bool:
        suffix = patched(self._plain.suffix, self._plain.faults(middle))
        fault = self.checker.fault(self.lead + middle + suffix, has_filler=True)
        if fault is not None:
            self.refused = self.refused or (middle, fault)
        return fault is None

    def lets_end(self, middle: bytes) -> bool:
        return self._plain.lets_end(middle) and self.passes(middle)

    def may_end(self, text: bytes) -> bool:
        """A continuation that a suffix follows need not be valid by itself."""
        return bool(self.suffix) or self.checker.may_end(text)


class CheckedContinuation(Continuation):
    """Starts with the tokens that lead to the last fork of the picker's trail."""

    def __init__(
        self,
        gap: CheckedGap,
        frame: Frame,
        backend: Backend,
        sampler: Sampler,
        stats: Stats,
        picker: Picker,
    ) -> None:
        super().__init__(gap, frame, backend, sampler, stats)
        self._verifier.defer_to(self._pick, needs_whole_rows=False)
        self._picker = picker
        self._lead = b"" if frame.drops_space else gap.lead.removesuffix(frame.healed)
        self._script = [fork.lead for fork in reversed(picker.trail.path)]
        self.is_stuck = False

    def grow(self, room: int) -> Task[bool]:
        if not self._script:
            return (yield from super().grow(room))
        self._write(self._script.pop())
        return True

    def _pick(self, logits: Tensor, mask: Mask) -> int | None:
        tokens = self.sequence[len(self._frame.prompt_ids) :]
        text = self._lead + self._encoder.bytes_of(tokens)
        token = self._picker.pick(logits, mask, tokens, text)
        self.is_stuck = token is None
        return token


def fill_checked(
    gap: CheckedGap,
    filling: Filling,
    picker: Picker,
    new_continuation: Callable[[], CheckedContinuation],
    fallback: bytes | None,
    stats: Stats,
    limits: Limits,
) -> Task[tuple[bytes, FinishReason, Continuation]]:
    checker = gap.checker
    checker.require_start(gap.lead)
    best: tuple[bytes, FinishReason, Continuation] | None = None
    refused, attempt, words = None, 0, ""
    while True:
        written, gap.refused = new_continuation(), None
        middle, reason = yield from filling.run(written)
        stats.dead_ends, stats.checks = attempt, checker.calls
        if not (written.is_stuck and picker.met_old_ground):
            attempt, refused = attempt + 1, None if written.is_stuck else gap.refused
            if middle is not None and not written.is_stuck and (reason == "stop" or not refused):
                return middle, reason, written
            if middle is not None:
                best = best or (middle, "closed", written)
            if refused is not None:
                checker.require_own_fault(refused[1], len(gap.lead))
            text = gap.lead + (refused[0] if refused else written.text) + gap.suffix
            words = checker.last_words(text)
        fork = _next_fork(picker, attempt - 1, refused, len(gap.lead))
        most = limits.check_attempts
        if fork is None or attempt >= (min(most, _ATTEMPTS_AT_A_BETTER_MIDDLE) if best else most):
            break
        picker.trail.move_to(fork)
    if best is not None:
        return best
    if fallback is not None and gap.passes(fallback):
        return fallback, "closed", written
    if fork is None:
        raise CheckError(f"found no middle that passes; {words}", checker.refuser)
    error = limits.exceeded(
        "check_attempts", "the search for a middle that passes", checker.refuser
    )
    raise type(error)(f"{error.cause}; {words}", error.place)


def _next_fork(
    picker: Picker, attempt: int, refused: tuple[bytes, Fault] | None, lead: int
) -> Fork | None:
    """Within the refused middle, or else among the last choices, more of them each time."""
    path, end = picker.trail.path, math.inf
    if refused is None:
        first = max(len(path) - (1 << attempt % (len(path).bit_length() + 1)), 0)
    else:
        start, end = refused[1].span or (0, lead + len(refused[0]))
        first = max(sum(fork.size <= start for fork in path) - 1, 0)
    found = (picker.trail.best(root, end) for root in reversed(path[: first + 1]))
    return next(filter(None, found), None) or (picker.trail.best(path[0]) if path else None)
