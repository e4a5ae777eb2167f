"""A run's records, one JSON line each, flushed as they come so that a run can be resumed.

The first line holds the format's version and the settings that the records depend on.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ..grammar import GramrailError

FORMAT = 1
Record = dict[str, Any]
"""Has `side`, `engine`, `case` and `digest`; the rest depends on the side."""


class Journal:
    def __init__(self, path: Path, settings: Mapping[str, Any], resume: bool) -> None:
        self._records: dict[tuple[str, str, str], Record] = {}
        header = {"format": FORMAT, "settings": dict(settings)}
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if resume and path.exists() and path.stat().st_size:
                self._read(path, header)
                self._file = path.open("a", encoding="ascii")
            else:
                if path.exists():
                    path.replace(path.with_suffix(".previous.jsonl"))
                self._file = path.open("w", encoding="ascii")
                self._write(header)
        except OSError as error:
            raise GramrailError(f"cannot keep results here: {error}", str(path.parent)) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def find(self, side: str, engine: str, case: str, digest: str) -> Record | None:
        record = self._records.get((side, engine, case))
        return record if record and record["digest"] == digest else None

    def add(self, record: Record) -> None:
        self._remember(record)
        self._write(record)

    def _remember(self, record: Record) -> None:
        self._records[record["side"], record["engine"], record["case"]] = record

    def _write(self, line: Mapping[str, Any]) -> None:
        self._file.write(json.dumps(line, separators=(",", ":")) + "\n")
        self._file.flush()

    def _read(self, path: Path, header: Mapping[str, Any]) -> None:
        # What follows the last line break is a record that an interruption cut short.
        *lines, torn = path.read_bytes().split(b"\n")
        for number, line in enumerate(lines or [b""], 1):
            try:
                if number == 1:
                    _check_header(json.loads(line), header, path)
                else:
                    self._remember(json.loads(line))
            except GramrailError:
                raise
            except (ValueError, KeyError, TypeError) as error:
                cause = "is not a benchmark record; run without --resume"
                raise GramrailError(cause, f"{path}:{number}") from error
        with path.open("r+b") as file:
            file.truncate(path.stat().st_size - len(torn))


def _check_header(found: Mapping[str, Any], header: Mapping[str, Any], path: Path) -> None:
    if found["format"] != FORMAT:
        raise GramrailError(
            f"has format {found['format']}, and this gramrail writes {FORMAT}; "
            "run without --resume",
            str(path),
        )
    for name, value in header["settings"].items():
        if found["settings"][name] != value:
            raise GramrailError(
                f"was measured with {name} {found['settings'][name]}, not {value}; "
                "use the same settings, or run without --resume",
                str(path),
            )
