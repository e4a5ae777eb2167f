"""Respells the numbers of a JSON text so that Pydantic loses none of their digits.

It reads a number with a fraction or an exponent through a double, even for a `Decimal`, a
`Fraction` or an `int`. So the text is walked beside the core schema, and a number that one of
those will read is given a spelling that is read exactly. All else means what it did.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any

from .core_schemas import RECORDS, Core, definitions_of, fields_by_key, items_of, readers

_MAY_HOLD_A_FLOAT = re.compile(r"\d[.eE]")
_EXACT = ("decimal", "fraction")
_DOUBLES = ("float", "any")
_ANY: Core = {"type": "any"}


class _Float(str):
    """The text of a number with a fraction or an exponent."""


def respelled(text: str, root: Core, strings_only: bool = False) -> str:
    """`strings_only` is for text that is to be shown: no Decimal becomes a tuple of digits."""
    return _Speller(root, strings_only).text(text, root)


class _Speller:
    def __init__(self, root: Core, strings_only: bool) -> None:
        self._strings_only = strings_only
        self._definitions = definitions_of(root)
        self._readers: dict[int, list[Core]] = {}

    def text(self, text: str, node: Core) -> str:
        if not _MAY_HOLD_A_FLOAT.search(text):
            return text
        try:
            return self._value(json.loads(text, parse_float=_Float), [node], [node])
        except (ValueError, ArithmeticError, RecursionError):  # Pydantic says what is wrong.
            return text

    def _value(self, value: Any, meant: Sequence[Core], tried: Sequence[Core]) -> str:
        """`tried` has a node for each member of the unions above, and `meant` those that fit."""
        if isinstance(value, _Float):
            return self._number(value, meant, tried)
        found, every = self._all_readers(meant), self._all_readers(tried)
        if isinstance(value, dict):
            found = self._likeliest(value, found)
            members = (
                f"{json.dumps(key, ensure_ascii=False)}: "
                + self._value(member, [*_under_key(found, key)], [*_under_key(every, key)])
                for key, member in value.items()
            )
            return f"{{{', '.join(members)}}}"
        if isinstance(value, list):
            length = len(value)
            texts = (
                self._value(item, _at_index(found, index, length), _at_index(every, index, length))
                for index, item in enumerate(value)
            )
            return f"[{', '.join(texts)}]"
        if isinstance(value, str) and found and found[0]["type"] == "json":
            value = self.text(value, found[0].get("schema", _ANY))
        return json.dumps(value, ensure_ascii=False)

    def _number(self, text: str, meant: Sequence[Core], tried: Sequence[Core]) -> str:
        kinds = [[reader["type"] for reader in self._readers_of(node)] for node in meant]
        first = next((each for each in kinds if {*_EXACT, *_DOUBLES} & {*each}), None)
        if first is None:
            number = Decimal(text)
            is_rounded = ["int"] in kinds and 2**53 < number.copy_abs() < 10**400
            return str(int(number)) if is_rounded and number == int(number) else text
        if {*_DOUBLES} & {*first}:
            return text
        rivals = [reader["type"] for reader in self._all_readers(tried)]
        rivals = rivals[: rivals.index("decimal")] if "decimal" in rivals else []
        if {"str", "bytes"} & {*rivals} and not self._strings_only:
            # A string would go to the rival.
            return json.dumps(Decimal(text).as_tuple()) if _reads_digit_tuples() else text
        return f'"{text}"'

    def _likeliest(self, members: dict[str, Any], found: list[Core]) -> list[Core]:
        """Of a union's records, Pydantic takes one that fits and sets the most fields."""
        if len(found) < 2:
            return found
        scores = [self._score(members, reader) for reader in found]
        return [reader for reader, score in zip(found, scores, strict=True) if score == max(scores)]

    def _score(self, members: dict[str, Any], reader: Core) -> int:
        if reader["type"] not in RECORDS:
            return 0 if "values_schema" in reader or reader["type"] == "any" else -1
        fields = fields_by_key(reader)
        given = {fields[key][0]: member for key, member in members.items() if key in fields}
        for name, field in fields.values():
            if name in given:
                if not any(_may_fit(given[name], each) for each in self._readers_of(field)):
                    return -1
            elif field.get("required", True) and field["schema"]["type"] != "default":
                return -1
        return len(given)

    def _all_readers(self, nodes: Sequence[Core]) -> list[Core]:
        return [reader for node in nodes for reader in self._readers_of(node)]

    def _readers_of(self, node: Core) -> list[Core]:
        if id(node) not in self._readers:
            self._readers[id(node)] = readers(node, self._definitions)
        return self._readers[id(node)]


@cache
def _reads_digit_tuples() -> bool:
    """Older releases of Pydantic build no Decimal from its sign, digits and exponent."""
    from pydantic_core import SchemaValidator, ValidationError

    try:
        SchemaValidator({"type": "decimal"}).validate_json("[0, [1], 0]")
    except ValidationError:
        return False
    return True


def _may_fit(value: Any, reader: Core) -> bool:
    """Tells the members of a union apart by their tags, and by numbers in place of strings."""
    if value is None:
        return True
    if reader["type"] == "literal":
        return value in (getattr(each, "value", each) for each in reader["expected"])
    return reader["type"] != "str" or type(value) is str


def _under_key(found: Sequence[Core], key: str) -> Iterator[Core]:
    for reader in found:
        if reader["type"] not in RECORDS:
            yield reader.get("values_schema", _ANY)
        elif named := fields_by_key(reader).get(key):
            yield named[1]
        elif "extras_schema" in reader:
            yield reader["extras_schema"]


def _at_index(found: Sequence[Core], index: int, length: int) -> list[Core]:
    rows = (_items(reader, length) for reader in found)
    return [row[min(index, len(row) - 1)] for row in rows if row]


def _items(reader: Core, length: int) -> list[Core]:
    items = items_of(reader)
    is_fixed = reader["type"] == "tuple" and "variadic_item_index" not in reader
    return [] if is_fixed and len(items) != length else items
