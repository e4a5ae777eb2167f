"""A job's input. It is read through once when opened, so a broken file is found at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from .csv_rows import Header, find_header, read_csv_rows
from .json_rows import read_json_rows
from .lines import choose_encoding, read_lines
from .prompting import Prompting
from .rows import InputRow, JobError

TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
MOST_COLUMNS = 16_384
"""As in a spreadsheet."""

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


class InputFile:
    """It holds no rows and no open file, so it can be sent to another process."""

    def __init__(
        self,
        path: Path,
        encoding: str | None = None,
        added: Sequence[str] = (),
        takes_schemas: bool = True,
        prompting: Prompting | None = None,
    ) -> None:
        """`added` names the fields that answers bring. Unless it `takes_schemas`, a field called
        `schema` is data like any other, as it is if the prompt is made from it.
        """
        self.prompting = prompting or Prompting()
        self.takes_schemas = takes_schemas and not self.prompting.uses("schema")
        self.name, self.path = str(path), path.absolute()
        self.encoding = choose_encoding(path, encoding)
        self.header: Header | None = None
        if self._is_table(path):
            self.header = find_header(read_lines(path, self.encoding), self.name, self.prompting)
        self.count = 0
        self.names: dict[str, None] = {}
        """Those of the rows' fields. Past `MOST_COLUMNS`, only those like an added one are kept."""
        self._survey(path, added)

    def batches(self, start: int, size: int) -> Iterator[list[InputRow]]:
        """From the batch that holds row `start`, so that a resumed job has the same batches."""
        rows = islice(self.rows(), start - start % size, None)
        while batch := list(islice(rows, size)):
            yield batch

    def rows(self) -> Iterator[InputRow]:
        """Rows that were appended since the file was opened wait for the next run."""
        return islice(self._read(self.path), self.count)

    def _read(self, path: Path) -> Iterator[InputRow]:
        lines = read_lines(path, self.encoding)
        if self.header is None:
            return read_json_rows(lines, self.name, self.prompting, self.takes_schemas)
        return read_csv_rows(lines, self.name, self.header, self.prompting, self.takes_schemas)

    def _is_table(self, path: Path) -> bool:
        first = next((line for line in read_lines(path, self.encoding) if line.strip()), None)
        if first is None:
            raise JobError("is empty", self.name)
        suffix = path.suffix.lower()
        if suffix in TABLE_SUFFIXES + _JSON_SUFFIXES:
            return suffix in TABLE_SUFFIXES
        return not first.lstrip().startswith(("{", "["))

    def _survey(self, path: Path, added: Sequence[str]) -> None:
        if self.header is not None:
            self.names = dict.fromkeys(self.header.titled_names)
        first, any_sound = None, False
        for row in self._read(path):
            first, any_sound = first or row, any_sound or row.fault is None
            self.count += 1
            for name in row.fields:
                if len(self.names) <= MOST_COLUMNS or any(each in name for each in added):
                    self.names[name] = None
        if first is None:
            raise JobError("has no rows below its header", self.name)
        if not any_sound:
            raise JobError(f"no row can be used: {first.fault}", f"{self.name}:{first.line}")
        if self.header is not None:
            in_order = [name for name in self.header.names() if name in self.names]
            self.names = dict.fromkeys(in_order) | self.names
