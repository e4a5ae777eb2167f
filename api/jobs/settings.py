"""The side file that says which options and files an output's rows were answered under."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .rows import JobError

VERSION = 3

Settings = Mapping[str, Any]
"""The options that differ from their defaults, by their flags. The values are plain JSON."""


@dataclass(frozen=True)
class Digests:
    """Of what can change while the options stay the same."""

    sources: Mapping[str, str] = field(default_factory=dict)
    """What all rows depend on, by the words that a message has for it."""
    row_schemas: Mapping[str, str] = field(default_factory=dict)
    """By the cell that names the file."""


def digest(content: Any) -> str:
    """Of bytes, or of plain data in any layout."""
    data = content if isinstance(content, bytes) else json.dumps(content, default=str).encode()
    return f"sha256:{hashlib.sha256(data).hexdigest()[:16]}"


class SettingsFile:
    def __init__(self, output: Path, settings: Settings, digests: Digests) -> None:
        self._output, self._settings, self._digests = output, settings, digests
        self._path = output.with_name(f"{output.name}.gramrail")
        self._stored = Digests()

    def write(self) -> None:
        """A kill leaves the old record or the new one."""
        record = {"version": VERSION, "settings": self._settings, "digests": asdict(self._digests)}
        draft = self._path.with_suffix(".gramrail-new")
        try:
            draft.write_text(f"{json.dumps(record, indent=2)}\n", encoding="ascii")
            draft.replace(self._path)
        except OSError as error:
            raise JobError(f"cannot write the file ({error.strerror})", str(self._path)) from None

    def confirm(self) -> bool:
        """False if there is no side file, and an error if it holds other settings."""
        if (stored := self._read()) is None:
            return False
        settings, self._stored = stored
        for flag in {**settings, **self._settings}:
            then, now = settings.get(flag), self._settings.get(flag)
            if then != now:
                raise JobError(
                    f"was begun with {_spelt(flag, then)}, and this run has {_spelt(flag, now)};"
                    " use the same options, or choose another output, or delete this one",
                    str(self._output),
                )
        for name, then in self._stored.sources.items():
            if self._digests.sources.get(name) != then:
                raise self._changed(name)
        return True

    def confirm_row_schema(self, cell: str) -> None:
        """For a row that has its answer. Files that only the other rows name are free to change."""
        if self._stored.row_schemas.get(cell) not in (None, self._digests.row_schemas.get(cell)):
            raise self._changed(f"{cell} or a file that it refers to")

    def _changed(self, name: str) -> JobError:
        return JobError(
            f"was begun before {name} changed; undo that, or choose another output, or delete this"
            f" one. To go on with old and new answers mixed, delete {self._path.name}",
            str(self._output),
        )

    def _read(self) -> tuple[Settings, Digests] | None:
        try:
            if not self._path.exists() or not self._path.stat().st_size:
                return None
            stored = json.loads(self._path.read_bytes())
            if stored["version"] == 1:  # It has no digests, so the next row's are the first.
                stored |= {"version": 2, "digests": {}}
            if stored["version"] == 2:  # Its default sampler was "mask", named or not.
                named = {"--sampler": "mask"} if self._settings.get("--sampler") == "mask" else {}
                stored |= {"version": 3, "settings": named | stored["settings"]}
            if stored["version"] == VERSION:
                digests = {kind: dict(each) for kind, each in dict(stored["digests"]).items()}
                return dict(stored["settings"]), Digests(**digests)
            cause = f"has version {stored['version']}, and this gramrail reads up to {VERSION}"
        except OSError as error:
            cause = f"cannot read the file ({error.strerror})"
        except (ValueError, KeyError, TypeError):
            cause = "is damaged"
        raise JobError(f"{cause}; delete it to resume with the options unchecked", str(self._path))


def _spelt(flag: str, value: Any) -> str:
    return f"the default {flag}" if value is None else f"{flag} {value!r:.200}"
