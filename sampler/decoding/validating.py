"""A best effort under validators, which judge only the finished text."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..backend import Start
from ..budget.sequence import TokenSequence
from ..checking.checker import Checker
from ..encoding import unfinished_bytes
from ..mending.mender import Mender
from ..queries import Task
from ..results import FinishReason
from ..speculation.verifier import Verifier
from .checked import CheckedDecoding
from .loop import Decoding


class Validating(Decoding):
    """The plain loop, so that an answer which passes is the one that there would be without a
    final check. One that fails is handed to the checked loop, and its text is held until then."""

    _defers_checkpoints = False

    def __init__(
        self,
        start: Start,
        sequence: TokenSequence,
        verifier: Verifier,
        fast_forward: bool,
        mender: Mender | None,
        checker: Checker,
    ) -> None:
        super().__init__(start, sequence, verifier, fast_forward, mender)
        self._checker = checker
        self._was_refused = False

    @property
    def finish_reason(self) -> FinishReason:
        return "closed" if self._was_refused else super().finish_reason

    @property
    def checks(self) -> int:
        return self._checker.calls

    def parser(self, parse: Callable[[str], Any]) -> Callable[[str], Any]:
        return self._checker.parser(self.text, parse)

    def run(self) -> Task[None]:
        sequence, checker = self._sequence, self._checker
        shown = sequence.checkpoints[-1]
        for item in super().run():
            if not isinstance(item, str):
                yield item
            elif checker.may_see_filler and not self._done and self._start.stops is None:
                settled = self._settled_checkpoint()
                text = self.text[: settled.size]
                whole = text + settled.completion
                if not unfinished_bytes(text) and not checker.fault(whole, has_filler=True):
                    yield text[shown.size :].decode()
                    shown = settled
        fault = checker.fault(self.text)
        if fault is None:
            return
        sequence.checkpoints = [shown]
        self._was_refused = True
        successor = CheckedDecoding(
            self._start, sequence, self._verifier, self._fast_forward, None, checker, weighs=False
        )
        successor.take_over(fault, is_safe=shown.size > 0)
        yield from successor.run()
