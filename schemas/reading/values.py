"""Checks and copies the values of keywords that hold no subschema."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from ...grammar import GrammarError, GramrailError, LimitError, Limits
from ...grammar.regex import Tree, parse_pattern
from .places import Path, malformed, placed, pointer, show

Schema = dict[str, Any]
Number = int | Decimal
ARRAYS = (list, tuple)

# Numbers are compared exactly, so 1e999999999 would take a gigabyte to write out.
_MOST_DIGITS = 1000
_LARGEST = 10**_MOST_DIGITS
_SURROGATE = re.compile("[\ud800-\udfff]")


def number(value: object, path: Path) -> Number:
    """The exact number; a float means the decimal that it prints as."""
    if isinstance(value, int) and not isinstance(value, bool):
        if abs(value) < _LARGEST:
            return int(value)
    else:
        exact = Decimal(float.__repr__(value)) if isinstance(value, float) else value
        if not isinstance(exact, Decimal) or not exact.is_finite():
            raise malformed(path, "a number", value)
        if exact.adjusted() < _MOST_DIGITS and int(exact.as_tuple().exponent) >= -_MOST_DIGITS:
            return exact
    cause = f"{show(value)} has over {_MOST_DIGITS:,} digits on one side of its decimal point"
    raise LimitError(cause, pointer(path))


def count(schema: Schema, keyword: str, path: Path) -> int | None:
    if keyword not in schema:
        return None
    value = schema[keyword]
    if type(value) is int and 0 <= value < _LARGEST:
        return value
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        exact = number(value, (path, keyword))
        if exact >= 0 and exact == int(exact):
            return int(exact)
    raise malformed((path, keyword), "a non-negative integer", value)


def flag(schema: Schema, keyword: str, path: Path) -> bool:
    value = schema.get(keyword, False)
    if not isinstance(value, bool):
        raise malformed((path, keyword), "true or false", value)
    return value


def is_nullable(schema: object) -> bool:
    """Whether a subschema asks for null as OpenAPI 3.0 does, or as Swagger 2.0's tools do."""
    return isinstance(schema, dict) and (
        schema.get("nullable") is True or schema.get("x-nullable") is True
    )


def means_null(keyword: str, branches: Sequence[Any]) -> bool:
    """Whether the branches of a logic keyword ask for a null that the logic itself would refuse."""
    if keyword == "allOf":
        return any(is_nullable(branch) and "type" not in branch for branch in branches)
    return keyword == "oneOf" and sum(map(is_nullable, branches)) > 1


def text(schema: Schema, keyword: str, path: Path) -> str | None:
    value = schema.get(keyword)
    if isinstance(value, str) or keyword not in schema:
        return value
    raise malformed((path, keyword), "a string", value)


def all_plain_strings(values: Any) -> bool:
    """Whether `string` would accept each of the values."""
    try:
        joined = "".join(values)
    except TypeError:
        return False
    return joined.isascii() or not _SURROGATE.search(joined)


def string(value: object, path: Path) -> str:
    if not isinstance(value, str):
        raise malformed(path, "a string", value)
    if _SURROGATE.search(value):
        cause = f"{value[:100]!a} holds half of a surrogate pair, which UTF-8 cannot write"
        raise GrammarError(cause, pointer(path))
    return value


def names(value: object, path: Path) -> Sequence[str]:
    """An array of keys, such as `required`."""
    if not isinstance(value, ARRAYS):
        hint = 'list this key in the enclosing object\'s "required"' if value is True else ""
        raise malformed(path, "an array of keys", value, hint)
    if not all_plain_strings(value):
        for index, name in enumerate(value):
            string(name, (path, index))
    return value


def members(value: object, path: Path) -> Schema:
    """An object with string keys, such as `properties`."""
    if not isinstance(value, dict):
        raise malformed(path, "an object", value)
    if not all_plain_strings(value):
        for key in value:
            if not isinstance(key, str):
                raise GrammarError(f"keys must be strings, not {show(key)}", pointer(path))
            string(key, path)
    return value


def pattern(source: str, path: Path, limits: Limits) -> Tree:
    try:
        return parse_pattern(source, limits)
    except GramrailError as error:
        raise placed(error, path) from None


class ValueCopier:
    """Copies the JSON values of `enum` and `const`, within limits on depth and size."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # Python values can share parts, so their size is not bounded by the memory they take.
        self._room = limits.subschemas

    def copy(self, value: object, path: Path, depth: int = 0) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return string(value, path)
        if isinstance(value, int | float | Decimal):
            return number(value, path)
        if not isinstance(value, dict | list | tuple):
            raise malformed(path, "a JSON value", value)
        self._room -= len(value)
        if self._room < 0:
            raise self._limits.exceeded("subschemas", "the size of the constants", pointer(path))
        if depth >= self._limits.nesting:
            raise self._limits.exceeded("nesting", "the depth of this value", pointer(path))
        if isinstance(value, dict):
            pairs = members(value, path).items()
            return {key: self.copy(member, (path, key), depth + 1) for key, member in pairs}
        return [self.copy(item, (path, index), depth + 1) for index, item in enumerate(value)]
