"""How answered rows are written: as JSON Lines, or as a table.

A record is an opening, which depends on the input row alone, and an ending with the answer. So an
output can be checked against its input byte by byte.
"""

from __future__ import annotations

import csv
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from .flattening import Columns, flattened
from .json_rows import UNCONVERTED
from .rows import Fields, InputRow, JobError, to_json, unused
from .source import MOST_COLUMNS, TABLE_SUFFIXES, InputFile

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip", ".zst", ".bz2", ".xz")
_LINE_BREAKS = {ord(each): f"\\u{ord(each):04x}" for each in "\x85\u2028\u2029"}
"""JSON allows these in a string, but some readers end a line at them."""
_FORMULA = re.compile(r"[\t\r]|[\s\x00-\x1f\u200b\ufeff]*[-+=@－＋＝＠]")
_NUMBER = re.compile(r" *[-+](?:[0-9]+(?:[.,][0-9]+)*\.?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?%? *")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ ')


class Layout(ABC):
    header = b""
    line_end = b"\n"

    def __init__(self, source: InputFile, added: Sequence[str], columns: Columns) -> None:
        self._added, self._columns = (*columns, *added), columns
        self.renamed: dict[str, str] = {}
        """The input's fields that give way to those of the answers."""
        for name in filter(source.names.__contains__, self._added):
            taken = {*source.names, *self._added, *self.renamed.values()}
            self.renamed[name] = unused(f"input_{name}", taken)

    @abstractmethod
    def opening(self, row: InputRow) -> bytes: ...

    @abstractmethod
    def ending(self, answer: Fields) -> bytes: ...

    @abstractmethod
    def has_failed(self, ending: bytes) -> bool | None:
        """Whether an ending holds an error. None if these bytes are no whole ending."""

    def read_ending(self, file: BinaryIO) -> bytes:
        return file.readline()

    @abstractmethod
    def is_torn(self, ending: bytes) -> bool:
        """Whether what `read_ending` gave lacks, or may lack, more of an ending than `line_end`."""


class JsonLines(Layout):
    def opening(self, row: InputRow) -> bytes:
        members = (self._member(self.renamed.get(k, k), text) for k, text in row.fields.items())
        return _encoded("{" + "".join(f"{member}, " for member in members))

    def ending(self, answer: Fields) -> bytes:
        answer = flattened(answer, self._columns) | answer
        return _encoded(", ".join(self._member(*each) for each in answer.items()) + "}\n")

    def has_failed(self, ending: bytes) -> bool | None:
        with suppress(ValueError, RecursionError):
            names = UNCONVERTED.decode("{" + ending.decode()).keys()
            if ending.endswith(b"\n") and names <= set(self._added):
                return "error" in names
        return None

    def is_torn(self, ending: bytes) -> bool:
        with suppress(ValueError, RecursionError):
            UNCONVERTED.raw_decode("{" + ending.decode(errors="replace"))
            return False
        return not ending.endswith(b"\n")

    @staticmethod
    def _member(name: str, text: str) -> str:
        member = f"{to_json(name)}: {text}"
        return member if member.isascii() else member.translate(_LINE_BREAKS)


class TableLayout(Layout):
    line_end = b"\r\n"

    def __init__(
        self, source: InputFile, added: Sequence[str], columns: Columns, separator: str
    ) -> None:
        super().__init__(source, added, columns)
        if len(source.names) > MOST_COLUMNS:
            cause = f"has over {MOST_COLUMNS:,} different fields; write JSON Lines, not a table"
            raise JobError(cause, source.name)
        self._source, self._separator = source, separator
        titles = [*(self.renamed.get(name, name) for name in source.names), *self._added]
        # Excel takes a file for UTF-8 only if it has the mark, and saves its own files with one.
        mark = "\ufeff" if source.header and source.encoding != "utf-8" else ""
        self.header = _encoded(f"{mark}{separator.join(map(_cell, titles))}\r\n")

    def opening(self, row: InputRow) -> bytes:
        if not row.fields.keys() <= self._source.names.keys():
            raise JobError("has changed since the job began", f"{self._source.name}:{row.line}")
        return _encoded(self._cells(row.fields, self._source.names) + self._separator)

    def ending(self, answer: Fields) -> bytes:
        own = {k: text for k, text in flattened(answer, self._columns).items() if text != "null"}
        return _encoded(self._cells(own | answer, self._added) + "\r\n")

    def read_ending(self, file: BinaryIO) -> bytes:
        """A line break inside a cell follows an odd number of quotes."""
        lines, quotes = list[bytes](), 0
        while not lines or (quotes % 2 and lines[-1]):
            lines.append(file.readline())
            quotes += lines[-1].count(b'"')
        return b"".join(lines)

    def has_failed(self, ending: bytes) -> bool | None:
        cells = self._split(ending) if ending.endswith(b"\r\n") else []
        return bool(cells[self._added.index("error")]) if len(cells) == len(self._added) else None

    def is_torn(self, ending: bytes) -> bool:
        if ending.count(b'"') % 2:
            return 0 < len(self._split(ending + b'"')) <= len(self._added)
        if ending.endswith((b"\r", b"\n")):
            return False
        cells, count = self._split(ending), len(self._added)
        # An answer ends with an empty `error`. An error shows no sign of where it ends.
        return len(cells) < count or (len(cells) == count and not any(cells[:-1]))

    def _split(self, record: bytes) -> list[str]:
        csv.field_size_limit(max(csv.field_size_limit(), len(record)))
        text = record.decode(errors="replace")
        with suppress(csv.Error):
            return next(csv.reader([text], delimiter=self._separator, strict=True))
        return []

    def _cells(self, fields: Fields, names: Iterable[str]) -> str:
        texts = (fields.get(name, '""') for name in names)
        plain = (json.loads(text) if text.startswith('"') else text for text in texts)
        return self._separator.join(map(_cell, plain))


def choose_layout(
    path: Path, source: InputFile, added: Sequence[str], columns: Columns | None = None
) -> Layout:
    suffix, columns = path.suffix.lower(), columns or {}
    if suffix in _OTHER_FORMATS:
        raise JobError(f"cannot write {suffix} files; name a .jsonl, .csv or .tsv file", str(path))
    if suffix not in TABLE_SUFFIXES:
        return JsonLines(source, added, columns)
    if suffix != ".csv":
        return TableLayout(source, added, columns, "\t")
    return TableLayout(
        source, added, columns, ";" if source.header and source.header.separator == ";" else ","
    )


def _cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text


def _encoded(text: str) -> bytes:
    """A lone surrogate can only have come from a JSON escape, and becomes one again."""
    return text.encode(errors="backslashreplace")
