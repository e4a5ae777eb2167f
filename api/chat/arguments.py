"""From a validated record to the keywords with which its class builds the same record again."""

from __future__ import annotations

import json
from typing import Any

from ..schemas.core_schemas import RECORDS, definitions_of, fields_by_key, readers
from ..schemas.exact_numbers import respelled
from ..schemas.python_types import core_schema_of

_ABSENT = object()


def with_exact_digits(kind: type, text: str) -> str:
    """The same arguments, with each Decimal as a string, which no reader of JSON rounds."""
    return respelled(text, core_schema_of(kind), strings_only=True)


def arguments_of(kind: type, record: Any, text: str) -> dict[str, Any]:
    """One keyword for each member of `text`, from which `record` was read."""
    if isinstance(record, dict):
        return record
    if getattr(kind, "__pydantic_root_model__", False):
        return {"root": record.root}
    core, written = core_schema_of(kind), json.loads(text)
    found = (each for each in readers(core, definitions_of(core)) if each["type"] in RECORDS)
    fields = fields_by_key(next(found, {"fields": {}}))
    config = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
    takes_aliases = hasattr(kind, "__pydantic_validator__") and not (
        config.get("populate_by_name") or config.get("validate_by_name")
    )
    names = {key: fields[key][0] if key in fields else key for key in written}
    values = {key: _member(record, name) for key, name in names.items()}

    def keywords(as_written: list[str]) -> dict[str, Any]:
        return {
            key if takes_aliases else name: written[key] if key in as_written else values[key]
            for key, name in names.items()
        }

    # The class runs its validators again. A value that they would change twice stays as written.
    unkept = [key for key, value in values.items() if value is _ABSENT]
    try:
        again = kind(**keywords(unkept))
        changed = [key for key, name in names.items() if _member(again, name) != values[key]]
    except Exception:  # A validator may raise anything at a type that it does not expect.
        changed = list(written)
    return keywords(unkept + changed)


def _member(record: Any, name: str) -> Any:
    """An extra member may have the name of a method, and an `InitVar` is not kept."""
    extras = getattr(record, "__pydantic_extra__", None) or {}
    if name in extras:
        return extras[name]
    is_kept = name in getattr(record, "__dict__", ()) or name in getattr(record, "__slots__", ())
    return getattr(record, name) if is_kept else _ABSENT
