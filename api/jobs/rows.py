"""A row and its answer, whatever file they are in.

Values are held as JSON text, so that what passes through is never converted.
"""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..grammar import GramrailError

Fields = dict[str, str]
"""Names, in order, with the JSON text of their values."""


class JobError(GramrailError, ValueError):
    """A job's files cannot be used, or its workers have failed."""


@dataclass(frozen=True)
class InputRow:
    index: int
    """Its place among the rows, from 0. Blank lines are no rows."""
    line: int
    fields: Fields
    prompt: Any = None
    schema: str | None = None
    """JSON text, or the name of a file."""
    fault: str | None = None
    """Why it cannot be answered."""


Answered = list[tuple[InputRow, Fields]]


def lines_of(rows: Sequence[InputRow]) -> str:
    first, last = rows[0].line, rows[-1].line
    return f"line {first:,}" if first == last else f"lines {first:,} to {last:,}"


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def spellings(wanted: str, names: Iterable[str]) -> list[str]:
    """The names that are `wanted` exactly, or else but for their case and spaces."""
    alike = [name for name in names if _folded(name) == _folded(wanted)]
    return [name for name in alike if name == wanted] or alike


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def unused(name: str, taken: Container[str]) -> str:
    """`name`, or failing that the first free one of `name_2`, `name_3` and so on."""
    free, count = name, 1
    while free in taken:
        count += 1
        free = f"{name}_{count}"
    return free


def listed(names: Iterable[str]) -> str:
    text = ", ".join(map(repr, names))
    return text if len(text) <= 1000 else f"{text[:1000]}…"
