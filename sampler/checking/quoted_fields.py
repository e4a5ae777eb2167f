"""Holds strings of a JSON text to spans of a source."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ...automata import Matcher, byte_vocabulary
from ...automata.matcher import HasLanguage
from ..encoding import shared_length
from ..errors import UsageError
from .check import HOPELESS, VALID, Check, Verdict
from .json_values import Value, values_of
from .quotes import Quote

_PRINTABLE = set(range(0x20, 0x7F)) - set(b'"')
_WHOLE_ESCAPES = re.compile(
    r"(?:[^\\]++|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u[dD][89abAB]\w\w\\u\w{4})*+", re.DOTALL
)


class QuotedFields(Check):
    """Holds the strings under some keys to a `Quote`, at any depth and in any lists."""

    name = Quote.name
    guides = True

    def __init__(self, quote: Quote, names: tuple[str, ...]) -> None:
        self._quote, self._names = quote, names
        self.characters = quote.characters
        self._passed = ""
        """The last text whose closed strings were all spans."""

    def __call__(self, text: str) -> Verdict:
        for value in self._strings(text, shared_length(text, self._passed)):
            content, escape = _content(text, value)
            if value.end is None:
                self._passed = text
                if escape:
                    return Verdict(self._can_go_on(content, escape), False)
                return Verdict(self._quote(content).can_become_valid, False)
            if escape or not self._quote(content).is_valid:
                return HOPELESS
        self._passed = text
        return VALID

    def forced(self, text: str) -> str:
        content = self._open_content(text)
        return "" if content is None else _escaped(self._quote.forced(content))

    def expected(self, text: str) -> str:
        content = self._open_content(text)
        return "" if content is None else _escaped(self._quote.expected(content))

    def mend(self, text: str, ending: str) -> str:
        whole = text + ending
        for value in reversed(self._strings(whole, len(text))):
            if value.end is not None:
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
        require_keys(self._names, json_schema, "field")

    def _can_go_on(self, content: str, escape: str) -> bool:
        """Whether a character that may follow has a JSON escape that starts so."""
        return any(
            spelling.startswith(escape.lower())
            and self._quote(content + character).can_become_valid
            for character in self._quote.following(content)
            for spelling in _escapes(character)
        )

    def _strings(self, text: str, after: int) -> list[Value]:
        """Those that are open, or end after this offset."""
        later = (each for each in values_of(text) if each.end is None or each.end > after)
        return [each for each in later if text[each.start] == '"' and self._holds(each)]

    def _holds(self, value: Value) -> bool:
        keys = [step for step in value.path if isinstance(step, str)]
        return any(".".join(keys[start:]) in self._names for start in range(len(keys)))

    def _open_content(self, text: str) -> str | None:
        for value in self._strings(text, len(text)):
            content, escape = _content(text, value)
            if not escape:
                return content
        return None


class GroundedStrings(QuotedFields):
    """Without names, it holds every string. Those that the grammar gives a form stay free, and any
    may be empty."""

    name = "grounded"

    def __init__(self, quote: Quote, names: tuple[str, ...], grammar: HasLanguage) -> None:
        super().__init__(quote, names)
        self._start = Matcher(grammar, byte_vocabulary())
        self._is_free = lru_cache(maxsize=1024)(self._takes_any_start)

    def _strings(self, text: str, after: int) -> list[Value]:
        found = super()._strings(text, after)
        return [
            each
            for each in found
            if each.end != each.start + 2 and self._is_free(text[: each.start + 1])
        ]

    def _holds(self, value: Value) -> bool:
        """A key that has an object under it holds all the strings in that."""
        holds, path = super()._holds, value.path
        above = (value._replace(path=path[:depth]) for depth in range(len(path), 0, -1))
        return not self._names or any(map(holds, above))

    def _takes_any_start(self, opened: str) -> bool:
        state, data = self._start.fork(), opened.encode()
        return state.advance_bytes(data) == len(data) and set(state.next_bytes()) >= _PRINTABLE


def require_keys(names: Sequence[str], schemas: Any, option: str) -> None:
    keys = set(_declared_keys(schemas))
    for name in names if keys else ():
        if name not in keys and not keys.issuperset(name.split(".")):
            known = ", ".join(sorted(keys)[:20])
            raise UsageError(f"the schema has no such key; it has {known}", f"{option} {name!r}")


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
