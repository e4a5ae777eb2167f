"""Chooses the loop for a call: plain, plain with a final check, or checked at every token."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ...grammar import Limits
from ..budget.sequence import TokenSequence
from ..encoding import TokenEncoder, unfinished_bytes
from ..loop import Decoding
from ..protocols import Scorer
from ..results import FinishReason
from ..sampling import Sampler
from ..speculation.verifier import Verifier
from .check import Check
from .checker import Checker
from .decoding import CheckedDecoding


def start_decoding(
    sequence: TokenSequence,
    scorer: Scorer,
    sampler: Sampler,
    encoder: TokenEncoder,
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
        return Decoding(sequence, scorer, sampler, encoder, fast_forward, verifier)
    checker = Checker(checks, encoder, prefill, sequence.ids)
    checked = partial(
        CheckedDecoding, sequence, scorer, sampler, checker, limits, fast_forward, verifier, weighs
    )
    if weighs or not checker.is_final_only:
        return checked()
    return Validating(sequence, scorer, sampler, checker, fast_forward, verifier, checked)


class Validating(Decoding):
    """The plain loop, so that an answer which passes is the one that there would be without a
    final check. One that fails is handed to the checked loop, and its text is held until then."""

    def __init__(
        self,
        sequence: TokenSequence,
        scorer: Scorer,
        sampler: Sampler,
        checker: Checker,
        fast_forward: bool,
        verifier: Verifier | None,
        checked: Callable[[], CheckedDecoding],
    ) -> None:
        super().__init__(sequence, scorer, sampler, checker.encoder, fast_forward, verifier)
        self._checker = checker
        self._checked = checked
        self._was_refused = False

    @property
    def finish_reason(self) -> FinishReason:
        return "closed" if self._was_refused else super().finish_reason

    def parser(self, parse: Callable[[str], Any]) -> Callable[[str], Any]:
        return self._checker.parser(bytes(self._sequence.text), parse)

    def _pieces(self) -> Iterator[str]:
        sequence, checker = self._sequence, self._checker
        length, shown, completion = 0, 0, sequence.completion
        for piece in super()._pieces():
            if not piece:
                yield piece
            elif checker.may_see_filler and not self._done:
                text = bytes(sequence.text[: sequence.final_bytes])
                if not unfinished_bytes(text) and not checker.fault(
                    text + sequence.completion, True
                ):
                    yield text[shown:].decode()
                    length, shown, completion = (
                        sequence.final_length,
                        len(text),
                        sequence.completion,
                    )
        fault = checker.fault(bytes(sequence.text))
        if fault is None:
            return
        sequence.completion, sequence.final_length, sequence.final_bytes = completion, length, shown
        self._was_refused, successor = True, self._checked()
        successor.stats = self.stats
        successor.take_over(fault, is_safe=shown > 0)
        yield from successor._pieces()

    def _tally(self) -> None:
        super()._tally()
        self.stats.checks = self._checker.calls
