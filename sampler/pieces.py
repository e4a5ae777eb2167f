"""What a stream yields."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self


class Piece(str):
    """A piece of an answer's text. It is copied and pickled as a plain string."""

    _read: Callable[[], Any]

    def __new__(cls, text: str, read: Callable[[], Any]) -> Self:
        piece = super().__new__(cls, text)
        piece._read = read
        return piece

    @cached_property
    def value(self) -> Any:
        """The answer so far, with this piece: partial JSON, tool calls, or else the text."""
        return self._read()

    def __reduce_ex__(self, protocol: object) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)
