"""A check that a text, or a string in a JSON text, is a verbatim span of a source.

Any start of a span can be finished, so it has no dead ends. Where all the spans that fit go on
alike, that text is forced, as in CFIC (Qian et al., 2024); what follows it is offered as a draft.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, get_args

from ..encoding import shared_length
from ..errors import UsageError
from .check import HOPELESS, VALID, Check, Verdict
from .json_values import Value, values_of

Unit = Literal["character", "word", "sentence", "line"]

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
_FEW_PLACES = 16
_DRAFTED_CHARACTERS = 32
_WHOLE_ESCAPES = re.compile(
    r"(?:[^\\]++|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u[dD][89abAB]\w\w\\u\w{4})*+", re.DOTALL
)


class Quote(Check):
    name = "check quote"

    def __init__(self, source: str | Sequence[str], unit: Unit) -> None:
        sources = [source] if isinstance(source, str) else source
        if not isinstance(sources, list | tuple) or not all(isinstance(s, str) for s in sources):
            raise UsageError(f"must be a text or a list of texts, not {source!r:.60}", "source")
        if not any(each.strip() for each in sources):
            raise UsageError("has no text to quote", "source")
        if unit not in get_args(Unit):
            units = ", ".join(f'"{each}"' for each in get_args(Unit))
            raise UsageError(f"must be one of {units}, not {unit!r:.60}", "unit")
        self._sources = [_Source(each.encode(errors="replace").decode(), unit) for each in sources]
        self.characters = "".join({c for each in self._sources for c in each.text if c > "\x7f"})

    def __call__(self, text: str) -> Verdict:
        places, fits = self._places(text), False
        if not text.strip():
            return Verdict(any(source.text[end:].strip() for source, end in places), False)
        for source, end in places:
            if (stop := source.next_end(end)) == end:
                return VALID
            fits = fits or stop is not None
        return Verdict(fits, False)

    def forced(self, text: str) -> str:
        rests = list(islice(self._rests(text), _FEW_PLACES + 1))
        return _shared_start(rests) if len(rests) <= _FEW_PLACES else ""

    def expected(self, text: str) -> str:
        places = list(islice(self._places(text), _FEW_PLACES + 1))
        ahead = [source.text[end : end + _DRAFTED_CHARACTERS] for source, end in places]
        return _shared_start(ahead) if len(places) <= _FEW_PLACES else ""

    def mend(self, text: str, ending: str) -> str:
        if self(text + ending).is_valid:
            return ending
        rests = islice(self._rests(text, len(ending)), _FEW_PLACES)
        return min((rest for rest in rests if (text + rest).strip()), key=len, default=ending)

    def can_go_on(self, text: str, escape: str) -> bool:
        """Whether a character that may follow `text` has a JSON escape that starts so."""
        following = {source.text[end : end + 1] for source, end in self._places(text)} - {""}
        return any(
            spelling.startswith(escape.lower()) and self(text + character).can_become_valid
            for character in following
            for spelling in _escapes(character)
        )

    def _places(self, text: str) -> Iterator[tuple[_Source, int]]:
        """Where `text` ends, wherever a span starts with it."""
        for source in self._sources:
            start = source.text.find(text)
            while start >= 0:
                if source.is_start[start]:
                    yield source, start + len(text)
                start = source.text.find(text, start + 1)

    def _rests(self, text: str, least: int = 0) -> Iterator[str]:
        """The shortest ways, of at least this length, to finish `text` at each of its places."""
        for source, end in self._places(text):
            stop = source.next_end(end + max(least, not text.strip()))
            if stop is not None:
                yield source.text[end:stop]


class QuotedFields(Check):
    """Holds the strings under some keys to a `Quote`, at any depth and in any lists."""

    name = Quote.name

    def __init__(self, quote: Quote, field: str | Sequence[str]) -> None:
        names = [field] if isinstance(field, str) else field
        is_list = isinstance(names, list | tuple) and bool(names)
        if not is_list or not all(isinstance(name, str) and name for name in names):
            raise UsageError(f"must be a key or a list of keys, not {field!r:.60}", "field")
        self._quote = quote
        self._names = tuple(names)
        self.characters = quote.characters

    def __call__(self, text: str) -> Verdict:
        for value in self._strings(text):
            content, escape = _content(text, value)
            if value.end is None:
                if escape:
                    return Verdict(self._quote.can_go_on(content, escape), False)
                return Verdict(self._quote(content).can_become_valid, False)
            if escape or not self._quote(content).is_valid:
                return HOPELESS
        return VALID

    def forced(self, text: str) -> str:
        content = self._open_content(text)
        return "" if content is None else _escaped(self._quote.forced(content))

    def expected(self, text: str) -> str:
        content = self._open_content(text)
        return "" if content is None else _escaped(self._quote.expected(content))

    def mend(self, text: str, ending: str) -> str:
        whole = text + ending
        for value in reversed(self._strings(whole)):
            if value.end is not None and value.end > len(text):
                cut = max(value.start + 1, len(text))
                written, escape = _content(whole[:cut], value._replace(end=None))
                if not escape:
                    filler = _content(whole, value)[0][len(written) :]
                    rest = _escaped(self._quote.mend(written, filler))
                    whole = whole[:cut] + rest + whole[value.end - 1 :]
        return whole[len(text) :]

    def require(self, has_grammar: bool, json_schema: Any) -> None:
        if not has_grammar:
            raise UsageError("needs a schema that has this key", f"field {self._names[0]!r}")
        keys = set(_declared_keys(json_schema))
        for name in self._names if keys else ():
            if name not in keys and not keys.issuperset(name.split(".")):
                known = ", ".join(sorted(keys)[:20])
                raise UsageError(f"the schema has no such key; it has {known}", f"field {name!r}")

    def _strings(self, text: str) -> list[Value]:
        return [each for each in values_of(text) if text[each.start] == '"' and self._holds(each)]

    def _holds(self, value: Value) -> bool:
        keys = [step for step in value.path if isinstance(step, str)]
        return any(".".join(keys[start:]) in self._names for start in range(len(keys)))

    def _open_content(self, text: str) -> str | None:
        for value in self._strings(text)[-1:]:
            content, escape = _content(text, value)
            if value.end is None and not escape:
                return content
        return None


class _Source:
    def __init__(self, text: str, unit: Unit) -> None:
        self.text = text
        self.is_start = bytearray(len(text) + 1)
        self._ends: list[int] = []
        for found in re.finditer(_UNITS[unit], text):
            self.is_start[found.start()] = True
            self._ends.append(found.end())

    def next_end(self, offset: int) -> int | None:
        """The first place from `offset` on at which a span may end."""
        place = bisect_left(self._ends, offset)
        return self._ends[place] if place < len(self._ends) else None


def _content(text: str, string: Value) -> tuple[str, str]:
    """What a string says, and the unfinished escape at its end."""
    written = text[string.start + 1 : None if string.end is None else string.end - 1]
    if "\\" not in written:
        return written, ""
    whole = _WHOLE_ESCAPES.match(written)
    assert whole is not None
    try:
        return json.loads(f'"{whole[0]}"', strict=False), written[whole.end() :]
    except ValueError:
        return "", written


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _escapes(character: str) -> tuple[str, str]:
    units = character.encode("utf-16-be").hex(" ", 2).split()
    return _escaped(character).replace("/", r"\/"), "".join(rf"\u{unit}" for unit in units)


def _declared_keys(schema: Any) -> Iterator[str]:
    if isinstance(schema, Mapping) and isinstance(schema.get("properties"), Mapping):
        yield from schema["properties"]
    if isinstance(schema, Mapping | list):
        for part in schema.values() if isinstance(schema, Mapping) else schema:
            yield from _declared_keys(part)


def _shared_start(texts: list[str]) -> str:
    first, last = min(texts, default="").encode(), max(texts, default="").encode()
    return first[: shared_length(first, last)].decode(errors="ignore")
