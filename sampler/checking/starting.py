"""Chooses the loop for a call: plain, plain with a final check, or checked at every token."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ...grammar import Limits
from ..budget.sequence import Transcript
from ..encoding import Speller, unfinished_bytes
from ..loop import Decoding
from ..protocols import Scorer
from ..results import FinishReason
from ..sampling import Chooser
from ..speculation.verifier import Verifier
from .check import Check
from .checker import Judge
from .decoding import CheckedDecoding


def start_decoding(
    transcript: Transcript,
    scorer: Scorer,
    chooser: Chooser,
    speller: Speller,
    fast_forward: bool,
    verifier: Verifier | None,
    *,
    checks: Sequence[Check],
    prefill: str,
    limits: Limits,
    weighs: bool,
) -> Decoding:
    """A loop that `weighs` must not fast-forward."""
    if not checks and not weighs:
        return Decoding(transcript, scorer, chooser, speller, fast_forward, verifier)
    judge = Judge(checks, speller, prefill, transcript.sequence)
    checked = partial(
        CheckedDecoding, transcript, scorer, chooser, judge, limits, fast_forward, verifier, weighs
    )
    if weighs or not judge.is_final_only:
        return checked()
    return Validating(transcript, scorer, chooser, judge, fast_forward, verifier, checked)


class Validating(Decoding):
    """The plain loop, so that an answer which passes is the one that there would be without a
    final check. One that fails is handed to the checked loop, and its text is held until then."""

    def __init__(
        self,
        transcript: Transcript,
        scorer: Scorer,
        chooser: Chooser,
        judge: Judge,
        fast_forward: bool,
        verifier: Verifier | None,
        checked: Callable[[], CheckedDecoding],
    ) -> None:
        super().__init__(transcript, scorer, chooser, judge.speller, fast_forward, verifier)
        self._judge = judge
        self._checked = checked
        self._was_refused = False

    @property
    def finish_reason(self) -> FinishReason:
        return "closed" if self._was_refused else super().finish_reason

    def parser(self, parse: Callable[[str], Any]) -> Callable[[str], Any]:
        return self._judge.parser(bytes(self._transcript.text), parse)

    def _pieces(self) -> Iterator[str]:
        transcript, judge = self._transcript, self._judge
        length, shown, plan = 0, 0, transcript.plan
        for piece in super()._pieces():
            if not piece:
                yield piece
            elif judge.may_see_filler and not self._done:
                text = bytes(transcript.text[: transcript.final_bytes])
                if not unfinished_bytes(text) and not judge.fault(text + transcript.plan, True):
                    yield text[shown:].decode()
                    length, shown, plan = transcript.final_length, len(text), transcript.plan
        fault = judge.fault(bytes(transcript.text))
        if fault is None:
            return
        transcript.plan, transcript.final_length, transcript.final_bytes = plan, length, shown
        self._was_refused, successor = True, self._checked()
        successor.stats = self.stats
        successor.take_over(fault, is_safe=shown > 0)
        yield from successor._pieces()

    def _tally(self) -> None:
        super()._tally()
        self.stats.checks = self._judge.calls
