"""Describes a JSON Schema to a model in few tokens.

The outline is a hint: it gives keys, types and descriptions, and leaves the rest to the masks.
It lists no choices, because small models copy one from a list instead of reading the text.
Its size is capped, and the deepest levels are the first to go.
"""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import unquote

_MAX_CHARACTERS = 4000
_MAX_DEPTH = 6
_KINDS = {str: "string", bool: "boolean", int: "integer", list: "array", dict: "object"}


class _TooLong(Exception):
    pass


def schema_note(schema: Any, only_if_described: bool = False) -> str | None:
    """The words to add to a prompt, or None if even the top level is too long to show."""
    for depth in range(_MAX_DEPTH, 0, -1):
        outliner = _Outliner(schema)
        try:
            outline = outliner.member(schema, depth, frozenset())
        except _TooLong:
            continue
        if only_if_described and not outliner.described:
            break
        if len(outline) <= _MAX_CHARACTERS:
            return f"Answer in JSON of this form:\n{outline}"
    return None


class _Outliner:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._visits_left = _MAX_CHARACTERS // 4
        self.described = False

    def member(self, schema: Any, depth: int, open_refs: frozenset[str]) -> str:
        """The shape, and the description as a comment."""
        self._visits_left -= 1
        if self._visits_left < 0 or len(open_refs) > 4 * _MAX_DEPTH:
            raise _TooLong
        if not isinstance(schema, dict):
            return "any"
        if isinstance(reference := schema.get("$ref"), str):
            if reference in open_refs:
                return "..."
            siblings = {key: value for key, value in schema.items() if key != "$ref"}
            return self.member(self._target(reference) | siblings, depth, open_refs | {reference})
        shape = self._shape(schema, depth, open_refs)
        description = schema.get("description")
        if isinstance(description, str) and description.strip():
            self.described = True
            return f"{shape} /* {' '.join(description.split())} */"
        return shape

    def _shape(self, schema: dict[str, Any], depth: int, open_refs: frozenset[str]) -> str:
        if "const" in schema:
            return _literal(schema["const"])
        if isinstance(choices := schema.get("enum"), list):
            return " | ".join(dict.fromkeys(map(_kind, choices)))
        if depth > 0 and (container := self._container(schema, depth - 1, open_refs)):
            return container
        for keyword, joint in (("anyOf", " | "), ("oneOf", " | "), ("allOf", " & ")):
            if isinstance(branches := schema.get(keyword), list):
                shapes = (self.member(branch, depth, open_refs) for branch in branches)
                return joint.join(dict.fromkeys(shapes))
        kinds = schema.get("type", "any")
        names = " | ".join(map(str, kinds)) if isinstance(kinds, list) else str(kinds)
        return f"{names} ({schema['format']})" if "format" in schema else names

    def _container(self, schema: dict[str, Any], depth: int, open_refs: frozenset[str]) -> str:
        def inner(member: Any) -> str:
            return self.member(member, depth, open_refs)

        if isinstance(properties := schema.get("properties"), dict) and properties:
            members = (f"{_literal(key)}: {inner(value)}" for key, value in properties.items())
            return f"{{{', '.join(members)}}}"
        if isinstance(values := schema.get("additionalProperties"), dict):
            return f"{{string: {inner(values)}, ...}}"
        items = schema.get("prefixItems", schema.get("items"))
        if isinstance(items, list):
            return f"[{', '.join(map(inner, items))}]"
        return f"[{inner(items)}, ...]" if isinstance(items, dict) else ""

    def _target(self, reference: str) -> dict[str, Any]:
        """What a JSON pointer into this document names. Other references are not outlined."""
        start, *keys = reference.split("/")
        target = self._root if start == "#" else None
        for key in keys:
            name = unquote(key).replace("~1", "/").replace("~0", "~")
            target = target.get(name) if isinstance(target, dict) else None
        return target if isinstance(target, dict) else {}


def _kind(value: Any) -> str:
    return "null" if value is None else _KINDS.get(type(value), "number")


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=float)
