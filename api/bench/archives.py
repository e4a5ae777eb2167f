"""Unpacks the schema files of a tar or zip archive: plain files only, inside the target only."""

from __future__ import annotations

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from ..grammar import GramrailError

SCHEMA_SUFFIXES = (".json", ".yaml", ".yml")
MAX_UNPACKED_BYTES = 4 * 2**30


def unpack(archive: Path, target: Path) -> None:
    total = 0
    try:
        for name, size, content in _members(archive):
            total += size
            if total > MAX_UNPACKED_BYTES:
                raise GramrailError(
                    f"holds over {MAX_UNPACKED_BYTES:,} bytes; unpack it and pass the folder",
                    str(archive),
                )
            destination = (target / name).resolve()
            if not destination.is_relative_to(target.resolve()):
                raise GramrailError(f"the entry {name!r} lies outside the archive", str(archive))
            destination.parent.mkdir(parents=True, exist_ok=True)
            with destination.open("wb") as file:
                shutil.copyfileobj(content, file)
    except (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        raise GramrailError("is not a readable tar or zip archive", str(archive)) from error
    except (OSError, RuntimeError) as error:  # zipfile reports encryption as a RuntimeError.
        raise GramrailError(f"cannot be unpacked: {error}", str(archive)) from error


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir() and _is_schema_file(entry.filename):
                    with zipped.open(entry) as content:
                        yield entry.filename, entry.file_size, content
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            wanted = member.isfile() and _is_schema_file(member.name)
            if wanted and (extracted := tar.extractfile(member)):
                yield member.name, member.size, extracted


def _is_schema_file(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in SCHEMA_SUFFIXES
