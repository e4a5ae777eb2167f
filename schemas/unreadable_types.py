"""Refuses a type that has a JSON Schema, but a part that Pydantic cannot read from any JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic_core import SchemaValidator, ValidationError, to_jsonable_python

from ..grammar import GrammarError
from .core_schemas import (
    RECORDS,
    Core,
    definitions_of,
    delegates,
    fields_of,
    is_users_conversion,
    items_of,
)

_UNHASHABLE = ("list", "set", "deque", "dict", "ordered-dict", "counter", "typed-dict")
_NO_KEYS = (*_UNHASHABLE, *RECORDS, "tuple", "named-tuple", "arguments", "frozenset", "none")


def refuse_unreadable(root: Core, name: str) -> None:
    definitions = definitions_of(root)
    pending, seen = [(root, name, "value")], set()
    while pending:
        node, place, role = pending.pop()
        if (id(node), role) in seen or _is_users_own(node):
            continue
        seen.add((id(node), role))
        if cause := _fault(node, role):
            raise GrammarError(f"Pydantic cannot read this type from JSON: {cause}", place)
        pending += reversed(list(_parts(node, place, role, definitions)))


def json_values(node: Core) -> list[tuple[Any, Any]]:
    """Each value of a Literal or an Enum, and the JSON value that stands for it."""
    values = node.get("expected") or node.get("members", ())
    return [(value, to_jsonable_python(value, serialize_unknown=True)) for value in values]


def as_key(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _is_users_own(node: Core) -> bool:
    """The user converts the input, or has put another JSON Schema in its place."""
    functions = node.get("metadata", {}).get("pydantic_js_annotation_functions")
    return bool(functions) or is_users_conversion(node)


def _parts(
    node: Core, place: str, role: str, definitions: Mapping[str, Core]
) -> Iterator[tuple[Core, str, str]]:
    """The role is "value", "key", or "item" for what must be hashed."""
    kind = node["type"]
    if role == "item" and kind in ("model", "dataclass", "function-after"):
        role = "value"  # Its own code says how the result is hashed.
    yield from ((inner, place, role) for inner in delegates(node, definitions))
    if kind in RECORDS:
        yield from ((field, f"{place}.{name}", "value") for name, field in fields_of(node))
    is_hashed = kind in ("set", "frozenset") or role == "item"
    yield from ((item, place, "item" if is_hashed else "value") for item in items_of(node))
    for key in ("keys_schema", "values_schema", "extras_schema"):
        if key in node:
            yield node[key], place, "key" if key == "keys_schema" else "value"


def _fault(node: Core, role: str) -> str | None:
    kind = node["type"]
    is_class = kind in ("model", "dataclass")
    name = node["cls"].__name__ if "cls" in node else kind.replace("none", "None")
    if kind == "is-subclass":
        return f"no JSON value stands for a class, as type[{name}] needs"
    if role == "key" and (kind in _NO_KEYS or (is_class and not node.get("root_model"))):
        return f"a key is a string, which is never read as {name}; use str keys, or a list of pairs"
    if role == "item" and (kind in _UNHASHABLE or (is_class and node["cls"].__hash__ is None)):
        return f"a set cannot hold {name}, which is not hashable; use a list"
    if kind not in ("literal", "enum"):
        return None
    validator = SchemaValidator(
        dict(node) if role != "key" else {"type": "dict", "keys_schema": node}
    )
    for value, written in json_values(node):
        try:
            validator.validate_json(json.dumps({as_key(written): 0} if role == "key" else written))
        except ValidationError:
            if role != "key":
                return f"{json.dumps(written)} is not read as {value!r}; use a str or int value"
            if value is not None:
                cause = f'a key is a string, and "{as_key(written)}" is not read as {value!r}'
                return f"{cause}; use str keys, or an IntEnum"
    return None
