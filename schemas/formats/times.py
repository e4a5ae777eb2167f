"""Dates, times and durations (RFC 3339, section 5.6 and appendix A)."""

from __future__ import annotations

_YEAR_FROM_ONE = r"(?:[1-9]\d\d\d|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_MULTIPLE_OF_FOUR = "(?:0[48]|[2468][048]|[13579][26])"
_LEAP_YEAR = rf"(?:\d\d{_MULTIPLE_OF_FOUR}|{_MULTIPLE_OF_FOUR}00)"
_DAY_OF_COMMON_YEAR = (
    r"(?:(?:0[13578]|1[02])-(?:0[1-9]|[12]\d|3[01])"
    r"|(?:0[469]|11)-(?:0[1-9]|[12]\d|30)"
    r"|02-(?:0[1-9]|1\d|2[0-8]))"
)
_HOUR_AND_MINUTE = r"(?:[01]\d|2[0-3]):[0-5]\d"


def date(wide: bool) -> str:
    year_zero = f"|0000-(?:{_DAY_OF_COMMON_YEAR}|02-29)" if wide else ""
    return f"(?:{_YEAR_FROM_ONE}-{_DAY_OF_COMMON_YEAR}|{_LEAP_YEAR}-02-29{year_zero})"


def time(wide: bool) -> str:
    # Neither `jsonschema` nor Pydantic reads a leap second.
    second = r"(?:[0-5]\d|60)" if wide else r"[0-5]\d"
    return rf"{_HOUR_AND_MINUTE}:{second}(?:\.\d+)?(?:[Zz]|[+-]{_HOUR_AND_MINUTE})"


def date_time(wide: bool) -> str:
    return f"{date(wide)}[Tt]{time(wide)}"


def time_to_write() -> str:
    """With UTC's leap second. In another zone it would take a state for each minute of the day."""
    return rf"(?:{time(wide=False)}|23:59:60(?:\.\d+)?(?:[Zz]|[+-]00:00))"


def date_time_to_write() -> str:
    return f"{date(wide=False)}[Tt]{time_to_write()}"


def duration(wide: bool) -> str:
    def amount(unit: str, digits: int) -> str:
        return rf"\d+{unit}" if wide else rf"\d{{1,{digits}}}{unit}"

    # With these digits no sum overflows Pydantic's 10**9 days, or its 2**32 seconds after the T.
    days = _adjacent_units(amount("Y", 6), amount("M", 7), amount("D", 8))
    clock = "T" + _adjacent_units(amount("H", 5), amount("M", 7), amount("S", 9))
    pattern = f"P(?:{days}(?:{clock})?|{clock}|{amount('W', 8)})"
    return f"(?i){pattern}" if wide else pattern


def _adjacent_units(large: str, medium: str, small: str) -> str:
    from_medium = f"{medium}(?:{small})?"
    return f"(?:{large}(?:{from_medium})?|{from_medium}|{small})"
