"""Completion under checks, which read the prefix, the middle and the suffix as one text.

The draft is written through AWRS, and only middles that pass are used. When the checks refuse the
middle that the model meant, it drafts again from another of its choices.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..encoding import Speller, unfinished_bytes
from ..errors import CheckError
from ..gaps.continuation import Draft
from ..gaps.filling import Filling
from ..gaps.framing import Frame
from ..gaps.gap import Gap
from ..protocols import Scorer, State
from ..results import FinishReason
from ..sampling import Chooser
from .check import Check, Fault
from .checker import Judge
from .picking import Picker
from .trail import Fork

if TYPE_CHECKING:
    from torch import Tensor

_ATTEMPTS_AT_A_BETTER_MIDDLE = 12


class CheckedGap(Gap):
    def __init__(self, gap: Gap, checks: Sequence[Check], frame: Frame, speller: Speller) -> None:
        super().__init__(gap._probe.matcher, gap._prefix, gap.suffix, gap.limits)
        prefix, before = gap._prefix, gap._prefix.removesuffix(frame.healed)
        before = before[: len(before) - unfinished_bytes(before)]
        around = [check.around(prefix.decode(), gap.suffix.decode()) for check in checks]
        self.judge = Judge(around, speller, before.decode(), frame.prompt_ids)
        self.lead = prefix[len(before) :]
        """The end of the prefix, which the judge reads as part of the answer."""
        self.refused: tuple[bytes, Fault] | None = None
        """The first middle of this draft that only the checks refused."""
        self._plain = gap

    def fits(self, middle: bytes) -> bool:
        if not self._plain.fits(middle):
            return False
        fault = self.judge.fault(self.lead + middle + self.suffix, has_filler=True)
        if fault is not None:
            self.refused = self.refused or (middle, fault)
        return fault is None

    def may_end(self, text: bytes) -> bool:
        """A draft that a suffix follows need not be valid by itself."""
        return bool(self.suffix) or self.judge.may_end(text)

    def bridge(self, start: bytes, steps: int) -> bytes | None:
        found = self._plain.bridge(start, steps)
        return found if found is not None and self.fits(start + found) else None


class CheckedDraft(Draft):
    """Starts with the tokens that lead to the last fork of the picker's trail."""

    def __init__(
        self,
        gap: CheckedGap,
        frame: Frame,
        state: State,
        scorer: Scorer,
        chooser: Chooser,
        picker: Picker,
    ) -> None:
        super().__init__(gap, frame, state, scorer, chooser, gap.judge.speller)
        self._picker = picker
        self._lead = gap.lead.removesuffix(frame.healed)
        self._script = [fork.lead for fork in reversed(picker.trail.path)]
        self.is_stuck = False

    def grow(self) -> bool:
        if not self._script:
            return super().grow()
        self._write(self._script.pop())
        return True

    def _choose(self, logits: Tensor) -> int:
        tokens = self.sequence[len(self._frame.prompt_ids) :]
        text = self._lead + self._speller.bytes_of(tokens)
        token = self._picker.pick(logits, self._mask, tokens, text)
        self.is_stuck = token is None
        return self._frame.end_ids[0] if token is None else token


def fill_checked(
    gap: CheckedGap,
    filling: Filling,
    picker: Picker,
    new_draft: Callable[[], CheckedDraft],
    fallback: bytes | None,
) -> tuple[bytes, FinishReason, Draft]:
    judge, limits = gap.judge, gap.limits
    judge.require_start(gap.lead)
    best: tuple[bytes, FinishReason, Draft] | None = None
    refused, attempt, words = None, 0, ""
    while True:
        draft, gap.refused = new_draft(), None
        middle, reason = filling.run(draft, None)
        draft.stats.dead_ends, draft.stats.checks = attempt, judge.calls
        if not (draft.is_stuck and picker.met_old_ground):
            attempt, refused = attempt + 1, None if draft.is_stuck else gap.refused
            if middle is not None and not draft.is_stuck and (reason == "stop" or not refused):
                return middle, reason, draft
            if middle is not None:
                best = best or (middle, "closed", draft)
            if refused is not None:
                judge.require_own_fault(refused[1], len(gap.lead))
            text = gap.lead + (refused[0] if refused else draft.text) + gap.suffix
            words = judge.last_words(text)
        fork = _next_fork(picker, attempt - 1, refused, len(gap.lead))
        most = limits.check_attempts
        if fork is None or attempt >= (min(most, _ATTEMPTS_AT_A_BETTER_MIDDLE) if best else most):
            break
        picker.trail.move_to(fork)
    if best is not None:
        best[2].stats = draft.stats
        return best
    if fallback is not None and gap.fits(fallback):
        return fallback, "closed", draft
    if fork is None:
        raise CheckError(f"found no middle that passes; {words}", judge.refuser)
    error = limits.exceeded("check_attempts", "the search for a middle that passes", judge.refuser)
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
