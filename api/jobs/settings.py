"""The side file that says which options an output's rows were answered under."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .rows import JobError

VERSION = 1

Settings = Mapping[str, Any]
"""The options that differ from their defaults, by their flags. The values are plain JSON."""


class SettingsFile:
    def __init__(self, output: Path, settings: Settings) -> None:
        self._output, self._settings = output, settings
        self._path = output.with_name(f"{output.name}.gramrail")

    def write(self) -> None:
        text = json.dumps({"version": VERSION, "settings": self._settings}, indent=2)
        try:
            self._path.write_text(f"{text}\n", encoding="ascii")
        except OSError as error:
            raise JobError(f"cannot write the file ({error.strerror})", str(self._path)) from None

    def confirm(self) -> bool:
        """False if there is no side file, and an error if it holds other settings."""
        if (stored := self._read()) is None:
            return False
        for flag in {**stored, **self._settings}:
            then, now = stored.get(flag), self._settings.get(flag)
            if then != now:
                raise JobError(
                    f"was begun with {_spelt(flag, then)}, and this run has {_spelt(flag, now)};"
                    " use the same options, or choose another output, or delete this one",
                    str(self._output),
                )
        return True

    def _read(self) -> Settings | None:
        try:
            if not self._path.exists() or not self._path.stat().st_size:
                return None
            stored = json.loads(self._path.read_bytes())
            if stored["version"] == VERSION:
                return dict(stored["settings"])
            cause = f"has version {stored['version']}, and this gramrail reads version {VERSION}"
        except OSError as error:
            cause = f"cannot read the file ({error.strerror})"
        except (ValueError, KeyError, TypeError):
            cause = "is damaged"
        raise JobError(f"{cause}; delete it to resume with the options unchecked", str(self._path))


def _spelt(flag: str, value: Any) -> str:
    return f"the default {flag}" if value is None else f"{flag} {value!r:.200}"
