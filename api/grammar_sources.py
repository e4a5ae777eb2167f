"""Resolves what `grammar=` and `--grammar` take: a Grammar, a path, text or a bundled name."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Literal

from .grammar import DEFAULT_LIMITS, GrammarError, Limits, bundled
from .grammar_object import Grammar
from .schemas.loading import decode_text, read_file

GrammarSource = Grammar | str | os.PathLike[str]
Notation = Literal["lark", "gbnf", "bundled"]

_SUFFIXES: dict[str, Notation] = {".lark": "lark", ".gbnf": "gbnf"}
_SCHEMA_SUFFIXES = (".json", ".yaml", ".yml")
_LARK_LINE = re.compile(r"^(?:[?!]?start[ \t]*:|%import |%ignore )", re.MULTILINE)
_GBNF_OPENING = re.compile(r"(?:[\s\ufeff]+|#[^\r\n]*)*+[\w-]+\s*::=")
_TEXT_SIGN = re.compile(r"[\r\n]|::=|:\s|:.*[\"']|^\s*$")


def resolve_grammar(
    source: GrammarSource,
    start: str | None = None,
    lexer: str | None = None,
    database: Any = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Grammar:
    """An option that does not apply to this kind of source is an error."""
    given = {"start": start, "lexer": lexer, "database": database}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if isinstance(source, Grammar):
        _refuse_others(options, (), "a compiled Grammar")
        return source
    notation, text_or_path = identify(source, limits)
    if notation == "bundled":
        _refuse_others(options, ("database",), "a bundled grammar")
        return Grammar.builtin(str(source), **options, limits=limits)
    if notation == "gbnf":
        _refuse_others(options, ("start",), "a GBNF grammar")
        return Grammar.from_gbnf(text_or_path, **options, limits=limits)
    _refuse_others(options, ("start", "lexer"), "a Lark grammar")
    return Grammar.from_lark(text_or_path, **options, limits=limits)


def identify(source: object, limits: Limits) -> tuple[Notation, str | Path]:
    """The notation of a source, and the source as a text or name, or as a `Path`."""
    if not isinstance(source, str | os.PathLike):
        hint = "; a JSON Schema goes in schema=" if isinstance(source, dict | type) else ""
        raise GrammarError(
            "must be a Grammar, a path, Lark or GBNF text, or a bundled name,"
            f" not {type(source).__name__}{hint}",
            "grammar",
        )
    if isinstance(source, str) and source in bundled.NAMES:
        return "bundled", source
    if isinstance(source, str) and _TEXT_SIGN.search(source):
        return _notation_of(source), source
    path = Path(os.path.expanduser(source))
    if notation := _SUFFIXES.get(path.suffix.lower()):
        return notation, path
    if path.suffix.lower() in _SCHEMA_SUFFIXES:
        raise GrammarError("this looks like a JSON Schema; pass it as the schema", str(path))
    if isinstance(source, str) and not os.path.exists(path):
        if re.match(r"[?!]?\w\w+(?:\.\d+)?:", source):
            return "lark", source
        raise GrammarError(
            f"{source!r:.80} is neither a file nor a bundled grammar ({', '.join(bundled.NAMES)})",
            "grammar",
        )
    text = decode_text(read_file(path, limits), str(path))
    # A pipe can be read only once.
    return _notation_of(text), path if path.is_file() else text


def holds_grammar(path: Path, presumed: bool = False) -> bool:
    """Whether a file that may also be a schema holds a grammar. Its name decides where it can."""
    suffix = path.suffix.lower()
    if suffix in _SUFFIXES or suffix in _SCHEMA_SUFFIXES:
        return suffix in _SUFFIXES
    if presumed or not os.path.isfile(path):  # a pipe can be read only once
        return presumed
    text = decode_text(read_file(path, DEFAULT_LIMITS), str(path))
    return bool(_GBNF_OPENING.match(text) or _LARK_LINE.search(text))


def _notation_of(text: str) -> Notation:
    return "gbnf" if _GBNF_OPENING.match(text) else "lark"


def _refuse_others(options: dict[str, Any], known: tuple[str, ...], kind: str) -> None:
    for name in options:
        if name not in known:
            raise GrammarError(f"does not apply to {kind}", name)
