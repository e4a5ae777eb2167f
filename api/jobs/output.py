"""A job's output, which is also the only account of its progress.

Records are only appended, in the input's order, so a kill leaves whole records and at most the
start of one more. To resume, each is checked against its input row, and that start is dropped.
A file that fails the check is left as it is.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .layouts import Layout
from .rows import Answered, JobError
from .settings import Settings, SettingsFile
from .source import Source


class Output:
    def __init__(
        self, file: BinaryIO, path: Path, source: Source, layout: Layout, settings: Settings
    ) -> None:
        self._file, self.name, self._source, self._layout = file, str(path), source, layout
        self._settings = SettingsFile(path, settings)
        self.done = self.failed = 0
        self.first_failed_line: int | None = None
        size = os.fstat(file.fileno()).st_size
        self.is_vouched_for = bool(size) and self._settings.confirm()
        """Whether the rows that were here are known to have had the same settings."""
        whole = self._count_records()
        if (kept := whole if self.done else 0) < size:  # The header comes with the first rows.
            file.truncate(kept)

    def append(self, answered: Answered) -> None:
        """Rows that are here already are passed over."""
        if not self.is_vouched_for:
            self._settings.write()
            self.is_vouched_for = True
        records = [] if self.done else [self._layout.header]
        for row, answer in answered:
            if row.index > self.done:
                raise JobError(f"row {self.done + 1:,} never came back; run the job again")
            if row.index == self.done:
                records.append(self._layout.opening(row) + self._layout.ending(answer))
                self._count(row.line, "error" in answer)
        with _writing(self.name):
            self._file.write(b"".join(records))
            self._file.flush()

    def require_all(self) -> None:
        if self.done < self._source.count:
            raise JobError("has lost rows since the job began", self._source.name)

    def _count(self, line: int, has_failed: bool) -> None:
        self.done += 1
        self.failed += has_failed
        if has_failed and self.first_failed_line is None:
            self.first_failed_line = line

    def _count_records(self) -> int:
        """Returns the size of the whole ones."""
        file, layout, source = self._file, self._layout, self._source
        file.seek(0)
        if (found := file.read(len(layout.header))) != layout.header:
            if layout.header.startswith(found):
                return 0
            raise self._foreign(f"its columns are not those of {source.name}")
        for row in source.rows():
            start, opening = file.tell(), layout.opening(row)
            if (found := file.read(len(opening))) == opening:
                ending = layout.read_ending(file)
                if (has_failed := layout.has_failed(ending)) is not None:
                    self._count(row.line, has_failed)
                    continue
                if layout.is_torn(ending):
                    return start
            elif opening.startswith(found) or self._is_debris(start):
                return start
            raise self._foreign(f"its row {row.index + 1:,} is not {source.name}:{row.line}")
        if not self._is_debris(end := file.tell()):
            raise self._foreign(f"it has more rows than the {source.count:,} of {source.name}")
        return end

    def _is_debris(self, start: int) -> bool:
        """Whether no line ends after the last good record. A power cut leaves any bytes there."""
        self._file.seek(start)
        return self.done > 0 and not self._file.readline().endswith(b"\n")

    def _foreign(self, sign: str) -> JobError:
        cause = f"is not the output of this job: {sign}; choose another output, or delete this one"
        return JobError(cause, self.name)


@contextmanager
def open_output(path: Path, source: Source, layout: Layout, settings: Settings) -> Iterator[Output]:
    """Holds the file against other runs. If it is new and gets no row, it is removed again."""
    name = str(path)
    with _writing(name):
        existed = path.exists()
        if name == "-" or (existed and not path.is_file()):
            raise JobError("must be a regular file, so that the job can be resumed", name)
        if existed and path.samefile(source.path):
            raise JobError("is the input itself; choose another output", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b")
    try:
        with _writing(name):
            _lock(file, path)
        try:
            with _writing(name):
                output = Output(file, path, source, layout, settings)
            yield output
        finally:
            with suppress(OSError):
                if not existed and not os.fstat(file.fileno()).st_size:
                    path.unlink()
    finally:
        with suppress(OSError):  # Closing repeats a write that has failed, and was reported.
            file.close()


def _lock(file: BinaryIO, path: Path) -> None:
    """The system drops the lock when the process ends, however it ends."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(2**31 - 2)  # Nobody else can read a locked byte.
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        is_ours = os.path.samestat(os.fstat(file.fileno()), path.stat())
    except (BlockingIOError, PermissionError, FileNotFoundError):
        is_ours = False
    if not is_ours:
        raise JobError("another run is writing to it; wait for that one, or stop it", str(path))


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobError(f"cannot write the file ({error.strerror})", name) from None
