"""A job's output, which is also the only account of its progress.

Records are only appended, in the input's order, so a kill leaves whole records and at most the
start of one more. To resume, each is checked against its input row, and that start is dropped,
unless it lacks only its line end. A file that fails the check is left as it is.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import lock_descriptor

from .layouts import Layout
from .rows import Answered, JobError
from .settings import Digests, Settings, SettingsFile
from .source import InputFile


class Output:
    def __init__(
        self, file: BinaryIO, path: Path, source: InputFile, layout: Layout, settings: SettingsFile
    ) -> None:
        self._file, self.name, self._source, self._layout = file, str(path), source, layout
        self._settings = settings
        self._is_on_record = False
        self.done = self.failed = 0
        self.first_failed_line: int | None = None
        size = os.fstat(file.fileno()).st_size
        self.is_vouched_for = bool(size) and self._settings.confirm()
        """Whether the rows that were here are known to have had the same settings."""
        whole = self._count_records()
        if (kept := whole if self.done else 0) < size:  # The header comes with the first rows.
            file.truncate(kept)
        elif kept > size:
            file.write(layout.line_end[size - kept :])
            file.flush()

    def append(self, answered: Answered) -> None:
        """Rows that are here already are passed over."""
        if not self._is_on_record:
            self._settings.write()
            self._is_on_record = True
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

    def require_an_answer(self) -> None:
        if self.failed == self.done:
            cause = "every row failed; its `error` fields say why. Delete it to try them again"
            raise JobError(cause, self.name)

    def _count(self, line: int, has_failed: bool) -> None:
        self.done += 1
        self.failed += has_failed
        if has_failed and self.first_failed_line is None:
            self.first_failed_line = line

    def _count_records(self) -> int:
        """Returns the size of the whole ones, with any line end that the last one lacks."""
        file, layout, source = self._file, self._layout, self._source
        file.seek(0)
        if (found := file.read(len(layout.header))) != layout.header:
            if layout.header.startswith(found):
                return 0
            raise self._foreign(f"its columns are not those of {source.name}")
        end = file.tell()
        for row in source.rows():
            opening = layout.opening(row)
            if (found := file.read(len(opening))) == opening:
                if layout.is_torn(ending := layout.read_ending(file)):
                    return end
                if not ending.endswith(b"\n"):
                    ending = ending.removesuffix(b"\r") + layout.line_end
                if (has_failed := layout.has_failed(ending)) is not None:
                    if row.schema is not None and not has_failed:
                        self._settings.confirm_row_schema(row.schema)
                    self._count(row.line, has_failed)
                    end += len(opening) + len(ending)
                    continue
            elif opening.startswith(found):
                return end
            if self._is_debris(end):
                return end
            raise self._foreign(f"its row {row.index + 1:,} is not {source.name}:{row.line}")
        if file.read(1) and not self._is_debris(end):
            raise self._foreign(f"it has more rows than the {source.count:,} of {source.name}")
        return end

    def _is_debris(self, start: int) -> bool:
        """Whether the zeros that a power cut leaves end the file, after the last good record."""
        self._file.seek(start)
        return self.done > 0 and self._file.readline().endswith(b"\0")

    def _foreign(self, sign: str) -> JobError:
        cause = f"is not the output of this job: {sign}; choose another output, or delete this one"
        return JobError(cause, self.name)


@contextmanager
def open_output(
    path: Path, source: InputFile, layout: Layout, settings: Settings, digests: Digests
) -> Iterator[Output]:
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
                output = Output(file, path, source, layout, SettingsFile(path, settings, digests))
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
        is_locked = lock_descriptor(file.fileno(), blocking=False)
        is_ours = is_locked and os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:  # The run that held it has removed it.
        is_ours = False
    if not is_ours:
        raise JobError("another run is writing to it; wait for that one, or stop it", str(path))


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobError(f"cannot write the file ({error.strerror})", name) from None
