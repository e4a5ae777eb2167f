"""A Python type's own validation, as a final check that says which value is to blame."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from ...schemas.python_types import core_schema_of, parse_instance
from .check import Built, Check, Fault, raised
from .json_values import Path, Value, values_of

_EXACT = {
    *("any", "none", "bool", "int", "float", "str", "literal", "enum", "list", "tuple", "dict"),
    *("nullable", "default", "union", "tagged-union", "definitions", "definition-ref"),
    *("model", "model-fields", "model-field", "typed-dict", "typed-dict-field"),
    *("dataclass", "dataclass-args", "dataclass-field"),
}
"""The kinds of core schema that accept all that their JSON Schemas do, but for these settings."""
_INEXACT_SETTINGS = ("pattern", "strip_whitespace", "multiple_of", "validate_default")
_HOOKS = ("post_init", "custom_init")
_NOT_SCHEMAS = ("cls", "config", "default", "expected", "members", "metadata", "serialization")
_OF_ANOTHER_MEMBER = ("missing", "literal_error", "enum", "extra_forbidden", "_type", "_parsing")
"""The ends of the errors that the wrong members of a union give."""


def validators_of(python_type: Any) -> tuple[Check, ...]:
    """None if the masks alone make sure that an instance can be built."""
    nodes = list(_nodes(core_schema_of(python_type)))
    functions = [function for node in nodes if (function := _function(node)) is not None]
    if any(getattr(function, "__name__", "") == "import_string" for function in functions):
        return ()  # Trying texts would import whatever they name.
    has_hooks = any(node.get(hook) for node in nodes for hook in _HOOKS)
    has_own = has_hooks or not all(map(_is_pydantics, functions))
    return (Validators(python_type, has_own),) if has_own or not all(map(_is_exact, nodes)) else ()


class Validators(Check):
    is_final = True

    def __init__(self, python_type: Any, has_own: bool) -> None:
        self._type = python_type
        self.may_see_filler = not has_own  # Those that a user wrote may be slow, or have effects.
        name = python_type.__name__ if isinstance(python_type, type) else "the type"
        self.name = f"validators of {name}"

    def examine(self, text: str) -> Fault | Built:
        from pydantic import ValidationError

        try:
            return Built(parse_instance(self._type, text))
        except ValidationError as error:
            found = error.errors(include_url=False, include_context=False, include_input=False)
        except Exception as error:
            raise raised(error, text, self.name) from error
        values = {value.path: value for value in values_of(text)}
        telling = [each for each in found if not each["type"].endswith(_OF_ANOTHER_MEMBER)]
        faults = (_fault(each["loc"], each["msg"], values) for each in telling or found)
        return min(faults, key=lambda fault: fault.span or (0, 0))


def _fault(location: Path, message: str, values: Mapping[Path, Value]) -> Fault:
    """A location also names members of unions and validators, which are not in the text."""
    path: Path = ()
    for step in location:
        path = next((p for p in ((*path, step), (*path, str(step))) if p in values), path)
    value, reason = values[path], f"{'.'.join(map(str, path))}: {message}" if path else message
    if location[-1:] == ("[key]",):
        return Fault(reason, (value.member_start, value.start), (*path[:-1], "[key]"))
    return Fault(reason, (value.start, value.end or value.start), path)


def _nodes(schema: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(schema, Mapping) and isinstance(schema.get("type"), str):
        yield schema
        parts = [part for key, part in schema.items() if key not in (*_NOT_SCHEMAS, "function")]
    elif isinstance(schema, Mapping | list | tuple):
        parts = list(schema.values() if isinstance(schema, Mapping) else schema)
    else:
        return
    for part in parts:
        yield from _nodes(part)


def _function(node: Mapping[str, Any]) -> Any:
    function = node.get("function", node.get("discriminator"))
    function = function["function"] if isinstance(function, Mapping) else function
    while isinstance(function, partial):
        function = function.func
    return function if callable(function) else None


def _is_exact(node: Mapping[str, Any]) -> bool:
    config = node.get("config") or {}
    return (
        node["type"] in _EXACT
        and not any(node.get(name) or config.get(name) for name in _INEXACT_SETTINGS)
        and not any(config.get(name) for name in config if name.startswith("str_"))
        and node.get("keys_schema", {"type": "str"})["type"] in ("str", "any")
        and not _rewrites_json_schema(node)
    )


def _rewrites_json_schema(node: Mapping[str, Any]) -> bool:
    """A JSON Schema that a user has changed may allow what the type does not."""
    metadata = node.get("metadata") or {}
    return bool(
        metadata.get("pydantic_js_extra")
        or getattr(node.get("cls"), "model_config", {}).get("json_schema_extra")
        or metadata.get("pydantic_js_annotation_functions")
        or not all(map(_is_pydantics, metadata.get("pydantic_js_functions", ())))
    )


def _is_pydantics(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("pydantic")
