"""The schemas that rows bring. Rows may be a stranger's, and so may the reader of their errors.

So a row reaches no file outside the input's folder, and no error tells what a file holds.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..constraints.text_or_path import SCHEMA_SUFFIXES, names_file
from ..grammar import GrammarError, GramrailError
from ..grammar_object import Grammar, writing_grammar
from ..schemas.loading import lies_within, load_schema
from ..schemas.reading.drafts import KEYWORD_GROUPS, SCOPE
from .rows import InputRow
from .settings import digest

_KEYWORDS = frozenset(name for name, group in KEYWORD_GROUPS.items() if group != SCOPE)
_BLANKS = ("null", "false", "0", '""', "[]", "{}")
_KEY = re.compile(r"""(?<![$\w])([$\w]++)["']?\s*+:""")


@dataclass(frozen=True)
class RowSchemas:
    folder: Path
    refs: Mapping[str, Any]
    has_default: bool
    """Whether the command has a schema, which then serves the rows whose cell holds other data."""

    def file_of(self, cell: str) -> Path | None:
        return self.folder / cell if names_file(cell, SCHEMA_SUFFIXES) else None

    def compile(self, cell: str) -> Grammar | None:
        if (file := self.file_of(cell)) is not None:
            grammar = self._compile_file(file)
        else:
            text = cell.encode(errors="backslashreplace")
            if self.has_default and not _is_meant_as_schema(text):
                return None
            grammar = writing_grammar(text, refs=self.refs)
        return None if self.has_default and _is_data(grammar) else grammar

    def digests(self, rows: Iterable[InputRow]) -> dict[str, str]:
        """Of each usable file that the rows name, together with those that it refers to."""
        found = {}
        for cell in dict.fromkeys(r.schema for r in rows if r.schema and self.file_of(r.schema)):
            with suppress(GramrailError):
                schema, _, _, files = self._compile_file(self.folder / cell)._snapshot
                found[cell] = digest([schema, *files.values()])
        return found

    def _compile_file(self, file: Path) -> Grammar:
        if not lies_within(file, [self.folder]):
            raise GrammarError("names a file outside the input's folder")
        if not os.path.isfile(file):
            raise GrammarError("there is no such file in the input's folder")
        try:
            return writing_grammar(file, refs=self.refs, folders=[self.folder])
        except GramrailError:
            raise GrammarError(
                "the file holds no usable schema, or refers to a file outside the input's folder;"
                " `gramrail check` on it, run in that folder, gives the cause"
            ) from None


def _is_meant_as_schema(text: bytes) -> bool:
    """A broken one counts if a keyword stands in it as a key, so that it is reported."""
    try:
        return _has_keyword(load_schema(text).schema)
    except GramrailError:
        return not _KEYWORDS.isdisjoint(_KEY.findall(text.decode()))


def _is_data(grammar: Grammar) -> bool:
    """Data can have a keyword as a key, as {"format": "csv"} does, but then rules out little."""
    schema = grammar.json_schema
    return not _has_keyword(schema) or (
        "type" not in schema and "enum" not in schema and sum(map(grammar.accepts, _BLANKS)) > 3
    )


def _has_keyword(schema: Any) -> bool:
    return isinstance(schema, dict) and not _KEYWORDS.isdisjoint(schema)
