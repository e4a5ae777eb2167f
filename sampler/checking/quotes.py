"""A check that a text is a verbatim span of a source.

Any start of a span can be finished, so it has no dead ends. Where all the spans that fit go on
alike, that text is forced, as in CFIC (Qian et al., 2024); what follows it is offered as a draft.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from ..encoding import shared_length
from ..errors import UsageError
from .check import VALID, Check, Verdict

Unit = Literal["character", "word", "sentence", "line"]
Places = NDArray[np.int32]

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])"
_CLOSERS = "[\"'’”)\\]」』]*"
_UNITS = {
    "character": r"(?s:.)",
    "word": rf"{_LETTER}+|(?s:.)",
    "sentence": (
        rf"(?=\S)(?s:.+?)(?:[.!?…]{_CLOSERS}(?=\s+[^\sa-z])|(?<=[。！？])(?![。！？]){_CLOSERS}"
        r"|(?<=\S)(?=[^\S\n]*\n\s*\n|\s*\Z))"
    ),
    "line": r"\S(?:.*\S)?",
}
_PARTING = "\ud800"
"""Stands between sources, and in no text."""
_FEW_PLACES = 16
_DRAFTED_CHARACTERS = 32
_REMEMBERED_PLACES = 2**22
_ENTRY_PLACES = 64


class Quote(Check):
    name = "check quote"
    guides = True

    def __init__(self, source: str | Sequence[str], unit: Unit) -> None:
        sources = [source] if isinstance(source, str) else source
        if not isinstance(sources, list | tuple) or not all(isinstance(s, str) for s in sources):
            raise UsageError(f"must be a text or a list of texts, not {source!r:.60}", "source")
        if not any(each.strip() for each in sources):
            raise UsageError("has no text to quote", "source")
        if unit not in get_args(Unit):
            units = ", ".join(f'"{each}"' for each in get_args(Unit))
            raise UsageError(f"must be one of {units}, not {unit!r:.60}", "unit")
        texts = [each.encode(errors="replace").decode() for each in sources]
        self.characters = "".join(each for each in set("".join(texts)) if each > "\x7f")
        self._text, self._unit, self._sizes = _PARTING.join(texts), unit, list(map(len, texts))

    def __call__(self, text: str) -> Verdict:
        index, ends = self._index, self._index.ends_of(text)
        if not text.strip():
            return Verdict(bool((index.next_words[ends] < index.limits[ends]).any()), False)
        stops = index.next_ends[ends]
        return VALID if (stops == ends).any() else Verdict(bool((stops >= 0).any()), False)

    def forced(self, text: str) -> str:
        rests = list(islice(self._rests(text), _FEW_PLACES + 1))
        return _shared_start(rests) if len(rests) <= _FEW_PLACES else ""

    def expected(self, text: str) -> str:
        ends = self._index.ends_of(text)
        ahead = [self._text[end : end + _DRAFTED_CHARACTERS] for end in ends[:_FEW_PLACES]]
        starts = [each.partition(_PARTING)[0] for each in ahead]
        return _shared_start(starts) if len(ends) <= _FEW_PLACES else ""

    def mend(self, text: str, ending: str) -> str:
        if self(text + ending).is_valid:
            return ending
        rests = islice(self._rests(text, len(ending)), _FEW_PLACES)
        return min((rest for rest in rests if (text + rest).strip()), key=len, default=ending)

    def following(self, text: str) -> set[str]:
        codes = np.unique(self._index.codes[self._index.ends_of(text)])
        return set(map(chr, codes.tolist())) - {_PARTING}

    @cached_property
    def _index(self) -> _Index:
        return _Index(self._text, self._sizes, self._unit)

    def _rests(self, text: str, least: int = 0) -> Iterator[str]:
        """The shortest ways, of at least this length, to finish `text` at each of its places."""
        index, least = self._index, max(least, not text.strip())
        for end in index.ends_of(text):
            if end + least <= index.limits[end] and (stop := index.next_ends[end + least]) >= 0:
                yield self._text[end:stop]


class _Index:
    """For each offset of the sources: its character, where its source ends, and the next place
    that has no blank or at which a span may end."""

    def __init__(self, text: str, sizes: list[int], unit: Unit) -> None:
        self.codes = np.frombuffer((text + _PARTING).encode("utf-32-le", "surrogatepass"), "<u4")
        starts, ends, limits, pattern = (
            [],
            [],
            np.cumsum(np.add(sizes, 1)) - 1,
            re.compile(_UNITS[unit]),
        )
        for size, limit in zip(sizes, limits.tolist(), strict=True):
            for found in pattern.finditer(text[limit - size : limit]):
                starts.append(limit - size + found.start())
                ends.append(limit - size + found.end())
        self._starts = np.array(starts, np.int32)
        self.limits = np.repeat(limits, np.add(sizes, 1)).astype(np.int32)
        self.next_words = _next_of(
            np.flatnonzero(~np.char.isspace(self.codes.view("<U1"))), len(self.codes)
        )
        self.next_ends = _next_of(np.array(ends), len(self.codes))
        self.next_ends[self.next_ends > self.limits] = -1
        self._known: dict[str, Places] = {}
        self._remembered = 0

    def ends_of(self, text: str) -> Places:
        """Where `text` ends, wherever a span starts with it. Each character narrows the places."""
        if _PARTING in text:
            return self._starts[:0]
        known, size = self._known, len(text)
        while size and text[:size] not in known:
            size = size - 1 if len(text) - size < _DRAFTED_CHARACTERS else 0
        ends = known[text[:size]] if size else self._starts
        for at in range(size, len(text) if len(ends) else 0):
            ends = ends[self.codes[ends] == ord(text[at])] + 1
            if at < _DRAFTED_CHARACTERS or len(text) - at < _DRAFTED_CHARACTERS:
                self._remembered += len(ends) + at + _ENTRY_PLACES
                known[text[: at + 1]] = ends
            if not len(ends):
                break
        if self._remembered > _REMEMBERED_PLACES:
            self._known, self._remembered = {}, 0
        return ends


def _next_of(places: NDArray[np.intp], size: int) -> Places:
    """For each offset, the first of `places` from there on, or `size`."""
    found = np.full(size, size, np.int32)
    found[places] = places
    return np.minimum.accumulate(found[::-1])[::-1].copy()


def _shared_start(texts: list[str]) -> str:
    first, last = min(texts, default="").encode(), max(texts, default="").encode()
    return first[: shared_length(first, last)].decode(errors="ignore")
