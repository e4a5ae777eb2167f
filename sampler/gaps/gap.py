"""Which texts may stand between a prefix and a suffix, and how to make one that may."""

from __future__ import annotations

import math
from contextlib import suppress

from ...automata import Matcher
from ...automata.infilling import Filler, filler_for
from ...automata.json.matcher import JsonLanguage
from ...automata.matcher import Language
from ...grammar import Limits
from .byte_search import search_bytes
from .probing import OutOfSteps, Probe


class Gap:
    """`matcher` stands at the end of the prefix, and every method leaves it there.

    Given the `language` of a JSON Schema, completions come from its exact filler.
    """

    def __init__(
        self,
        matcher: Matcher,
        prefix: bytes,
        suffix: bytes,
        limits: Limits,
        language: Language | None = None,
    ) -> None:
        self._language = language
        self._filler: Filler | None = None
        self._probe = Probe(matcher, math.inf)
        self._prefix = prefix
        self.suffix = suffix
        self.limits = limits

    def fits(self, middle: bytes) -> bool:
        """Whether prefix, middle and suffix make a valid text."""
        return self._probe.accepts(middle + self.suffix)

    def completion(self, start: bytes, steps: int) -> bytes | None:
        """Short text that makes `start` fit, or None if there is none. May raise `LimitError`."""
        with self._probe.after(start) as left:
            found = None if left else self._search(self._prefix + start, steps)
        assert found is None or self.fits(start + found), "a bridge does not fit"
        return found

    def _search(self, before: bytes, steps: int) -> bytes | None:
        matcher, suffix = self._probe.matcher, self.suffix
        if not suffix:
            return matcher.completion()
        if self._probe.accepts(suffix):
            return b""
        if own_search := getattr(matcher, "_bridge", None):
            found: bytes | None = own_search(suffix)
            return found
        if isinstance(self._language, JsonLanguage):
            self._filler = self._filler or filler_for(self._language)
            filled = self._filler.fill([before, suffix])
            return None if filled is None else filled[0]
        with suppress(OutOfSteps):
            return search_bytes(matcher, suffix, steps)
        raise self.limits.exceeded("search_steps", "the search")
