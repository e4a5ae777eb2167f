"""Numbers as people write them."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import NamedTuple

_MONEY = "[$€£¥₹]"
_GROUPER = "[,'’_ \u00a0\u202f]"
_WORD = r"(?:[^\W\d]|[°/%$€£¥₹]){1,12}"
_NUMBER = re.compile(
    rf"(?:([-−])|\+)?(?:{_MONEY} ?(-)?)?(\.?\d(?:(?:\.|{_GROUPER})?\d)*)\.?"
    rf"([eE][-+]?\d{{1,3}})?(?: ?({_WORD})(?: {_WORD})?)?"
)
_UNFINISHED = re.compile(rf"[-−+]?{_MONEY}? ?-?\.?")
_GROUPED = re.compile(rf"[1-9]\d{{0,2}}(?:,\d\d)*(?:{_GROUPER}\d{{3}})+(?:\.\d+)?")
_CONTINENTAL = re.compile(
    r"[1-9]\d{0,2}(?:\.\d{3}){2,}|(?:[1-9]\d{0,2}(?:[. \u00a0\u202f]\d{3})+|\d+),\d+"
)
_PLAIN = re.compile(r"\d*\.?\d+")
_IN_PROSE = re.compile(rf"\d(?:(?:\.|{_GROUPER})?\d)*")
_POWERS = {"hundred": 2, "k": 3, "K": 3, "thousand": 3, "M": 6, "million": 6, "billion": 9, "bn": 9}
_NO_UNITS = {"am", "pm", "dozen", "lakh", "crore", "trillion", "b", "x", "to", "or", "/"}
"""Words after which the digits alone are not the value."""


class Number(NamedTuple):
    digits: Decimal
    """As they stand, without their sign."""
    values: list[Decimal]
    """What they may mean, the plainest first."""
    has_unit: bool


def read_number(text: str) -> Number | None:
    if re.fullmatch(r"0[xX][\da-fA-F]{1,32}", text):
        return Number(value := Decimal(int(text, 16)), [value], False)
    found = _NUMBER.fullmatch(text)
    if found is None or (digits := _digits(found[3])) is None:
        return None
    sign, unit = "-" if found[1] or found[2] else "", found[5] or ""
    if unit.lower() in _NO_UNITS:
        return None
    power = int((found[4] or "e0")[1:]) + _POWERS.get(unit, _POWERS.get(unit.lower(), 0))
    powers = (power, power - 2) if unit in ("%", "percent") else (power,)
    values = [Decimal(f"{sign}{digits}e{each}") for each in powers]
    return Number(Decimal(digits), values, bool(unit))


def may_become_number(text: str) -> bool:
    starts = (text, text + "0", text + "s")
    is_hex = re.fullmatch(r"0[xX][\da-fA-F]*", text)
    return bool(is_hex or _UNFINISHED.fullmatch(text) or any(map(_NUMBER.fullmatch, starts)))


def spellings(value: Decimal) -> list[str]:
    """With all its digits, and then without idle zeros."""
    text = f"{value:f}"
    return [text, text.rstrip("0").rstrip(".")] if "." in text else [text]


def numbers_in(prose: str) -> set[Decimal]:
    """Every way to read each run of digits, since a comma or a blank may also part two."""
    found: set[str | None] = set()
    for run in _IN_PROSE.findall(prose):
        for part in (run, *run.split(" "), *_PLAIN.findall(run)):
            found.add(_digits(part))
    return {Decimal(each) for each in found if each is not None}


def _digits(text: str) -> str | None:
    if _PLAIN.fullmatch(text):
        return text
    if _GROUPED.fullmatch(text):
        return re.sub(_GROUPER, "", text)
    if _CONTINENTAL.fullmatch(text):
        return re.sub(r"[^\d,]", "", text).replace(",", ".")
    return None
