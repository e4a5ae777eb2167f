"""Finds the values of a JSON text, which may be unfinished. Nothing is validated."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from ...grammar.pointers import escape_step

Path = tuple[str | int, ...]

_LEXEME = re.compile(r'"(?:[^"\\]++|\\.?)*+(")?|[][{},]|[^][{},:"\s]++', re.DOTALL)


class Value(NamedTuple):
    path: Path
    start: int
    end: int | None
    """None while a string or a container is open."""
    member_start: int
    """Where its key starts, if it has one."""


def values_of(text: str) -> list[Value]:
    """In the order in which they start."""
    values: list[Value] = []
    containers: list[int] = []
    path: list[str | int] = []
    key_start, wants_key = None, False
    for lexeme in _LEXEME.finditer(text):
        start, first = lexeme.start(), text[lexeme.start()]
        if first in "]}":
            if containers:
                place, wants_key = containers.pop(), False
                values[place] = values[place]._replace(end=lexeme.end())
                path.pop()
        elif first == ",":
            if path and isinstance(path[-1], int):
                path[-1] += 1
            wants_key = bool(path) and isinstance(path[-1], str)
        elif wants_key:
            path[-1], key_start, wants_key = _key(lexeme[0]), start, False
        else:
            is_open = first in "[{" or (first == '"' and not lexeme[1])
            end = None if is_open else lexeme.end()
            values.append(Value(tuple(path), start, end, key_start or start))
            key_start, wants_key = None, first == "{"
            if first in "[{":
                containers.append(len(values) - 1)
                path.append("" if wants_key else 0)
    return values


def pointer_of(path: Path) -> str:
    return "".join(f"/{escape_step(step)}" for step in path)


def _key(lexeme: str) -> str:
    try:
        return str(json.loads(lexeme)) if "\\" in lexeme else lexeme[1:-1]
    except ValueError:
        return ""
