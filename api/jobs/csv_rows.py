"""Reads the rows of a table. Its header is the first row that names the prompt's columns, and the
separator is the one that sets those cells apart. Only a title may stand above it.

Broken quoting stops the whole file, because it hides where the rows end.
"""

from __future__ import annotations

import csv
import json
import re
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from statistics import median_low
from typing import Any

from ..grammar import DEFAULT_LIMITS
from .prompting import Prompting
from .rows import InputRow, JobError, listed, spellings, to_json, unused

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\udfff"
"""A table of one column is saved with the separators of other locales unquoted."""
_LINES_SEARCHED = 30
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,:/-]*\s*")
_MESSAGES_OPENING = re.compile(r'\s*\[\s*\{\s*"')


@dataclass(frozen=True)
class Header:
    cells: list[str]
    separator: str
    is_spaced: bool
    """Whether a space follows each separator."""
    first_line: int
    last_line: int

    def names(self, count: int = 0) -> list[str]:
        """A different name for each column, and for any further ones up to `count`."""
        names: dict[str, None] = {}
        taken = ChainMap(names, dict.fromkeys(self.cells))
        for place, title in enumerate(self.cells + [""] * (count - len(self.cells)), 1):
            is_its_own = title and title not in names
            name = title or f"column_{place}"
            names[title if is_its_own else unused(name, taken)] = None
        return list(names)

    @property
    def titled_names(self) -> list[str]:
        """A column without a title is a field only where it holds something."""
        return [name for name, title in zip(self.names(), self.cells, strict=True) if title]


def find_header(lines: Iterable[str], name: str, prompting: Prompting) -> Header:
    csv.field_size_limit(DEFAULT_LIMITS.source_bytes)
    opening, wanted = list(islice(lines, _LINES_SEARCHED)), dict.fromkeys(prompting.columns)
    tables = [list(_possible_headers(each, opening)) for each in _SEPARATORS]
    found = [each for table in tables for each in table if not _missing(wanted, each)]
    if not found:
        cells = (likeliest := _likeliest_header(tables, wanted)).cells
        missing = _missing(wanted, likeliest)[0]
        raise JobError(
            f"has no column named {to_json(missing)}; its columns are"
            f" {listed(filter(None, cells))}{prompting.advice(missing)}",
            name,
        )
    header, *later = sorted(found, key=lambda each: (each.last_line, -len(each.cells)))
    if _reach(header.cells) == 1:  # A title may be a column's name, as "Feedback" is.
        wide = (each for each in later if _reach(each.cells) > 1 and not each.is_spaced)
        header = next((h for h in wide if _has_only_titles_above(h, opening, wanted)), header)
    if not _has_only_titles_above(header, opening, wanted):
        raise JobError(
            f"has no column named {to_json(prompting.columns[0])}: the first cell that reads so has"
            " rows above it that may be data. If they are a title, delete them; otherwise the"
            f" columns are {listed(filter(None, _likeliest_header(tables, ()).cells))}"
            f"{prompting.advice(prompting.columns[0])}",
            f"{name}:{header.first_line}",
        )
    return header


def _missing(wanted: Iterable[str], header: Header) -> list[str]:
    return [column for column in wanted if not spellings(column, header.cells)]


def _likeliest_header(tables: list[list[Header]], wanted: Collection[str]) -> Header:
    """For an error: the row with the most names, or else the first that is as wide as its table."""

    def rank(header: Header, width: int) -> tuple[int, ...]:
        is_full = len(header.cells) >= width and 2 * _reach(header.cells) > width
        return -len(_missing(wanted, header)), is_full, width, -header.first_line

    widths = [median_low([len(each.cells) for each in table] or [0]) for table in tables]
    ranked = [(rank(h, w), h) for table, w in zip(tables, widths, strict=True) for h in table]
    return max(ranked, key=itemgetter(0), default=((), Header([], ",", False, 1, 1)))[1]


def _has_only_titles_above(header: Header, lines: list[str], wanted: Collection[str]) -> bool:
    """Otherwise the header may be a row of data, in which a cell happens to read "Prompt".

    A title is narrower than the table, and a blank line follows all but the simplest. Above a
    single column no title is narrower, so it needs another sign in its favour.
    """
    if len(wanted) > 1:  # No row of data reads as several names do.
        return True
    above = _filled_rows(lines[: header.first_line - 1], header.separator)
    if not (above := [row for row in above if not row[0].startswith("sep=")]):
        return True
    below = _filled_rows(lines[header.last_line :], header.separator)
    width = min(_reach(header.cells), median_low(map(len, below or [header.cells])))
    reach = max(map(_reach, above))
    before, after = lines[header.first_line - 2], "".join(lines[header.last_line :][:1])
    is_set_apart = _is_blank(before, header.separator) and not _is_blank(after, header.separator)
    # A header with spaces after its separators may be a sentence in a file of one column.
    if reach < width and len(above) > 1:
        return (is_set_apart or (reach == 1 and width > 2)) and not header.is_spaced
    if reach < width:
        return is_set_apart or (reach == 1 and not header.is_spaced)
    if reach > 1 or len(above) > 1 or any(map(_NUMBER.fullmatch, header.cells)):
        return False
    return is_set_apart or (header.cells == list(wanted) and " " in above[0][0].strip())


def _filled_rows(lines: list[str], separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(filter(_reach, csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    return rows


def _reach(cells: list[str]) -> int:
    """How many cells there are, up to the last that holds something."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _is_blank(line: str, separator: str) -> bool:
    return not _filled_rows([line], separator)


def _possible_headers(separator: str, lines: list[str]) -> Iterator[Header]:
    reader, above = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    with suppress(csv.Error):
        for cells in reader:
            if _reach(cells):
                text = "".join(lines[above : reader.line_num])
                is_spaced = text.count(f"{separator} ") >= len(cells) - 1 > 0
                yield Header(cells, separator, is_spaced, above + 1, reader.line_num)
            above = reader.line_num


def read_csv_rows(
    lines: Iterable[str], name: str, header: Header, prompting: Prompting, takes_schemas: bool
) -> Iterator[InputRow]:
    names, titled = header.names(), set(header.titled_names)
    found = {column: spellings(column, header.cells) for column in prompting.columns}
    schemas = spellings("schema", header.cells) if takes_schemas else []
    for alike in (*found.values(), schemas):
        if len(alike) > 1:
            cause = f"only one of the columns {listed(alike)} can be used; rename the others"
            raise JobError(cause, f"{name}:{header.first_line}")
    for index, (line, cells) in enumerate(_records(lines, name, header)):
        if len(names) < len(cells):
            names = header.names(len(cells))
        named = {
            key: cell for key, cell in zip(names, cells, strict=False) if cell or key in titled
        }
        fields = {key: to_json(cell) for key, cell in named.items()}
        if any(cell.strip() for cell in cells[len(header.cells) :]):
            fault = (
                f"there are {len(cells)} cells under a header of {len(header.cells)};"
                f" put quotes around any cell that holds {header.separator!r}"
            )
            yield InputRow(index, line, fields, fault=fault)
        else:
            schema = named.get(schemas[0], "").strip() if schemas else ""
            used = {column: named.get(title, "") for column, (title,) in found.items()}
            yield InputRow(index, line, fields, _prompt(prompting, used), schema or None)


def _records(lines: Iterable[str], name: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    """The line and cells of each row below the header. Joined files repeat the header."""
    csv.field_size_limit(DEFAULT_LIMITS.source_bytes)
    is_wide = len(header.cells) > 1
    reader = csv.reader(
        islice(lines, header.last_line, None),
        delimiter=header.separator if is_wide else _NO_SEPARATOR,
        skipinitialspace=header.is_spaced,
        strict=True,
    )
    line = header.last_line + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and not (is_wide and cells == header.cells):
                yield line, cells
            line = header.last_line + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise DEFAULT_LIMITS.exceeded("source_bytes", "a cell", f"{name}:{line}") from None
        raise JobError(
            "a cell of this row opens with a quote but does not end with one;"
            " quote the whole cell, and double the quotes inside it",
            f"{name}:{line}",
        ) from None


def _prompt(prompting: Prompting, cells: dict[str, str]) -> Any:
    """Without a template, a cell that holds a JSON list of chat messages gives those."""
    cells = {column: re.sub(r"\r\n?", "\n", cell) for column, cell in cells.items()}
    if prompting.texts is not None:
        return prompting.filled(cells)
    (cell,) = cells.values()
    if _MESSAGES_OPENING.match(cell):
        with suppress(ValueError, RecursionError):
            messages = json.loads(cell)
            if all(
                isinstance(each, dict) and {"role", "content"} <= set(each) for each in messages
            ):
                return messages
    return cell
