"""JSON Schema's standard string formats, and OpenAPI's, as regular languages."""

from .encodings import INTEGER_RANGES
from .rules import ENCODINGS, FORMAT_NAMES, FORMAT_NAMES_TO_WRITE, FormatRule, format_rule

__all__ = [
    "ENCODINGS",
    "FORMAT_NAMES",
    "FORMAT_NAMES_TO_WRITE",
    "INTEGER_RANGES",
    "FormatRule",
    "format_rule",
]
