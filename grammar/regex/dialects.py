"""A JSON Schema's `pattern` is ECMA-262, unless it opens with a comment that names a dialect.

ECMA-262 has no comments, so no standard pattern changes its meaning. A pattern that keeps its own
spelling stays short and exact: Python's `\\w` alone would take thousands of characters to list.
"""

from __future__ import annotations

from functools import lru_cache

from ..limits import DEFAULT_LIMITS, Limits
from .ecma import parse_ecma
from .python import parse_python
from .rust import parse_rust
from .tree import Tree

PYTHON = "(?#python)"
RUST = "(?#rust)"

# Longer patterns are not cached, which caps the cache in bytes.
_LONGEST_CACHED = 500


def parse_pattern(pattern: str, limits: Limits = DEFAULT_LIMITS) -> Tree:
    """The tree of a JSON Schema's pattern. Neither anchors nor search padding are added."""
    if not pattern.startswith((PYTHON, RUST)):
        return parse_ecma(pattern, limits)
    return (_parse_cached if len(pattern) <= _LONGEST_CACHED else _parse)(pattern, limits)


def _parse(pattern: str, limits: Limits) -> Tree:
    if pattern.startswith(RUST):
        return parse_rust(pattern.removeprefix(RUST), limits)
    return parse_python(pattern.removeprefix(PYTHON), limits)


_parse_cached = lru_cache(maxsize=128)(_parse)
