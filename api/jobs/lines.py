"""Reads a text file line by line, however large it is."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..grammar import DEFAULT_LIMITS
from ..schemas.loading import encoding_of
from .rows import JobError

_UNDECODED = re.compile("[\udc80-\udcff]")
_REMEDY = "save the file as UTF-8, or name its encoding, as in --encoding cp1252"
_BINARY_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1": "a Parquet file",
}


def choose_encoding(path: Path, named: str | None) -> str:
    """The named one, or else the kind of Unicode that the first bytes show."""
    try:
        if path.exists() and not path.is_file():
            raise JobError("must be a regular file, since it is read more than once", str(path))
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise JobError(f"cannot read the file ({error.strerror})", str(path)) from None
    for mark, kind in _BINARY_FORMATS.items():
        if start.startswith(mark):
            raise JobError(f"is {kind}; save it as CSV or JSON Lines", str(path))
    if named is None:
        return encoding_of(start)
    try:
        "a".encode(named)
    except (LookupError, ValueError):
        raise JobError(f"{named!r} is not a text encoding; try cp1252", "--encoding") from None
    return named


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Each line with its own ending. Joined files have a byte order mark at each seam."""
    longest, number = DEFAULT_LIMITS.source_bytes, 0
    try:
        with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(iter(partial(file.readline, longest + 1), ""), 1):
                if len(line) > longest:
                    raise DEFAULT_LIMITS.exceeded("source_bytes", "the line", f"{path}:{number}")
                if not line.isascii() and (byte := _UNDECODED.search(line)):
                    raise JobError(
                        f"byte 0x{ord(byte[0]) & 0xFF:02X} is not valid"
                        f" {encoding.removesuffix('-sig').upper()}; {_REMEDY}",
                        f"{path}:{number}:{byte.start() + 1}",
                    )
                yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        cause = f"is not valid {encoding.upper()} after line {number} ({reason}); {_REMEDY}"
        raise JobError(cause, str(path)) from None
    except OSError as error:
        raise JobError(f"cannot read the file ({error.strerror})", str(path)) from None
