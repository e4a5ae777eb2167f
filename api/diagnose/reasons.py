"""Names the rule of a schema that a document breaks, with the help of `jsonschema`.

This only adds words to the matcher's verdict, so it gives up quietly. Keywords that `jsonschema`
reads otherwise than gramrail does, or by backtracking, are checked by gramrail's own nodes.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import jsonschema
import referencing
from jsonschema import ValidationError
from referencing.jsonschema import specification_with

from ..schemas.lint import VALIDATORS, short_message
from ..schemas.logic import Node, matches
from ..schemas.reading import read_schema
from ..schemas.reading.drafts import UNDECLARED, standard_draft
from ..schemas.reading.places import show

_Errors = Iterator[ValidationError]


def broken_rule(
    text: bytes, path: Sequence[object], schema: Any, base_uri: str, refs: Mapping[str, Any]
) -> str | None:
    """What is wrong with the value at `path` in the document, or with the nearest around it."""
    try:
        document = json.loads(text)
    except json.JSONDecodeError as fault:
        cause = fault.msg.removesuffix(" at").removesuffix(" starting").lower()
        return f"the text is not valid JSON ({cause})"
    except (ValueError, RecursionError):
        return None
    try:
        error = _nearest(_validator(schema, base_uri, refs).iter_errors(document), list(path))
    except Exception:  # jsonschema fails in many ways on spellings that it does not know
        return None
    if error is None:
        return None
    place = "".join(f"/{step}" for step in error.absolute_path) or "the top level"
    return f"at {place}, {short_message(error)}" + f" ({error.validator})" * bool(error.validator)


def _nearest(errors: Iterable[ValidationError], path: list[object]) -> ValidationError | None:
    candidates = []
    for error in errors:
        steps = list(error.absolute_path)
        if steps == path[: len(steps)]:
            inner = _nearest(error.context or (), path)
            # One branch's complaint says more than "no branch fits" only when it goes deeper.
            deeper = inner is not None and len(inner.absolute_path) > len(steps)
            fitting = [e for e in error.context or () if e.validator != "type" or e.path]
            if inner is not None and deeper:
                error = inner
            elif len({e.relative_schema_path[0] for e in fitting if e.relative_schema_path}) == 1:
                error = _nearest(fitting, path) or error
            candidates.append(error)
    # A missing key shows only at the closing brace, after any other fault of its object.
    return max(
        candidates, key=lambda e: (len(e.absolute_path), e.validator != "required"), default=None
    )


def _validator(schema: Any, base_uri: str, refs: Mapping[str, Any]) -> Any:
    declared = schema.get("$schema", "") if isinstance(schema, dict) else ""
    draft = standard_draft(declared) or UNDECLARED
    base = VALIDATORS[draft.number]
    own = {
        "pattern": _checked_by_node("pattern", "does not match"),
        "format": _checked_by_node("format", "is not in the format"),
        "multipleOf": _checked_by_node("multipleOf", "is not a multiple of"),
        "enum": _reworded(base, "enum", "is not one of"),
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
    }
    if draft.has("const"):
        own["const"] = _reworded(base, "const", "is not")
    if not draft.declared:
        own["type"] = _nullable_type
    specification = specification_with(base.ID_OF(base.META_SCHEMA))

    def resource(contents: Any) -> referencing.Resource[Any]:
        if isinstance(contents, dict):  # `$schema` would switch back to the stock validator
            contents = {key: value for key, value in contents.items() if key != "$schema"}
        return specification.create_resource(contents)

    def retrieve(uri: str) -> referencing.Resource[Any]:
        """No file is read here: `refs` holds those that the grammar was allowed."""
        return resource(refs[uri])

    registry: Any = referencing.Registry(retrieve=retrieve)  # type: ignore[call-arg]
    uri = base_uri or "urn:schema"
    extended = jsonschema.validators.extend(base, own)  # type: ignore[no-untyped-call]
    return extended({"$ref": uri}, registry=registry.with_resource(uri, resource(schema)))


@lru_cache(maxsize=256, typed=True)
def _node(keyword: str, value: str | float | Decimal) -> Node:
    return read_schema({keyword: value})


def _checked_by_node(keyword: str, complaint: str) -> Callable[..., _Errors]:
    def check(validator: Any, value: Any, instance: Any, schema: Any) -> _Errors:
        if not matches(_node(keyword, value), instance):
            yield ValidationError(f"{show(instance)} {complaint} {show(value)}")

    return check


def _reworded(base: Any, keyword: str, complaint: str) -> Callable[..., _Errors]:
    """The stock check, with values quoted as JSON rather than as Python."""

    def check(validator: Any, value: Any, instance: Any, schema: Any) -> _Errors:
        for _ in base.VALIDATORS[keyword](validator, value, instance, schema):
            wanted = json.dumps(value, ensure_ascii=False, default=float)
            yield ValidationError(f"{show(instance)} {complaint} {wanted}")

    return check


def _nullable_type(validator: Any, value: Any, instance: Any, schema: Any) -> _Errors:
    if instance is not None or not schema.get("nullable"):
        yield from VALIDATORS[2020].VALIDATORS["type"](validator, value, instance, schema)


def _pattern_properties(validator: Any, value: Any, instance: Any, schema: Any) -> _Errors:
    for key in instance if isinstance(instance, dict) else ():
        for pattern, subschema in value.items():
            if matches(_node("pattern", pattern), key):
                yield from validator.descend(instance[key], subschema, key, pattern)


def _additional_properties(validator: Any, value: Any, instance: Any, schema: Any) -> _Errors:
    patterns = [_node("pattern", pattern) for pattern in schema.get("patternProperties", ())]
    for key in instance if isinstance(instance, dict) else ():
        if key in schema.get("properties", ()) or any(matches(node, key) for node in patterns):
            continue
        if value is False:
            yield ValidationError(f"the key {show(key)} is not allowed")
        else:
            yield from validator.descend(instance[key], value, key)
