"""Unpacks the schema files of a tar or zip archive: plain files only, inside the target only."""

from __future__ import annotations

import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from ..grammar import GramrailError

SCHEMA_SUFFIXES = (".json", ".yaml", ".yml")
MAX_UNPACKED_BYTES = 4 * 2**30


@contextmanager
def as_folder(path: Path) -> Iterator[Path]:
    """A folder as it is, or an archive unpacked until the block ends."""
    if not path.exists():
        raise GramrailError("no such file or folder", str(path))
    if path.is_dir():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="gramrail-") as scratch:
        unpack(path, Path(scratch))
        yield Path(scratch)


def unpack(archive: Path, target: Path) -> None:
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                entries = [e for e in zipped.infolist() if _is_schema_file(e.filename)]
                _check_size(archive, sum(entry.file_size for entry in entries))
                zipped.extractall(target, entries)  # It drops `..` from names, and makes no links.
        else:
            _untar(archive, target)
    except (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        raise GramrailError("is not a readable tar or zip archive", str(archive)) from error
    except (OSError, RuntimeError) as error:  # zipfile reports encryption as a RuntimeError.
        raise GramrailError(f"cannot be unpacked: {error}", str(archive)) from error


def _untar(archive: Path, target: Path) -> None:
    if not hasattr(tarfile, "data_filter"):
        raise GramrailError("needs Python 3.11.4; or unpack it and pass the folder", str(archive))
    with tarfile.open(archive) as tar:
        members = [each for each in tar if each.isfile() and _is_schema_file(each.name)]
        _check_size(archive, sum(member.size for member in members))
        try:
            tar.extractall(target, members, filter="data")
        except tarfile.FilterError as error:
            cause = f"the entry {error.tarinfo.name!r} lies outside the archive"
            raise GramrailError(cause, str(archive)) from error


def _check_size(archive: Path, total: int) -> None:
    if total > MAX_UNPACKED_BYTES:
        cause = f"holds over {MAX_UNPACKED_BYTES:,} bytes; unpack it and pass the folder"
        raise GramrailError(cause, str(archive))


def _is_schema_file(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in SCHEMA_SUFFIXES
