"""Regexes that both ECMA-262 and Python's `re` compile.

Balanced groups are not regular, so their depth is capped. Ranges and counts must be in order, so
the narrow rule offers only those whose order a few states can check. The rule for writing takes
in the rest of ECMA-262, and trusts the model where it cannot check.
"""

from __future__ import annotations

_DEEPEST_GROUP = 5
_DEEPEST_GROUP_TO_WRITE = 10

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


def regex_to_write() -> str:
    name = r"<[A-Za-z_$][\w$]*>"
    escape = rf"{_ESCAPE}|\\(?:\d|c[A-Za-z]|[pP]\{{[\w=]+\}}|u\{{[0-9A-Fa-f]{{1,6}}\}})"
    # A brace is a literal unless a digit follows it.
    single = rf"{_LITERAL}|[\]}}]|{escape}|\\k{name}|{_class_to_write(escape)}"
    brace = r"\{(?:[^\\^$|?*+()\[{\d]|" + f"{escape}|{_class_to_write(escape)})"
    quantifier = rf"(?:(?:[*+?]|\{{{_counts_to_write()}\}})\??)?"
    flat = rf"(?:{single}|{brace}){quantifier}|{_ASSERTION}|\|"
    pattern = f"(?:{flat})*"
    for _ in range(_DEEPEST_GROUP_TO_WRITE):
        pattern = rf"(?:{flat}|\((?:\?(?::|<?[=!]|{name}))?{pattern}\){quantifier})*"
    return pattern


def _class_to_write(escape: str) -> str:
    plain, escaped = r"[^\\\]-]", rf"(?:{escape}|\\b)"
    ordered = (
        rf"\x{first:x}-[^\0-\x{first - 1:x}\\\]]"
        for first in range(ord(" "), ord("~"))
        if chr(first) not in r"-\]"
    )
    unchecked = rf"[^\0-~]-[^\0-~]|{escaped}-{plain}|(?:{plain}|{escaped})-{escaped}"
    return rf"\[\^?-?(?:{plain}|{escaped}|(?:{'|'.join(ordered)}|{unchecked})-?)*-?\]"


def _counts_to_write() -> str:
    same_ten = [f"{tens}{unit},{tens}[{unit}-9]" for tens in range(1, 10) for unit in range(10)]
    return rf"(?:{_counts()}|{'|'.join(same_ten)}|\d+,?|\d+,[1-9]\d{{2,}})"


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
