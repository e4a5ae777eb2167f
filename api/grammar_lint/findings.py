"""What a check reports."""

from __future__ import annotations

from typing import NamedTuple


class GrammarFinding(NamedTuple):
    place: str | None
    message: str
