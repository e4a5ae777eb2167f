"""Finds the way through a core schema, Pydantic's own account of how it validates a type."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

Core = Mapping[str, Any]

RECORDS = ("model-fields", "typed-dict", "dataclass-args")
"""The kinds that read an object's members by name."""

_HANDED_ON = ("schema", "json_schema", "lax_schema", "arguments_schema")


def definitions_of(root: Core) -> dict[str, Core]:
    return {each["ref"]: each for each in root.get("definitions", ())}


def delegates(node: Core, definitions: Mapping[str, Core]) -> list[Core]:
    """The nodes to which this one hands its whole input, when that is JSON."""
    match node["type"]:
        case "definition-ref":
            return [definitions[node["schema_ref"]]]
        case "union":
            return [each[0] if isinstance(each, tuple) else each for each in node["choices"]]
        case "tagged-union":
            return list(node["choices"].values())
        case "chain":
            return [node["steps"][0]]
        case "json" | "arguments":
            return []
    return [node[key] for key in _HANDED_ON if key in node]


def readers(node: Core, definitions: Mapping[str, Core]) -> list[Core]:
    """The nodes that may read this one's input in the end, in Pydantic's order."""
    found, pending, seen = [], [node], set()
    while pending:
        if id(node := pending.pop()) not in seen:
            seen.add(id(node))
            inner = delegates(node, definitions)
            pending += reversed(inner)
            found += [] if inner else [node]
    return found


def fields_of(record: Core) -> Iterator[tuple[str, Core]]:
    fields = record["fields"]
    if isinstance(fields, Mapping):
        return iter(fields.items())
    return ((field["name"], field) for field in fields)


def aliases_of(field: Core) -> list[str]:
    """Those that are one key, and not a path."""
    alias = field.get("validation_alias", [])
    paths = alias if isinstance(alias, list) and alias and isinstance(alias[0], list) else [alias]
    paths = [[path] if isinstance(path, str) else path for path in paths]
    return [path[0] for path in paths if len(path) == 1 and isinstance(path[0], str)]


def fields_by_key(record: Core) -> dict[str, tuple[str, Core]]:
    """The name and the field that each key of an object may stand for."""
    fields = list(fields_of(record))
    by_alias = {alias: (name, field) for name, field in fields for alias in aliases_of(field)}
    return {name: (name, field) for name, field in fields} | by_alias


def items_of(node: Core) -> list[Core]:
    """The schemas of an array's items by position. The last one holds for any further items."""
    if node["type"] in ("named-tuple", "arguments"):
        return [each["schema"] for each in node.get("fields") or node.get("arguments_schema", ())]
    items = node.get("items_schema", [])
    return items if isinstance(items, list) else [items]


def is_users_conversion(node: Core) -> bool:
    """Whether a user's function sees the input first, and so may make anything of it."""
    if node["type"] not in ("function-before", "function-wrap", "function-plain"):
        return bool(node.get("custom_init"))
    function = node["function"]["function"]
    while isinstance(function, partial):
        function = function.func
    return not str(getattr(function, "__module__", "")).startswith("pydantic.")
