"""Where a row's prompt comes from: one column, or a template that names several."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ..sampler.errors import UsageError
from ..sampler.prompts import checked_text
from .rows import spellings

_BRACES = re.compile(r"(\{\{|\}\}|\{[^{}]*\}|[{}])")


@dataclass(frozen=True)
class Prompting:
    columns: tuple[str, ...] = ("prompt",)
    texts: tuple[str, ...] | None = None
    """A template's own text, around each column. Without one, a cell may also hold messages."""

    @classmethod
    def read(cls, column: str | None, template: str | None) -> Prompting:
        if template is not None and column is not None:
            raise UsageError("give this or --column, not both", "--template")
        if template is not None:
            return cls._from_template(checked_text(template, "--template"))
        if column is not None and not column.strip():
            raise UsageError("must not be empty", "--column")
        return cls() if column is None else cls((column,))

    @classmethod
    def _from_template(cls, template: str) -> Prompting:
        """Unlike in `str.format`, all that stands between braces is a name."""
        columns, texts = [], [""]
        for place, piece in enumerate(_BRACES.split(template)):
            if place % 2 == 0 or piece in ("{{", "}}"):
                texts[-1] += piece[0] if place % 2 else piece
            elif piece[1:-1].strip():
                columns.append(piece[1:-1])
                texts.append("")
            else:
                cause = f"{piece!r} names no column; write {{{{ and }}}} for braces that are text"
                raise UsageError(cause, "--template")
        if not columns:
            raise UsageError("names no column, as 'Classify: {subject}' does", "--template")
        return cls(tuple(columns), tuple(texts))

    def uses(self, name: str) -> bool:
        return bool(spellings(name, self.columns))

    def filled(self, cells: Mapping[str, str]) -> str:
        """Empty if every cell is, since the template's own text asks about nothing."""
        assert self.texts is not None
        if not any(map(str.strip, cells.values())):
            return ""
        pairs = zip(self.columns, self.texts[1:], strict=True)
        return self.texts[0] + "".join(cells[column] + text for column, text in pairs)

    def advice(self, missing: str) -> str:
        """To end an error about a column that is not there."""
        if self.texts is None:
            return "; name another with --column or --template" * (self == Prompting())
        return "; write {{ and }} for braces that are text" * any(c in missing for c in "\"':")
