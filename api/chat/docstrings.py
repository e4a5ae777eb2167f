"""Splits a docstring in the Google, NumPy or Sphinx style into a summary and parameter notes."""

from __future__ import annotations

from contextlib import suppress

from docstring_parser import ParseError, google, numpydoc, rest

_MORE_PARAMETERS = ("Keyword Args", "Keyword Arguments", "Other Parameters")
_GOOGLE = google.GoogleParser(
    google.DEFAULT_SECTIONS
    + [google.Section(title, "param", google.SectionType.MULTIPLE) for title in _MORE_PARAMETERS]
)


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The style that finds the most counts. A text that none can read is all summary."""
    readings = []
    for parse in (numpydoc.parse, _GOOGLE.parse, rest.parse):
        with suppress(ParseError, IndexError):  # `rest` indexes into a field without a name.
            readings.append(parse(f"\n{text}"))  # or a title on the first line loses its margin
    found = max(readings, key=lambda each: (len(each.params), len(each.meta)))
    notes = {each.arg_name.strip("- "): each.description for each in found.params}
    joined = {name: " ".join(note.split()) for name, note in notes.items() if note}
    return (found.description or "").strip(), joined
