"""Reads Python, ECMA-262 and Rust regexes into one dialect-free syntax tree."""

from .dialects import parse_pattern
from .ecma import parse_ecma
from .python import parse_python
from .tree import Anchor, Chars, Choice, Look, Ranges, Repeat, Sequence, Tree

__all__ = [
    "Anchor",
    "Chars",
    "Choice",
    "Look",
    "Ranges",
    "Repeat",
    "Sequence",
    "Tree",
    "parse_ecma",
    "parse_pattern",
    "parse_python",
]
