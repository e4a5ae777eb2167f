"""Builds the languages of GBNF text and of the bundled grammars."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from .automata.earley import cfg_language
from .automata.jit import BUILD_LOCK
from .automata.matcher import Language
from .automata.regular import terms, translate
from .automata.text import TextLanguage
from .grammar import GrammarError, LimitError, Limits, bundled
from .grammar.gbnf import Gbnf, read_gbnf, to_cfg, whole_tree
from .schemas.loading import decode_text, read_file

if TYPE_CHECKING:
    from .grammar.bundled.database import Database, Table
    from .grammar_object import Recipe

_SMALLER_TERMINAL_SIZES = (200, 12)


def gbnf_source(source: object, limits: Limits) -> tuple[str, str | None]:
    """The text of a GBNF grammar, and the name of its file if it has one."""
    if isinstance(source, str) and ("::=" in source or not source.lower().endswith(".gbnf")):
        return source, None
    if not isinstance(source, str | os.PathLike):
        raise GrammarError(f"must be GBNF text or a path, not {type(source).__name__}", "grammar")
    name = os.fsdecode(source)
    return decode_text(read_file(Path(os.path.expanduser(name)), limits), name), name


def gbnf_recipe(source: object, start: str, limits: Limits) -> Recipe:
    if not isinstance(start, str):
        raise GrammarError(f"must be the name of a rule, not {start!r:.60}", "start")
    return gbnf_language, (*gbnf_source(source, limits), start, limits)


def gbnf_language(text: str, file: str | None, start: str, limits: Limits) -> Language:
    try:
        return _compiled(read_gbnf(text, start, file, limits), limits)
    except RecursionError:
        raise LimitError("the grammar nests too deeply", file) from None


def _compiled(gbnf: Gbnf, limits: Limits) -> Language:
    if (tree := whole_tree(gbnf)) is not None:
        with BUILD_LOCK:
            term = translate.full_match(tree)
        if term is terms.NO_TEXT:
            place = gbnf.place(gbnf.rules[gbnf.start])
            raise GrammarError(f"the rule `{gbnf.start}` matches no text", place)
        return TextLanguage(term, limits)
    # Folding is only for speed, so a terminal whose automaton explodes is broken up again.
    cfg = to_cfg(gbnf)
    for size in _SMALLER_TERMINAL_SIZES:
        with suppress(LimitError):
            return cfg_language(cfg, limits)
        cfg = to_cfg(gbnf, size)
    return cfg_language(cfg, limits)


def builtin_recipe(name: str, database: Database | None, limits: Limits) -> Recipe:
    if not isinstance(name, str) or name not in bundled.NAMES:
        raise GrammarError(f"must be one of {', '.join(bundled.NAMES)}, not {name!r:.60}", "name")
    if database is None:
        return builtin_language, (name, limits)
    if name != "sql":
        raise GrammarError(f"applies only to the sql grammar, not to {name}", "database")
    from .grammar.bundled.database import read_tables  # Some builds of Python lack sqlite3.

    return held_sql_language, (read_tables(database), limits)


@lru_cache(maxsize=len(bundled.NAMES))
def builtin_language(name: str, limits: Limits) -> Language:
    return cfg_language(bundled.bundled_cfg(name, limits), limits)


def held_sql_language(tables: tuple[Table, ...], limits: Limits) -> Language:
    from .grammar.bundled.held_sql import held_cfg

    return cfg_language(held_cfg(tables, bundled.lark_text("sql"), limits), limits)
