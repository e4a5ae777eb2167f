"""Chooses the sets of tables that one SELECT may read from, and the names that they go by.

A column comes before the FROM clause that gives it meaning. A context-free grammar can tie the
two together only by having rules for each such scope, so their number is capped.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, combinations, islice, permutations
from typing import NamedTuple

from .database import Table, folded, may_go_unquoted

MOST_EXTRA_SCOPES = 240
"""Beside one scope for each table under its own name."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


class FromItem(NamedTuple):
    table: Table
    alias: str | None = None


Sources = tuple[FromItem, ...]
"""One scope."""


def choose_scopes(tables: tuple[Table, ...]) -> list[Sources]:
    """The likeliest scopes. Each stands for all the orders of its sources."""
    links = _links(tables)
    initials = {table: _initials(table.name) for table in tables}
    pairs = [(a, b) for a, b in combinations(tables, 2) if b in links[a]]

    def lettered(group: tuple[Table, ...]) -> Iterator[Sources]:
        if len({initials[table] for table in group} - {None}) == len(group):
            yield tuple(FromItem(table, initials[table]) for table in group)

    def plain(group: tuple[Table, ...]) -> Iterator[Sources]:
        yield tuple(map(FromItem, group))

    def numbered(group: tuple[Table, ...]) -> Iterator[Sources]:
        for order in permutations(group):
            if len(order) < 3 or order[1] in links[order[0]]:
                yield tuple(FromItem(table, f"t{n}") for n, table in enumerate(order, 1))

    def doubled(table: Table) -> Iterator[Sources]:
        stem = initials[table] or "t"
        for first, second in dict.fromkeys([(stem, stem), (f"{stem}1", stem), ("t1", "t")]):
            yield FromItem(table, first), FromItem(table, f"{second}2")

    singles = [(table,) for table in tables]
    triples = _grown(pairs, links)
    unlinked = [(a, b) for a, b in combinations(tables, 2) if b not in links[a]]
    by_priority = [
        *(map(style, groups) for groups in (pairs, singles) for style in (plain, lettered)),
        *(map(numbered, groups) for groups in (pairs, singles)),
        *(map(style, triples) for style in (plain, lettered)),
        map(doubled, tables),
        *(map(style, unlinked) for style in (plain, lettered)),
        *(map(style, _grown(triples, links)) for style in (plain, lettered)),
        *(map(numbered, groups) for groups in (triples, unlinked)),
    ]
    own: list[Sources] = [(FromItem(table),) for table in tables]
    known = set(own)
    extra = (each for each in chain.from_iterable(chain(*by_priority)) if each not in known)
    return [*own, *islice(extra, MOST_EXTRA_SCOPES)]


def _links(tables: tuple[Table, ...]) -> dict[Table, dict[Table, None]]:
    """Tables are linked by a foreign key, or by a column such as `user_id` for `users`."""
    by_name = {folded(table.name): table for table in tables}
    links: dict[Table, dict[Table, None]] = {table: {} for table in tables}
    for table in tables:
        names = list(map(folded, table.parents))
        for column in map(folded, table.columns):
            if column.endswith("id"):
                stem = column.removesuffix("id").removesuffix("_")
                names += [stem, f"{stem}s", f"{stem}es", f"{stem[:-1]}ies"]
        for other in map(by_name.get, names):
            if other is not None and other is not table:
                links[table][other] = links[other][table] = None
    return links


def _grown(
    groups: list[tuple[Table, ...]] | list[tuple[Table, Table]],
    links: dict[Table, dict[Table, None]],
) -> list[tuple[Table, ...]]:
    """The linked groups that have one table more."""
    grown: dict[frozenset[Table], tuple[Table, ...]] = {}
    for group in groups:
        for other in chain.from_iterable(links[table] for table in group):
            if other not in group and len(grown) < MOST_EXTRA_SCOPES:
                grown.setdefault(frozenset([*group, other]), (*group, other))
    return list(grown.values())


def _initials(name: str) -> str | None:
    letters = "".join(word[0] for word in _WORD.findall(name)).lower()
    return letters if may_go_unquoted(letters) else None
