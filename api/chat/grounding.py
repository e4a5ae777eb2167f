"""`grounded=` for the arguments of calls, in any notation."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache

from ..sampler.checking.check import VALID, Check, Verdict
from ..sampler.checking.quoted_fields import GroundedStrings
from ..sampler.checking.quotes import Quote
from .reading import Calls, WrittenCall
from .tools import Tool

_UNESCAPED = re.compile(r"[^\\']*")


class GroundedCalls(Check):
    """Checks each call's arguments as JSON. `reply_start` finds the reply in a turn's text."""

    name, guides = GroundedStrings.name, True

    def __init__(
        self,
        quote: Quote,
        names: tuple[str, ...],
        calls: Calls,
        reply_start: Callable[[str], int | None],
    ) -> None:
        def check_of(tool: Tool) -> Check:
            return GroundedStrings(quote, names, tool.in_any_order)

        self._calls, self._reply_start, self._check_of = calls, reply_start, cache(check_of)
        self.characters = quote.characters

    def __call__(self, text: str) -> Verdict:
        """A bare string's last characters may be its own, or begin the markup that ends it."""
        verdicts = [
            min((self._check_of(call.tool)(call.json) for call in calls), default=VALID)
            for calls in self._readings(text)
        ]
        return max(verdicts, default=VALID)

    def forced(self, text: str) -> str:
        call = self._open_call(text)
        return self._spelt(self._check_of(call.tool).forced(call.json)) if call else ""

    def expected(self, text: str) -> str:
        call = self._open_call(text)
        return self._spelt(self._check_of(call.tool).expected(call.json)) if call else ""

    def mend(self, text: str, ending: str) -> str:
        before, after = (next(self._readings(each), []) for each in (text, text + ending))
        if not after:
            return ending
        call = after[max(len(before) - 1, 0)]
        written = before[-1].json if before else ""
        rest = call.json.removeprefix(written)
        mended = self._check_of(call.tool).mend(written, rest)
        if self._calls.format.notation is None:
            return ending.replace(rest, mended, 1)
        return self._spelt(mended.removesuffix(rest)) + ending if mended.endswith(rest) else ending

    def _readings(self, text: str) -> Iterator[list[WrittenCall]]:
        start = self._reply_start(text)
        return iter(()) if start is None else self._calls.so_far(text[start:])

    def _open_call(self, text: str) -> WrittenCall | None:
        """The last call, if there is one way to read it."""
        lasts = [calls[-1] if calls else None for calls in self._readings(text)]
        return lasts[0] if len({each and each.json for each in lasts}) == 1 else None

    def _spelt(self, escaped: str) -> str:
        """Other notations have other escapes, so they get the text up to the first."""
        if self._calls.format.notation is None:
            return escaped
        found = _UNESCAPED.match(escaped)
        assert found is not None
        return found[0]
