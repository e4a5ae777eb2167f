"""Splits a docstring in the Google, NumPy or Sphinx style into a summary and parameter notes."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

_PARAMETER_TITLES = "args|arguments|parameters|params|keyword arg(?:ument)?s|other parameters"
_OTHER_TITLES = "returns?|yields?|raises|examples?|notes?|see also|warnings?|attributes"
_TITLE = re.compile(
    rf"^ *(?:({_PARAMETER_TITLES})|{_OTHER_TITLES})(?::[ \t]*$|[ \t]*\n *---+[ \t]*$)", re.I | re.M
)
_SPHINX_FIELD = re.compile(r"^ *:(\w+)(?:[^:\n]* (\w+))?:", re.M)
_GOOGLE_ENTRY = re.compile(r"(?:- +)?(\w+) *(?:\(.*?\))? *:(.*)")
_NUMPY_ENTRY = re.compile(r"(\w+)(?: *:.*)?()")


class Docstring(NamedTuple):
    summary: str
    parameters: dict[str, str]


def read_docstring(text: str, names: Collection[str]) -> Docstring:
    """`text` is as `inspect.getdoc` gives it, and `names` are the parameters to look for."""
    prose, *fields = _SPHINX_FIELD.split(text)
    notes = {
        name: note
        for kind, name, note in zip(fields[::3], fields[1::3], fields[2::3], strict=True)
        if kind in ("param", "parameter", "arg", "argument", "keyword") and name in names
    }
    titles = list(_TITLE.finditer(prose))
    starts = [*(title.start() for title in titles), len(prose)]
    for title, end in zip(titles, starts[1:], strict=True):
        if title[1]:
            entry = _NUMPY_ENTRY if "---" in title[0] else _GOOGLE_ENTRY
            notes |= _entries(prose[title.end() : end], entry, names)
    joined = {name: " ".join(note.split()) for name, note in notes.items() if note.strip()}
    return Docstring(prose[: starts[0]].strip(), joined)


def _entries(section: str, entry: re.Pattern[str], names: Collection[str]) -> dict[str, str]:
    """An entry starts at the section's margin, and goes on in the lines that are set deeper."""
    notes: dict[str, str] = {}
    name, margin = None, None
    for line in filter(str.strip, section.splitlines()):
        indent = len(line) - len(line.lstrip())
        margin = indent if margin is None else margin
        if indent <= margin:
            found = entry.fullmatch(line.strip())
            name = found[1] if found and found[1] in names else None
            line = found[2] if found else ""
        if name is not None:
            notes[name] = f"{notes.get(name, '')} {line}"
    return notes
