"""The options on which a job's answers depend, in the form in which a later run compares them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

from ..grammar_object import Grammar
from ..jobs.settings import Settings, digest
from ..schemas.python_types import enforced_schema_of
from .generation_options import GeneratorFlags
from .named_types import NamedType

_FREE_TO_CHANGE = (
    "device",
    "runner",
    "draft",
    "timeout",
    "trust_remote_code",
    "best_effort",
    "retries",
)
"""The last two change only the rows that would fail without them."""
_KNOWN_BY_NAME = ("regex", "choice", "database", "stop", "revision", "quantize", "grounded_field")
"""Any other option that names a file is known by its content."""


def settings_of(flags: GeneratorFlags, keywords: dict[str, Any]) -> Settings:
    """Defaults are left out, so that a job outlives the arrival of a new option."""
    settings = {"--model": flags.source.name}
    for name, value in _given(flags):
        if name not in _FREE_TO_CHANGE:
            settings[f"--{name.replace('_', '-')}"] = _lasting(name, value)
    for grammar in keywords.values():
        # A pipe cannot be read again, and a schema is the same in any layout.
        if isinstance(grammar, Grammar) and (schema := grammar.json_schema) is not None:
            settings["--schema"] = digest(schema)
    if isinstance(named := keywords.get("schema"), NamedType):
        settings["--schema"] = digest(enforced_schema_of(named.type))
    return dict(json.loads(json.dumps(settings, default=str)))


def _given(group: Any) -> Iterator[tuple[str, Any]]:
    for field in fields(group):
        value = getattr(group, field.name)
        if is_dataclass(value):
            yield from _given(value)
        elif value != field.default:
            yield field.name, value


def _lasting(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_lasting(name, each) for each in value]
    if isinstance(value, str | os.PathLike) and name not in _KNOWN_BY_NAME:
        path = os.path.expanduser(value)
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, "rb") as file:
                return digest(file.read())
    return value
