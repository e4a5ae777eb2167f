"""Single JSON values: equality as JSON Schema defines it, and the nodes that list them."""

from __future__ import annotations

import json
import math
from collections.abc import Hashable, Iterable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from ...automata.locks import interned
from ...automata.numeric.sets import NumberSet, exact
from ...grammar import GrammarError
from .array_case import Arrays
from .nodes import NOTHING, Node, Typed, TypedCase, any_of
from .object_case import NO_OTHER_KEYS, Objects
from .scalar_cases import FALSE, NULL, TRUE, Constant, Numbers, Strings

_listings: WeakValueDictionary[frozenset[Hashable], Node] = WeakValueDictionary()
_decoder = json.JSONDecoder(parse_float=Decimal)


class FrozenObject(dict[str, Hashable]):
    """An object that keeps the order of its keys but ignores it in comparisons."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def freeze(value: Any) -> Hashable:
    """A hashable form in which 1 equals 1.0 but not true."""
    if isinstance(value, str):
        if not value.isascii() and any("\ud800" <= char <= "\udfff" for char in value):
            raise GrammarError(
                f"{value!r} holds half of a surrogate pair, which UTF-8 cannot write"
            )
        return value
    if value is None or isinstance(value, bool):
        return NULL if value is None else TRUE if value else FALSE
    if isinstance(value, int | Fraction):
        return exact(value)
    if isinstance(value, Decimal) and value.is_finite():
        return exact(value)
    if isinstance(value, float) and math.isfinite(value):
        return exact(value)
    if isinstance(value, list | tuple):
        return tuple([freeze(item) for item in value])
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return FrozenObject({key: freeze(item) for key, item in value.items()})
    raise GrammarError(f"{value!r} is not a JSON value")


def first_value(text: str) -> Hashable:
    """The frozen value that `text` begins with."""
    return freeze(_decoder.raw_decode(text.lstrip())[0])


def first_member(text: str) -> Hashable:
    """The frozen value after the key that `text` begins with."""
    text = text.lstrip()
    return first_value(text[_decoder.raw_decode(text)[1] :].lstrip().removeprefix(":"))


def enum_of(values: Iterable[Any]) -> Node:
    return listing([value if type(value) is str and value.isascii() else freeze(value)
                    for value in values])  # fmt: skip


def listing(frozen: Iterable[Any]) -> Node:
    """The node of exactly these frozen values."""
    texts, points = [], []
    cases: list[TypedCase] = []
    for value in dict.fromkeys(frozen):
        if isinstance(value, str):
            texts.append(value)
        elif isinstance(value, Constant):
            cases.append(value)
        elif isinstance(value, tuple):
            items = tuple([listing([item]) for item in value])
            cases.append(Arrays(items, NOTHING, len(items), len(items)))
        elif isinstance(value, FrozenObject):
            named = {key: listing([item]) for key, item in value.items()}
            cases.append(Objects(named, frozenset(named), NO_OTHER_KEYS))
        else:
            points.append(value)
    if texts:
        cases.append(Strings(choices=frozenset(texts)))
    if points:
        cases.append(Numbers(NumberSet(points=frozenset(points))))
    return Typed(tuple(cases), True) if cases else NOTHING


def interned_listing(values: frozenset[Hashable]) -> Node:
    """Like `listing`, but one node while it is in use, so that a search can meet its own cycle."""
    node = _listings.get(values)
    if node is None:
        node = interned(_listings, values, _joined_listings(values))
    return node


def _joined_listings(values: frozenset[Hashable]) -> Node:
    containers = [value for value in values if isinstance(value, tuple | FrozenObject)]
    if not containers:
        return listing(values)
    return any_of([listing(values.difference(containers)), *map(_listing_one, containers)])


@lru_cache(maxsize=1024)
def _listing_one(value: Hashable) -> Node:
    return listing([value])
