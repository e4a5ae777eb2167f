"""Unicode tables, each built on first use by running a regex engine over every character.

Nothing is copied from the standard, so the tables cannot drift from the engine that they
describe. One table takes some tens of milliseconds.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

import numpy as np

from .charsets import ALL_CHARS, normalise, ranges_of, union
from .tree import Ranges

_PROPERTY_NAME = re.compile(r"[A-Za-z][\w &-]*(?:=\w[\w &-]*)?", re.ASCII)
_BLOCK = 256


@cache
def python_shorthand(letter: str, ascii_only: bool) -> Ranges:
    """What `\\d`, `\\s` or `\\w` matches in this interpreter's `re`."""
    if ascii_only:
        return ranges_of(re.findall(rf"\{letter}", spell(0, 127), re.ASCII))
    return _scan(re.compile(rf"\{letter}+").finditer)


@lru_cache(maxsize=128)
def property_ranges(name: str) -> Ranges | None:
    """What `\\p{name}` matches, or None if Unicode has no such property."""
    # Slow to import, and few patterns need it.
    import regex  # type: ignore[import-untyped, unused-ignore]

    if not _PROPERTY_NAME.fullmatch(name):
        return None
    # A bare name is a category or a binary property before it is a script or a block.
    spellings = [name] if "=" in name else [f"General_Category={name}", f"{name}=Yes", name]
    for spelling in spellings:
        try:
            runs = regex.compile(rf"\p{{{spelling}}}+")
        except (regex.error, ValueError, OverflowError):
            continue
        return _scan(runs.finditer)
    return None


@cache
def cased_characters() -> str:
    """Every character that a change of case alters or produces, in order."""
    found: set[str] = set()
    for first, last in ALL_CHARS:
        text = spell(first, last)
        for start in range(0, len(text), _BLOCK):
            block = text[start : start + _BLOCK]
            if block.lower() == block == block.upper():
                continue
            for char in block:
                if not char.lower() == char == char.upper():
                    found.update(char, char.lower(), char.upper())
    return "".join(sorted(found))


def with_other_cases(ranges: Ranges) -> Ranges:
    """Closes a set under simple case folding, as ECMA-262's `iu` flags do."""
    points, families = _case_families()
    relatives: set[str] = set()
    for first, last in ranges:
        relatives.update(*families[bisect_left(points, first) : bisect_right(points, last)])
    return union(ranges, ranges_of(relatives))


@cache
def _case_families() -> tuple[list[int], list[list[str]]]:
    """The cased code points in order, and for each the characters that fold as it does."""
    # Two characters share a simple folding just when they share a full one.
    by_folding = defaultdict(list)
    cased = cased_characters()
    for char in cased:
        by_folding[char.casefold()].append(char)
    return list(map(ord, cased)), [by_folding[char.casefold()] for char in cased]


def _scan(find_runs: Callable[[str], Iterable[re.Match[str]]]) -> Ranges:
    return normalise(
        (first + run.start(), first + run.end() - 1)
        for first, last in ALL_CHARS
        for run in find_runs(spell(first, last))
    )


def spell(first: int, last: int) -> str:
    """Every character of a range, in order."""
    return np.arange(first, last + 1, dtype="<u4").tobytes().decode("utf-32-le")
