"""Python types as constraints: Pydantic gives each its JSON Schema and builds its instances.

Pydantic is imported only when a type is used.
"""

from __future__ import annotations

import sys
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..automata.locks import FreedByFork
from ..grammar import GrammarError
from .exact_numbers import respelled

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema

_adapter_lock = FreedByFork()


def is_python_type(value: object) -> bool:
    """Whether `value` is a class or a typing form such as `list[int]` or `int | None`."""
    return (
        isinstance(value, type | typing.NewType)
        or typing.get_origin(value) is not None
        or type(value).__name__ == "TypeAliasType"
    )


def schema_of(python_type: Any) -> dict[str, Any]:
    """The JSON Schema that describes the type to a reader, such as a model."""
    from .type_schemas import ShownSchemas

    return _json_schema(python_type, ShownSchemas)


def enforced_schema_of(python_type: Any) -> dict[str, Any]:
    """The JSON Schema of the documents from which instances can be built."""
    from .type_schemas import EnforcedSchemas

    return _json_schema(python_type, EnforcedSchemas)


def parse_instance(python_type: Any, text: str) -> Any:
    """An instance built from JSON text. The type's own validators may raise `ValueError`."""
    adapter = _adapter(python_type)
    return adapter.validate_json(respelled(text, adapter.core_schema))


def dump_instance(python_type: Any, instance: Any) -> str:
    try:
        return _adapter(python_type).dump_json(instance, by_alias=True, warnings=False).decode()
    except ValueError as error:
        raise GrammarError(f"cannot be written as JSON ({error})", "the value") from error


def dumped_schema_of(python_type: Any) -> dict[str, Any]:
    """The keys and kinds of what `dump_instance` writes, as a JSON Schema."""
    from .type_schemas import DumpedSchemas

    adapter = _adapter(python_type)
    return adapter.json_schema(mode="serialization", schema_generator=DumpedSchemas)


def core_schema_of(python_type: Any) -> Any:
    """Pydantic's own account of how it validates the type."""
    return _adapter(python_type).core_schema


def _json_schema(python_type: Any, generator: type[GenerateJsonSchema]) -> dict[str, Any]:
    from pydantic.errors import PydanticUndefinedAnnotation, PydanticUserError

    from .unreadable_types import refuse_unreadable

    name = python_type.__name__ if isinstance(python_type, type) else repr(python_type)
    try:
        adapter = _adapter(python_type)
        schema = adapter.json_schema(schema_generator=generator)
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        reason = error.message.partition("\n")[0].partition(". Set `arbitrary")[0]
        raise GrammarError(f"this type has no JSON Schema: {reason}", name) from error
    refuse_unreadable(adapter.core_schema, name)
    return schema


def _adapter(python_type: Any) -> TypeAdapter[Any]:
    # Only classes are cached: typing forms compare equal when their members differ in order.
    build = _build_for_class if isinstance(python_type, type) else _build
    return build(python_type)


def _build(python_type: Any) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    with _adapter_lock, _standard_typed_dicts():
        return TypeAdapter(python_type)


_build_for_class = lru_cache(maxsize=128)(_build)


@contextmanager
def _standard_typed_dicts() -> Iterator[None]:
    """Lets Pydantic read `typing.TypedDict` on Python 3.11, at any depth of a type.

    It refuses them there only because they do not record their bases, whose settings it
    would inherit. Their fields are all present.
    """
    from pydantic._internal import _generate_schema

    if sys.version_info >= (3, 12) or not hasattr(_generate_schema, "_SUPPORTS_TYPEDDICT"):
        yield
        return
    before, _generate_schema._SUPPORTS_TYPEDDICT = _generate_schema._SUPPORTS_TYPEDDICT, True
    try:
        yield
    finally:
        _generate_schema._SUPPORTS_TYPEDDICT = before
