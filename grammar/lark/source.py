"""The text of a Lark grammar, and where its names and literals stand. Lark keeps no places."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from os import PathLike, fspath

from ..errors import GrammarError
from ..limits import Limits

_PATH = re.compile(r'[^\n"]*\.lark')
_TOKEN = re.compile(
    r"""
      (?: // | \# ) [^\n]*
    | (?P<literal> "(?:\\.|[^"\\\n])*+"i? | /(?:\\.|[^/\\])++/[imslux]* )
    | (?P<name> %?\w+ ) (?P<defined> (?= [ \t]* (?:\{[\w, \t]*\})? (?:\.[-+]?\d+)? [ \t]* : ) )?
    """,
    re.VERBOSE,
)


class Source:
    def __init__(self, text: str, path: str | None = None) -> None:
        self.text = text
        self.path = path
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._mentions: dict[str, int] = {}
        self._definitions: dict[str, int] = {}
        self.counts: Counter[str] = Counter()
        for found in _TOKEN.finditer(text):
            if word := found["literal"] or found["name"]:
                self._mentions.setdefault(word, found.start())
                self.counts[word] += 1
                if found["defined"] is not None:
                    self._definitions[word] = found.start()

    def at(self, line: int, column: int) -> str:
        place = f"line {line}, column {column}"
        return f"{self.path}, {place}" if self.path else place

    def place(self, word: str | None) -> str | None:
        """Where a name is last defined, or else where it or a literal first stands."""
        offset = self._definitions.get(word or "", self._mentions.get(word or ""))
        if offset is None:
            return None
        line = bisect_right(self._line_starts, offset)
        return self.at(line, offset - self._line_starts[line - 1] + 1)

    def place_of_rule(self, name: str) -> str | None:
        """The same, also for the rules that Lark makes for repeats, templates and imports."""
        name = name.partition("{")[0]
        helper = re.fullmatch(r"__(\w+?)(?:_(?:plus|star|repeat|group)_.*)?", name)
        name = helper[1] if helper else name
        return self.place(name) or self.place(name.lstrip("_").partition("__")[0])


def load(source: object, limits: Limits) -> Source:
    if isinstance(source, str) and not _PATH.fullmatch(source):
        if len(source) > limits.source_bytes:
            raise limits.exceeded("source_bytes", "the size of the grammar")
        return Source(source.removeprefix("\ufeff"))
    if not isinstance(source, str | PathLike):
        raise GrammarError(f"must be Lark text or a path, not {type(source).__name__}", "grammar")
    path = fspath(source)
    try:
        with open(path, "rb") as file:
            data = file.read(limits.source_bytes + 1)
    except (OSError, ValueError) as error:
        raise GrammarError(f"cannot be read: {getattr(error, 'strerror', error)}", path) from None
    if len(data) > limits.source_bytes:
        raise limits.exceeded("source_bytes", "the size of the grammar", path)
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise GrammarError("is not UTF-8", f"{path}, line {line}") from None
    return Source(re.sub("\r\n?", "\n", text), path)
