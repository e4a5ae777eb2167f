"""Puts one call's questions to its checks, which see whole characters only.

Texts here are the bytes of the answer after its prefilled start. A checker holds no position, so
any number of sequences can share it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from ..encoding import TokenEncoder, unfinished_bytes
from ..errors import CheckError
from .characters import code_points, endings
from .check import HOPELESS, VALID, Built, Check, Fault, Verdict, excerpt

_REMEMBERED_BYTES = 4 * 2**20
_ENTRY_BYTES = 150
_SECOND_LOOKS = 2
_ENDINGS_OF_TWO_BYTES = 64 * 64


class Checker:
    def __init__(
        self,
        checks: Sequence[Check],
        encoder: TokenEncoder,
        prefill: str,
        prompt: Sequence[int],
        require_alive: Callable[[], None] = lambda: None,
    ) -> None:
        self._require_alive = require_alive
        self.checks = tuple(checks)
        self.encoder = encoder
        self.prefill = prefill
        self._stepwise = [check for check in checks if not check.is_final]
        self._final = next((check for check in checks if check.is_final), None)
        self.is_final_only = not self._stepwise
        self.guides = bool(self._stepwise) and all(check.guides for check in self._stepwise)
        self.may_see_filler = all(check.may_see_filler for check in checks)
        self.calls = 0
        self.refusal = ""
        """Why the last whole text was refused."""
        self.refuser = "check"
        self._verdicts: dict[bytes, Verdict] = {}
        self._findings: dict[bytes, Fault | Built | None] = {}
        self._remembered = 0
        self.second_looks = _SECOND_LOOKS
        """How many more times every split character may be tried in vain at a dead end."""
        self._knows_characters = all(check.characters is not None for check in self._stepwise)
        self._likely: set[str] = set()
        if self._stepwise:
            seen = encoder.bytes_of([token for token in prompt if token < len(encoder.vocab)])
            self._likely.update(seen.decode(errors="ignore"), *(c.characters or "" for c in checks))

    def allows(self, text: bytes, effort: int = 2 * _ENDINGS_OF_TWO_BYTES) -> bool:
        """Whether the text can still become valid.

        Of a split character, about `effort` endings are tried, beside those seen so far.
        """
        if self.is_final_only:
            return True
        cut = len(text) - unfinished_bytes(text)
        if not self._verdict(text[:cut]).can_become_valid:
            return False
        return cut == len(text) or self._can_end(text[:cut], text[cut:], effort)

    def may_end(self, text: bytes) -> bool:
        """Whether the text is valid, final checks aside."""
        return self.is_final_only or self._verdict(text).is_valid

    def accepts(self, text: bytes) -> bool:
        return self.fault(text) is None

    def fault(self, text: bytes, has_filler: bool = False) -> Fault | None:
        """What makes a whole text invalid. Its span is in bytes of `text`."""
        if not self.may_end(text):
            return Fault()
        if self._final is None:
            return None
        found = self._findings.get(text)
        if text not in self._findings:
            try:
                found = self._examine(self._final, self.read(text))
            except CheckError:
                if not has_filler:
                    raise
                return Fault()  # A validator need not expect the likes of an empty name.
            self._make_room(text)
            self._findings[text] = found
        if not isinstance(found, Fault):
            return None
        self.refuser, self.refusal = self._final.name, found.reason
        return found

    def passes(self, text: bytes, token: int) -> bool:
        if token in self.encoder.vocab.eos_ids:
            return self.accepts(text)
        return self.allows(text + self.encoder.bytes_of([token]))

    def forced(self, text: bytes) -> bytes:
        return self._longest(text, lambda check, read: check.forced(read))

    def expected(self, text: bytes) -> bytes:
        return self._longest(text, lambda check, read: check.expected(read))

    def mend(self, text: bytes, ending: bytes) -> bytes:
        if unfinished_bytes(text) or self.is_final_only:
            return ending
        read, mended = self.read(text), ending.decode()
        for check in self._stepwise:
            mended = check.mend(read, mended)
        return mended.encode()

    def parser(self, text: bytes, parse: Callable[[str], Any]) -> Callable[[str], Any]:
        """Gives back the value that was validated, so that no validator runs again."""
        found = self._findings.get(text)
        return partial(given_value, found.value) if isinstance(found, Built) else parse

    def read(self, text: bytes) -> str:
        return self.prefill + text.decode(errors="replace")

    def require_start(self, given: bytes) -> None:
        """`given` is what the user wrote, after the prefill."""
        if not self.allows(given):
            raise CheckError(
                f"says that {excerpt(self.read(given))} cannot become valid, so nothing can be"
                " written; for a text that is only unfinished, return (True, False)",
                self.refuser,
            )

    def require_own_fault(self, fault: Fault, given: int) -> None:
        """No search can mend a value that ends before the model's text starts."""
        if fault.lies_within(given):
            raise CheckError(f"refused the given start of the text ({fault.reason})", self.refuser)

    def last_words(self, text: bytes) -> str:
        """For an error: where the search stood, and why."""
        reason = f" ({self.refusal})" if self.refusal else ""
        return f"the last one tried was {excerpt(self.read(text))}{reason}"

    def _verdict(self, text: bytes) -> Verdict:
        verdict = self._verdicts.get(text)
        if verdict is None:
            try:
                read = self.prefill + text.decode()
            except UnicodeDecodeError:  # Without a grammar, tokens can spell any bytes.
                return HOPELESS
            self._make_room(text)
            verdict = self._verdicts[text] = self._ask(read)
        return verdict

    def _ask(self, text: str) -> Verdict:
        worst = VALID
        for check in self._stepwise:
            self._require_alive()
            self.calls += 1
            verdict = check(text)
            if not verdict.is_valid:
                self.refuser, self.refusal, worst = check.name, "", verdict
                if not verdict.can_become_valid:
                    break
        return worst

    def _examine(self, check: Check, text: str) -> Fault | Built | None:
        self._require_alive()
        self.calls += 1
        found = check.examine(text)
        if not isinstance(found, Fault) or found.span is None:
            return found
        start, end = (len(text[len(self.prefill) : each].encode()) for each in found.span)
        return found._replace(span=(start, end if found.span[1] >= len(self.prefill) else -1))

    def _can_end(self, whole: bytes, start: bytes, effort: int) -> bool:
        span, read = code_points(start), self.read(whole)
        likely = sorted(each for each in self._likely if ord(each) in span)
        if self._knows_characters:
            effort = len(likely) + 1
        elif effort and len(span) <= 64:  # Only the last byte is missing.
            effort = len(span)
        for character in chain(likely, islice(endings(start), max(effort, 1))):
            if self._ask(read + character).can_become_valid:
                self._likely.add(character)
                return True
        return False

    def _longest(self, text: bytes, ask: Callable[[Check, str], str]) -> bytes:
        if unfinished_bytes(text):
            return b""
        read = self.read(text)
        return max((ask(check, read) for check in self._stepwise), key=len, default="").encode()

    def _make_room(self, text: bytes) -> None:
        self._remembered += len(text) + _ENTRY_BYTES
        if self._remembered > _REMEMBERED_BYTES:
            self._verdicts, self._findings, self._remembered = {}, {}, 0


def given_value(value: Any, text: str) -> Any:
    """A parser for a text whose value is known."""
    return value
