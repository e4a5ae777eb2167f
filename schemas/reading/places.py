"""Where a subschema lies. A path costs one tuple to extend and is spelled only for a message."""

from __future__ import annotations

import json
import reprlib
from decimal import Decimal
from typing import Any

from ...grammar import GrammarError, GramrailError
from ...grammar.pointers import escape_step
from ..logic.nodes import Combination, Node

Path = tuple[Any, ...]
"""`(parent_path, step, ...)`. A document's own path is `(name,)`, and the main one's name is ""."""

ROOT: Path = ("",)


class SchemaPlace(tuple[Any, ...]):
    """A path that prints as a JSON pointer. It keeps no part of the schema alive."""

    __slots__ = ()

    def __str__(self) -> str:
        return pointer(self)


def with_place(path: Path, node: Node) -> Node:
    """Tells a combination where it was written. Leaves are shared, so they have no place."""
    if node.place is None and isinstance(node, Combination):
        node.place = SchemaPlace(path)
    return node


def split_path(path: Path) -> tuple[str, list[Any]]:
    """The document's name, and the steps from its top."""
    steps: list[Any] = []
    while len(path) > 1:
        steps += path[:0:-1]
        path = path[0]
    return path[0], steps[::-1]


def pointer(path: Path) -> str:
    document, steps = split_path(path)
    return "/".join([f"{document}#", *map(escape_step, steps)])


def malformed(path: Path, expected: str, value: object, hint: str = "") -> GrammarError:
    cause = f"must be {expected}, not {show(value)}"
    return GrammarError(f"{cause}; {hint}" if hint else cause, pointer(path))


def placed(error: GramrailError, path: Path) -> GramrailError:
    """An error from code that knows nothing of schemas, with a pointer in front."""
    return type(error)(str(error), pointer(path))


def show(value: object) -> str:
    """A short spelling of any value, however large or tangled."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list | tuple):
        return "an array" if value else "an empty array"
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge integer"
    if isinstance(value, Decimal):
        text = str(value)
    elif value is None or isinstance(value, str | int | float):
        text = json.dumps(value, ensure_ascii=False)
    else:
        return f"the Python value {reprlib.repr(value)}"
    return text if len(text) <= 100 else f"{text[:99]}…"
