"""Sets of JSON values, closed under union, intersection and complement."""

from .array_case import ANY_ARRAY
from .keywords import arrays, dependency, numbers, objects, property_names, strings
from .membership import matches
from .nodes import (
    ANYTHING,
    NOTHING,
    Node,
    Reference,
    TypedCase,
    all_of,
    any_of,
    conditional,
    negation,
    one_of,
    typed,
)
from .object_case import ANY_OBJECT
from .scalar_cases import ANY_NUMBER, ANY_STRING, FALSE, NULL, TRUE
from .values import enum_of

__all__ = [
    "ANYTHING",
    "ANY_ARRAY",
    "ANY_NUMBER",
    "ANY_OBJECT",
    "ANY_STRING",
    "FALSE",
    "NOTHING",
    "NULL",
    "TRUE",
    "Node",
    "Reference",
    "TypedCase",
    "all_of",
    "any_of",
    "arrays",
    "conditional",
    "dependency",
    "enum_of",
    "matches",
    "negation",
    "numbers",
    "objects",
    "one_of",
    "property_names",
    "strings",
    "typed",
]
