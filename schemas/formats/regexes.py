"""Regexes that both ECMA-262 and Python's `re` compile.

Balanced groups are not regular, so their depth is capped. Ranges and counts must be in order, so
only those are offered whose order a few states can check.
"""

from __future__ import annotations

_DEEPEST_GROUP = 5

_ESCAPE = r"\\(?:[dDsSwWfnrtv -/:-@\[-`{-~]|x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4})"
_LITERAL = r"[^\\^$|?*+()\[\]{}]"
_ASSERTION = r"[$^]|\\[bB]"


def regex(wide: bool) -> str:
    if wide:
        return "[^]*"
    single = f"{_LITERAL}|{_ESCAPE}|{_character_class()}"
    quantifier = rf"(?:(?:[*+?]|\{{{_counts()}\}})\??)?"
    # Python wants a lookbehind to have a fixed width.
    flat = rf"(?:{single}){quantifier}|{_ASSERTION}|\||\(\?<[=!](?:{single})*\)"
    pattern = f"(?:{flat})*"
    for _ in range(_DEEPEST_GROUP):
        pattern = rf"(?:{flat}|\((?:\?:)?{pattern}\){quantifier}|\(\?[=!](?:{flat})*\))*"
    return pattern


def _character_class() -> str:
    digit_ranges = "|".join(f"{first}-[{first}-9]" for first in range(10))
    ranges = f"a-[a-z]|[a-z]-z|A-[A-Z]|[A-Z]-Z|{digit_ranges}"
    member = rf"(?:[^\\\[\]^-]|{_ESCAPE}|{ranges})"
    return rf"\[\^?(?:-|{member})(?:\^|{member})*-?\]"


def _counts() -> str:
    ordered = [r"\d{1,4},?", r"\d,[1-9]\d{1,3}", r"[1-9]\d,[1-9]\d{2,3}"]
    ordered += [f"{least},[{least}-9]" for least in range(10)]
    ordered += [rf"{tens}\d,[{tens + 1}-9]\d" for tens in range(1, 9)]
    return f"(?:{'|'.join(ordered)})"
