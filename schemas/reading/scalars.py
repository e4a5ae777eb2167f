"""Reads `type` and the keywords of strings and numbers.

Equal leaves become the same node, in one schema and across schemas, through small bounded caches.
The engine memoises by node, so that saves it work; no answer depends on it.
"""

from __future__ import annotations

import difflib
from functools import lru_cache
from typing import Any, NamedTuple

from ...grammar import Limits
from ...grammar.regex import parse_pattern
from .. import logic
from ..formats import ENCODINGS, FORMAT_NAMES, FORMAT_NAMES_TO_WRITE, INTEGER_RANGES, format_rule
from ..logic import Node, TypedCase
from . import values
from .context import ScanContext
from .drafts import Draft
from .places import Path, malformed
from .values import ARRAYS, Number, Schema

NULL, BOOLEAN, STRING, INTEGER, NUMBER, ARRAY, OBJECT = (1 << bit for bit in range(7))
ANY_TYPE = NULL | BOOLEAN | STRING | NUMBER | ARRAY | OBJECT
INTEGER_SPELLING = 1 << 7
"""Added to INTEGER under draft 4, where 1.0 is no integer."""

TYPES = {
    "null": NULL,
    "boolean": BOOLEAN,
    "string": STRING,
    "integer": INTEGER,
    "number": NUMBER,
    "array": ARRAY,
    "object": OBJECT,
}
_TYPES_ELSEWHERE = {"dict": "object", "list": "array", "float": "number", "none": "null"}
_TYPES_ELSEWHERE |= {"int": "integer", "double": "number", "text": "string"}

# Larger leaves are not cached, which caps the caches in bytes.
_LONGEST_CACHED = 500


class StringRule(NamedTuple):
    min_length: int
    max_length: int | None
    pattern: str | None
    format: str | None
    negated: bool
    """Under `not`, a format must take in every valid string rather than only valid ones."""
    to_write: bool
    limits: Limits | None
    """Those that the pattern is read under."""


class NumberRule(NamedTuple):
    minimum: Number | None = None
    exclusive_minimum: Number | None = None
    maximum: Number | None = None
    exclusive_maximum: Number | None = None
    multiple_of: Number | None = None
    integer: bool = False


def read_types(value: object, path: Path, draft: Draft) -> int:
    """The types that a `type` keyword allows, as bits."""
    if type(value) is str and value != "integer" and value in TYPES:
        return TYPES[value]
    types = 0
    for name in value if isinstance(value, ARRAYS) and value else (value,):
        if not isinstance(name, str) or name not in TYPES:
            raise malformed((path, "type"), f"one of {', '.join(TYPES)}", name, _type_hint(name))
        types |= TYPES[name]
    if types & NUMBER:
        return types & ~INTEGER
    return types | INTEGER_SPELLING if types & INTEGER and draft.number == 4 else types


def read_string_rule(schema: Schema, path: Path, scan: ScanContext) -> StringRule | None:
    least = values.count(schema, "minLength", path) or 0
    most = values.count(schema, "maxLength", path)
    pattern = values.text(schema, "pattern", path)
    if pattern:
        values.pattern(pattern, (path, "pattern"), scan.limits)
    format_name = _enforced_format(schema, path, scan)
    if least or most is not None or pattern or format_name:
        limits = scan.limits if pattern else None
        return StringRule(least, most, pattern, format_name, scan.negated, scan.to_write, limits)
    return None


def _enforced_format(schema: Schema, path: Path, scan: ScanContext) -> str | None:
    name = values.text(schema, "format", path)
    if not scan.formats:
        return None
    if name in (FORMAT_NAMES_TO_WRITE if scan.to_write else FORMAT_NAMES):
        return name
    return ENCODINGS.get(str(schema.get("contentEncoding")).lower()) if scan.to_write else None


def read_number_rule(
    schema: Schema, path: Path, draft: Draft, scan: ScanContext
) -> NumberRule | None:
    step = None
    if "multipleOf" in schema:
        step = values.number(schema["multipleOf"], (path, "multipleOf"))
        if step <= 0:
            raise malformed((path, "multipleOf"), "greater than 0", schema["multipleOf"])
    lower = _bounds(schema, "minimum", "exclusiveMinimum", path, draft)
    upper = _bounds(schema, "maximum", "exclusiveMaximum", path, draft)
    rule = NumberRule(*lower, *upper, step)
    if scan.to_write and scan.formats and schema.get("format") in INTEGER_RANGES:
        least, most = INTEGER_RANGES[schema["format"]]
        return rule._replace(
            minimum=least if rule.minimum is None else max(least, rule.minimum),
            maximum=most if rule.maximum is None else min(most, rule.maximum),
            integer=True,
        )
    return None if rule == NumberRule() else rule


def scalar_cases(
    types: int, string: StringRule | None, number: NumberRule | None
) -> list[TypedCase]:
    cases: list[TypedCase] = []
    if types & NULL:
        cases.append(logic.NULL)
    if types & BOOLEAN:
        cases += (logic.TRUE, logic.FALSE)
    if types & STRING:
        cases.append(_string_case(string) if string else logic.ANY_STRING)
    if types & NUMBER and number is None:
        cases.append(logic.ANY_NUMBER)
    elif types & (NUMBER | INTEGER):
        bounds: dict[str, Any] = number._asdict() if number else {}
        if types & INTEGER:
            bounds["integer"] = True
        cases.append(logic.numbers(**bounds, integer_spelling=bool(types & INTEGER_SPELLING)))
    return cases


def leaf(types: int, string: StringRule | None = None, number: NumberRule | None = None) -> Node:
    """The node of a subschema that says nothing about the insides of arrays and objects."""
    if string and string.pattern and len(string.pattern) > _LONGEST_CACHED:
        return _leaf(types, string, number)
    return _cached_leaf(types, string, number)


def string_enum(strings: tuple[str, ...]) -> Node:
    if len(",".join(strings)) > _LONGEST_CACHED:
        return logic.enum_of(strings)
    return _cached_enum(strings)


def _leaf(types: int, string: StringRule | None, number: NumberRule | None) -> Node:
    if types == ANY_TYPE and string is None and number is None:
        return logic.ANYTHING
    cases = scalar_cases(types, string, number)
    if types & ARRAY:
        cases.append(logic.ANY_ARRAY)
    if types & OBJECT:
        cases.append(logic.ANY_OBJECT)
    return logic.typed(*cases)


_cached_leaf = lru_cache(maxsize=512)(_leaf)
_cached_enum = lru_cache(maxsize=512)(logic.enum_of)


def plain_leaves(draft: Draft) -> dict[str, Node]:
    """The node of each subschema that holds only a `type` with one name."""
    return _PLAIN_LEAVES[draft.number == 4]


_PLAIN = {name: _leaf(types, None, None) for name, types in TYPES.items()}
_PLAIN_LEAVES = (_PLAIN, {**_PLAIN, "integer": _leaf(INTEGER | INTEGER_SPELLING, None, None)})


def _string_case(rule: StringRule) -> TypedCase:
    search = parse_pattern(rule.pattern, rule.limits) if rule.pattern and rule.limits else None
    form = format_rule(rule.format or "", wide=rule.negated, to_write=rule.to_write)
    if form is None:
        return logic.strings(rule.min_length, rule.max_length, search)
    caps = [cap for cap in (rule.max_length, form.max_length) if cap is not None]
    return logic.strings(rule.min_length, min(caps, default=None), search, form.tree)


def _bounds(
    schema: Schema, inclusive: str, exclusive: str, path: Path, draft: Draft
) -> tuple[Number | None, Number | None]:
    bound = values.number(schema[inclusive], (path, inclusive)) if inclusive in schema else None
    if exclusive not in schema:
        return bound, None
    value = schema[exclusive]
    if not isinstance(value, bool):
        if draft.number == 4:
            hint = f'in draft 4 the bound itself goes in "{inclusive}"'
            raise malformed((path, exclusive), "true or false", value, hint)
        return bound, values.number(value, (path, exclusive))
    if draft.declared and draft.number > 4:
        raise malformed((path, exclusive), "a number", value, "only draft 4 takes a boolean")
    if value and bound is None:
        raise malformed((path, exclusive), "a number", value, f'"{inclusive}" is missing')
    return (None, bound) if value else (bound, None)


def _type_hint(name: object) -> str:
    if name is None:
        return 'put it in quotes: "null"'
    if not isinstance(name, str):
        return ""
    if name.lower() == "any":
        return 'leave "type" out to allow any value'
    word = _TYPES_ELSEWHERE.get(name.lower(), name[:20].lower())
    close = difflib.get_close_matches(word, TYPES, n=1)
    return f'did you mean "{close[0]}"?' if close else ""
