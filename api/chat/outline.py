"""Describes a JSON Schema to a model in few tokens.

The outline gives keys, types, choices and descriptions, and leaves the rest to the masks. Its size
is capped: long lists of choices go first, and then the deepest levels. Choices are listed only on
request, since a small model takes the first one that it is shown.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import count, product
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..grammar.pointers import unescape_step
from ..sampler.prompts import Prompt

_MAX_CHARACTERS = 4000
_MAX_DEPTH = 6
_MOST_CHOICES = (500, 20)
_KINDS = {str: "string", bool: "boolean", int: "integer", list: "array", dict: "object"}
_IMPLIED = {
    "object": ("properties", "additionalProperties", "patternProperties"),
    "array": ("items", "prefixItems"),
}
_NULLS = {"type": "null", **{key: {"type": "null"} for key in ("anyOf", "oneOf", "allOf")}}
_ABOUT = ("type", "description", "nullable")
_NESTING = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_Refs = frozenset[str]


class Outline(NamedTuple):
    note: str
    """The words to add to a prompt."""
    is_described: bool
    optional_keys: frozenset[str]

    def is_news_to(self, prompt: Prompt) -> bool:
        """Whether it says something that neither the masks nor this prompt's examples do."""
        texts = [message["content"] for message in prompt.messages]
        shown = (_literal(key) in text for key in self.optional_keys for text in texts)
        return self.is_described or (bool(self.optional_keys) and not any(shown))


class _TooLong(Exception):
    pass


def outline_of(schema: Any, lists_choices: bool = False) -> Outline | None:
    """None if there is no schema, or if even its top level is too long to show."""
    if schema is None:
        return None
    for depth, most_choices in product(
        range(_MAX_DEPTH, 0, -1), _MOST_CHOICES if lists_choices else [1]
    ):
        outliner = _Outliner(schema, most_choices)
        try:
            text = outliner.member(schema, depth, frozenset())
        except _TooLong:
            continue
        if len(text) <= _MAX_CHARACTERS:
            note = f"Answer in JSON of this form:\n{text}"
            return Outline(note, outliner.is_described, frozenset(outliner.optional_keys))
    return None


class _Outliner:
    def __init__(self, root: Any, most_choices: int) -> None:
        self._root = root
        self._most_choices = most_choices
        self._visits_left = _MAX_CHARACTERS // 4
        self.is_described = False
        self.optional_keys: set[str] = set()

    def member(self, schema: Any, depth: int, open_refs: _Refs) -> str:
        """The shape, and the description as a comment."""
        self._visits_left -= 1
        if self._visits_left < 0 or len(open_refs) > 4 * _MAX_DEPTH:
            raise _TooLong
        if not isinstance(schema, dict):
            return "any"
        if isinstance(reference := schema.get("$ref"), str):
            if reference in open_refs:
                return "..."
            whole = _joined(_target(self._root, reference), _without(schema, "$ref"))
            return self.member(whole, depth, open_refs | {reference})
        if isinstance(parts := schema.get("allOf"), list) and parts:
            rest = {**schema, "allOf": parts[1:]}
            return self.member(_joined(rest, parts[0]), depth, open_refs)
        shapes = [*self._shapes(schema, depth, open_refs), *["null"] * _is_nullable(schema)]
        shape = " | ".join(dict.fromkeys(shapes))
        description = schema.get("description")
        if isinstance(description, str) and description.strip():
            self.is_described = True
            return f"{shape} /* {' '.join(description.split()).replace('*/', '* /')} */"
        return shape

    def _shapes(self, schema: dict[str, Any], depth: int, open_refs: _Refs) -> Iterator[str]:
        choices = [schema["const"]] if "const" in schema else schema.get("enum")
        keyword = next((each for each in ("anyOf", "oneOf") if schema.get(each)), None)
        if isinstance(choices, list):
            yield from map(_literal if len(choices) <= self._most_choices else _kind, choices)
        elif keyword and isinstance(schema[keyword], list):
            shared = _without(schema, keyword, "description", "nullable")
            branches = [each for each in schema[keyword] if each is not False]
            for branch in [each for each in branches if not _is_deprecated(each)] or branches:
                yield self.member(_joined(shared, branch), depth, open_refs)
        else:
            for kind in _kinds(schema):
                yield self._typed(kind, schema, depth, open_refs)

    def _typed(self, kind: str, schema: dict[str, Any], depth: int, open_refs: _Refs) -> str:
        def inner(member: Any) -> str:
            return self.member(member, depth - 1, open_refs)

        if kind == "object" and depth > 0:
            required, members = schema.get("required"), []
            for key, value in _table(schema, "properties").items():
                if value is not False:
                    is_optional = not (isinstance(required, list) and key in required)
                    self.optional_keys.update([key] * is_optional)
                    members.append(f"{_literal(key)}{'?' * is_optional}: {inner(value)}")
            others = [
                *_table(schema, "patternProperties").values(),
                schema.get("additionalProperties"),
            ]
            if shapes := dict.fromkeys(inner(each) for each in others if isinstance(each, dict)):
                names = _table(schema, "propertyNames")
                keys = inner({"type": "string"} | names) if names else "string"
                members.append(f"{keys}: {' | '.join(shapes)}, ...")
            return f"{{{', '.join(members)}}}" if members else kind
        if kind == "array" and depth > 0:
            first, rest = schema.get("prefixItems", []), schema.get("items")
            if isinstance(rest, list):
                first, rest = rest, schema.get("additionalItems")
            items = [
                *map(inner, first),
                *([f"{inner(rest)}, ..."] if isinstance(rest, dict) else []),
            ]
            return f"[{', '.join(items)}]" if items else kind
        return f"{kind} ({schema['format']})" if kind == "string" and "format" in schema else kind


def flattened(root: dict[str, Any]) -> dict[str, Any]:
    """For a chat template that reads little more than each member's one type and its description.

    References are written out as far as an outline's would be, and `null` becomes `nullable`.
    """
    visits = count()

    def flat(schema: Any, open_refs: _Refs) -> Any:
        if isinstance(schema, list):
            return [flat(each, open_refs) for each in schema]
        if not isinstance(schema, dict):
            return schema
        if isinstance(reference := schema.get("$ref"), str):
            whole = _joined(_target(root, reference), _without(schema, "$ref"))
            is_cut = next(visits) > _MAX_CHARACTERS // 4 or len(open_refs) > 4 * _MAX_DEPTH
            if is_cut or reference in open_refs:
                return {key: whole[key] for key in _ABOUT if key in whole}
            return flat(whole, open_refs | {reference})
        for keyword, null in _NULLS.items():
            if not isinstance(listed := schema.get(keyword), list):
                continue
            others = [each for each in listed if each != null]
            nullable = {"nullable": True} if len(others) < len(listed) else {}
            if len(others) == 1:
                only = {"type": others[0]} if keyword == "type" else others[0]
                return flat(_joined(_without(schema, keyword) | nullable, only), open_refs)
            schema = schema | {keyword: others} | nullable if others else schema
        inner = {key: flat(schema[key], open_refs) for key in _NESTING if key in schema}
        if "const" in schema:
            inner["enum"] = [schema["const"]]
        if members := _table(schema, "properties"):
            inner["properties"] = {
                key: {"description": ""} | (flat(each, open_refs) if isinstance(each, dict) else {})
                for key, each in members.items()
                if each is not False
            }
        return _without(schema, "$defs", "definitions") | inner

    found: dict[str, Any] = flat(root, frozenset())
    return found


def _target(root: Any, reference: str) -> dict[str, Any]:
    """What a JSON pointer into this document names. Other references are not outlined."""
    start, *keys = reference.split("/")
    target = root if start == "#" else None
    for key in keys:
        name = unescape_step(unquote(key))
        if isinstance(target, list):
            target = {str(number): each for number, each in enumerate(target)}
        target = target.get(name) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {"type": "..."}


def _joined(first: dict[str, Any], second: Any) -> dict[str, Any]:
    """One schema that says, of what an outline shows, all that the two do."""
    if not isinstance(second, dict):
        return first
    whole = first | second
    if "$ref" in first and "$ref" in second:
        return {**first, "allOf": [*first.get("allOf", ()), second]}
    if "type" in first and "type" in second:
        ours, theirs = _kinds(first), _kinds(second)
        shared = [each for each in theirs if each in ours]
        whole["type"] = shared or ("integer" if "integer" in ours else theirs)
    for name in ("required", "allOf"):
        if isinstance(first.get(name), list) and isinstance(second.get(name), list):
            whole[name] = first[name] + second[name]
    ours_named, theirs_named = _table(first, "properties"), _table(second, "properties")
    if ours_named and theirs_named:
        both = {
            key: _both(ours_named[key], theirs_named[key])
            for key in ours_named.keys() & theirs_named
        }
        whole["properties"] = ours_named | theirs_named | both
    return whole


def _both(first: Any, second: Any) -> Any:
    return False if first is False or second is False else {"allOf": [first, second]}


def _without(schema: dict[str, Any], *keywords: str) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key not in keywords}


def _table(schema: dict[str, Any], keyword: str) -> dict[str, Any]:
    return found if isinstance(found := schema.get(keyword), dict) else {}


def _kinds(schema: dict[str, Any]) -> list[str]:
    if "type" in schema:
        given = schema["type"]
        return list(map(str, given)) if isinstance(given, list) else [str(given)]
    implied = [
        kind for kind, keywords in _IMPLIED.items() if not schema.keys().isdisjoint(keywords)
    ]
    return implied or ["any"]


def _is_nullable(schema: dict[str, Any]) -> bool:
    return schema.get("nullable") is True


def _is_deprecated(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("deprecated") is True


def _kind(value: Any) -> str:
    return "null" if value is None else _KINDS.get(type(value), "number")


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=float)
