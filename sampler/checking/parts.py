"""Holds only the answer to a check, in a turn that has reasoning or calls as well."""

from __future__ import annotations

from collections.abc import Callable

from .check import VALID, Built, Check, Fault, Verdict


class OfAnswer(Check):
    """`answer_of` gives the end of a turn's text that is the answer, or None if it has none yet."""

    def __init__(self, check: Check, answer_of: Callable[[str], str | None]) -> None:
        self._check = check
        self._answer_of = answer_of
        self.name, self.characters, self.guides = check.name, check.characters, check.guides
        self.is_final, self.may_see_filler = check.is_final, check.may_see_filler

    def __call__(self, text: str) -> Verdict:
        answer = self._answer_of(text)
        return VALID if answer is None else self._check(answer)

    def examine(self, text: str) -> Fault | Built | None:
        answer = self._answer_of(text)
        found = None if answer is None else self._check.examine(answer)
        if answer is None or not isinstance(found, Fault) or found.span is None:
            return found
        shift = len(text) - len(answer)
        return found._replace(span=(found.span[0] + shift, found.span[1] + shift))

    def forced(self, text: str) -> str:
        answer = self._answer_of(text)
        return self._check.forced(answer) if answer else ""

    def expected(self, text: str) -> str:
        answer = self._answer_of(text)
        return self._check.expected(answer) if answer else ""

    def mend(self, text: str, ending: str) -> str:
        whole = self._answer_of(text + ending)
        if whole is None:
            return ending
        before = max(len(ending) - len(whole), 0)
        written = whole[: max(len(whole) - len(ending), 0)]
        return ending[:before] + self._check.mend(written, ending[before:])
