"""Reads the tables, columns and foreign keys of a SQLite database. It never writes to one."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any, NamedTuple

from ..errors import GrammarError

Database = sqlite3.Connection | str | os.PathLike[str] | Mapping[str, Iterable[str]]

_TABLES = r"""
    SELECT name FROM (SELECT * FROM sqlite_temp_master UNION ALL SELECT * FROM sqlite_master)
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
"""
_COLUMNS = "SELECT name FROM pragma_table_xinfo(?) WHERE hidden != 1"
_PARENTS = 'SELECT "table" FROM pragma_foreign_key_list(?)'


class Table(NamedTuple):
    name: str
    columns: tuple[str, ...]
    parents: tuple[str, ...] = ()
    """The tables that its foreign keys refer to."""


def folded(name: str) -> str:
    """SQLite compares names without case, but only in ASCII."""
    return name.encode().lower().decode()


def quoted(name: str, quote: str = '"') -> str:
    return quote + name.replace(quote, 2 * quote) + quote


def read_tables(database: object, place: str = "database") -> tuple[Table, ...]:
    """From a connection, or from a dict of each table's columns."""
    try:
        if isinstance(database, Mapping):
            tables = [_given_table(name, columns) for name, columns in database.items()]
        elif isinstance(database, sqlite3.Connection):
            tables = _stored_tables(database)
        else:
            raise GrammarError(
                "must be a sqlite3 connection, a path, or a dict of each table's columns,"
                f" not {type(database).__name__}",
                place,
            )
    except (sqlite3.Error, UnicodeError) as error:
        raise GrammarError(f"cannot read the database ({error})", place) from None
    if not tables:
        raise GrammarError("the database has no tables", place)
    # A temporary table comes first, and hides a stored one of the same name.
    unique: dict[str, Table] = {}
    for table in tables:
        unique.setdefault(folded(table.name), table)
    return tuple(unique.values())


def may_go_unquoted(name: str) -> bool:
    """SQLite itself is asked, since some of its keywords may still serve as names."""
    if not name.replace("$", "_").isidentifier() or name.startswith("$"):
        return False
    source = f"(SELECT 'found' AS {quoted(name)})"
    query = f"SELECT ({name}), {name}.{name} FROM {source} {name} JOIN (SELECT 1)"
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            return bool(connection.execute(query).fetchone() == ("found", "found"))
        except sqlite3.Error:
            return False


def _stored_tables(connection: sqlite3.Connection) -> list[Table]:
    def names(query: str, *parameters: str) -> tuple[str, ...]:
        with closing(connection.cursor()) as cursor:
            cursor.row_factory = None
            found = [name for (name,) in cursor.execute(query, parameters)]
        return tuple(name if isinstance(name, str) else bytes(name).decode() for name in found)

    tables = []
    for name in names(_TABLES):
        try:
            tables.append(Table(name, names(_COLUMNS, name), names(_PARENTS, name)))
        except sqlite3.OperationalError as error:
            # A broken view, or a virtual table without its module: no query could use it.
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
    return tables


def _given_table(name: Any, columns: Any) -> Table:
    place = f"database[{name!r:.60}]"
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        raise GrammarError(f"must be a list of column names, not {columns!r:.60}", place)
    columns = tuple(columns)
    if not columns:
        raise GrammarError("must list at least one column", place)
    for each in (name, *columns):
        if not isinstance(each, str) or "\0" in each:
            raise GrammarError(f"{each!r:.60} cannot be a name", place)
    return Table(name, columns)
