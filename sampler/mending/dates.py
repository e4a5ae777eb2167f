"""Dates and times as people write them."""

from __future__ import annotations

import re
from datetime import datetime

from dateutil import parser

_DEFAULTS = datetime(2000, 1, 1, 1), datetime(2004, 3, 2, 2)
"""A part that differs between the two readings was not given."""
_IDLE = re.compile(r"\bthe\b|\b(?:UTC|GMT)(?=[-+])", re.IGNORECASE)
"""dateutil refuses the first, and after the second it turns the offset round."""


def iso_spellings(text: str) -> list[str]:
    """The fullest first. There are none for a day and a month that could change places."""
    text = _IDLE.sub("", text).strip()
    if re.fullmatch(r"[-+\d.]{,7}", text):
        return []
    may_swap = not re.match(r"\d{4}", text)
    try:
        first, second = (
            parser.parse(text, default=default, dayfirst=swaps, tzinfos=_offset)
            for default, swaps in zip(_DEFAULTS, (False, may_swap), strict=True)
        )
        date, time = first.date().isoformat(), first.timetz().isoformat().replace("+00:00", "Z")
    except (ValueError, ArithmeticError):
        return []
    has_date, has_time = (
        first.date() == second.date() and date[:4] in text,
        first.hour == second.hour,
    )
    if has_date:
        return [f"{date}T{time}", f"{date} {time}", date] if has_time else [date]
    return [time, time[:5]] if has_time else []


def lacks_year(text: str) -> bool:
    """Whether it names a month and a day alone."""

    def is_date(each: str) -> bool:
        return any(spelling[4:5] == "-" for spelling in iso_spellings(each))

    return any(map(str.isalpha, text)) and not is_date(text) and is_date(f"{text} 2024")


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ValueError("the zone has no one offset")
    return seconds
