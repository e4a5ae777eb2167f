"""The value of a streamed answer after each piece.

No piece is parsed until a value is asked for, and none is parsed twice. What is open only ever
grows, so a view of it is a few lengths; building a value from one copies only what is open.
Nothing is shown that later text could change: a number waits for its end, a key for its value,
and an escape or a surrogate pair for its last digit.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, TypeVar

from ..sampler.pieces import Piece
from ..sampler.queries import Task, relayed

View = Callable[[], Any]
"""Builds the value as it stood when the view was taken."""

_CHARACTERS = re.compile(
    r"""(?: [^"\\]+ | \\[^u] | \\u(?!d[89ab])\w{4}
          | \\ud[89ab]\w\w (?: \\ud[c-f]\w\w | (?=[^\\] | \\[^u] | \\u[^d] | \\ud[^c-f]) ) )*+""",
    re.VERBOSE | re.IGNORECASE,
)
_TOKEN = re.compile(r'[\s,:]*+(?:([\[\]{}"])|(true|false|null|[-+.\deE]++(?=.)))?', re.DOTALL)
_NOTHING: Any = object()
_End = TypeVar("_End")


class GrowingValue(Protocol):
    def feed(self, text: str, is_last: bool = False) -> object: ...
    def view(self) -> View: ...


class GrowingText:
    def __init__(self) -> None:
        self._joined = ""
        self._parts: list[str] = []
        self._length = 0

    def feed(self, text: str, is_last: bool = False) -> None:
        self._parts.append(text)
        self._length += len(text)

    def view(self) -> View:
        return partial(self._start, self._length)

    def _start(self, length: int) -> str:
        if length > len(self._joined):
            self._joined, self._parts = "".join([self._joined, *self._parts]), []
        return self._joined[:length]


class _Open(NamedTuple):
    """A container. An object's items are its keys and values in turn."""

    items: list[Any]
    is_object: bool
    outer: _Open | None
    outer_count: int


class GrowingJson:
    """One valid JSON value, read in pieces."""

    def __init__(self) -> None:
        self._root = self._open = _Open([], False, None, 0)
        self._string: GrowingText | None = None
        self._unread = ""

    @property
    def is_done(self) -> bool:
        return bool(self._root.items)

    def feed(self, text: str, is_last: bool = False) -> str:
        """Returns the text that follows the value."""
        text, at = self._unread + text + " " * is_last, 0
        while not self.is_done:
            at, goes_on = (self._read_string if self._string else self._read_token)(text, at)
            if not goes_on:
                self._unread = text[at:]
                return ""
        self._unread = ""
        return text[at:]

    def view(self) -> View:
        string = self._string.view() if self._string else None
        return partial(_built, self._open, len(self._open.items), string)

    def _read_string(self, text: str, at: int) -> tuple[int, bool]:
        run = _CHARACTERS.match(text, at)
        assert run is not None and self._string is not None
        self._string.feed(json.loads(f'"{run[0]}"'))
        if not text.startswith('"', run.end()):
            return run.end(), False
        self._open.items.append(self._string.view()())
        self._string = None
        return run.end() + 1, True

    def _read_token(self, text: str, at: int) -> tuple[int, bool]:
        token, inner = _TOKEN.match(text, at), self._open
        assert token is not None
        if token[2]:
            inner.items.append(json.loads(token[2]))
        elif token[1] == '"':
            self._string = GrowingText()
        elif token[1] in ("{", "["):
            self._open = _Open([], token[1] == "{", inner, len(inner.items))
        elif token[1] and inner.outer is not None:
            self._open = inner.outer
            self._open.items.append(_container(inner, inner.items.copy()))
        return token.end(), bool(token[1] or token[2])


def _built(inner: _Open, count: int, string: View | None) -> Any:
    value = string() if string else _NOTHING
    while True:
        items = inner.items[:count]
        if value is not _NOTHING:
            items.append(value)
        if inner.outer is None:
            return items[0] if items else None
        value, count, inner = _container(inner, items), inner.outer_count, inner.outer


def _container(kind: _Open, items: list[Any]) -> Any:
    return dict(zip(items[::2], items[1::2], strict=False)) if kind.is_object else items


def with_values(task: Task[_End], start: Callable[[], GrowingValue], is_json: bool) -> Task[_End]:
    """The task's text as pieces with values.

    Only the end of the text can end a number that stands alone, so its pieces come one late.
    """
    pieces, held = _Pieces(start), ""
    is_number = None if is_json else False

    def valued(text: str) -> str:
        nonlocal held, is_number
        if is_number is None and text.strip():
            is_number = text.lstrip()[0] in "-0123456789"
        if is_number and text:
            text, held = held, text
        return text and pieces.add(text)

    end = yield from relayed(task, valued)
    if held:
        yield pieces.add(held, is_last=True)
    return end


class _Pieces:
    def __init__(self, start: Callable[[], GrowingValue]) -> None:
        self._start = start
        self._texts: list[tuple[str, bool]] = []
        self._views: list[View] = []

    @cached_property
    def _growth(self) -> GrowingValue:
        return self._start()

    def add(self, text: str, is_last: bool = False) -> Piece:
        self._texts.append((text, is_last))
        return Piece(text, partial(self._value, len(self._texts) - 1))

    def _value(self, number: int) -> Any:
        for text, is_last in self._texts[len(self._views) : number + 1]:
            self._growth.feed(text, is_last)
            self._views.append(self._growth.view())
        return self._views[number]()
