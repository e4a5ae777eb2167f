"""What the model may be copying from, which settles the spellings that have two meanings."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property

from .numbers import numbers_in

_ESCAPED_JSON = re.compile(
    r'((?:":|(?<=["\]}\del]),|[\[{])\s*)("[^"\\\n]*+(?:(?:\\["\\/bfnrt]|\\u[\da-fA-F]{4})[^"\\\n]*+)++")'
)
_YEAR = r"(?:1\d|20)\d\d"
_GROUPED = re.compile(r"(?:([$€£¥₹]) ?)?(?<![\d,.])([1-9]\d{0,2}(?:,\d{3})+)(?!,?\d)")


class Evidence:
    """Nothing is read until it is asked for."""

    def __init__(self, read: Callable[[], str], has_images: bool = False) -> None:
        self._read, self._has_images = read, has_images

    def has(self, data: bytes) -> bool:
        return data in self._bytes

    def may_show(self, number: Decimal) -> bool:
        """Any number may stand in an image."""
        return self._has_images or number in self._numbers

    def year_of(self, day: str) -> str | None:
        """The year that follows the day where it last stands, or else the only one there is."""
        years = re.findall(rf"(?i)\b{re.escape(day)}(?:,| of)? ({_YEAR})\b", self._text)[-1:]
        years = years or [*set(re.findall(rf"\b{_YEAR}\b", self._text))]
        return years[0] if len(years) == 1 else None

    @cached_property
    def _numbers(self) -> set[Decimal]:
        return numbers_in(self._text)

    @cached_property
    def grouped(self) -> dict[bytes, bool]:
        """The likes of 12,500, and whether each is a sum of money, and so surely no list."""
        found = sorted(_GROUPED.findall(self._text))
        return {digits.encode(): bool(currency) for currency, digits in found}

    @cached_property
    def _text(self) -> str:
        """The escapes of a prompt's own JSON are no backslashes to copy."""
        return _ESCAPED_JSON.sub(
            lambda found: f'{found[1]}"{json.loads(found[2], strict=False)}"', self._read()
        )

    @cached_property
    def _bytes(self) -> bytes:
        return self._text.encode(errors="replace")
