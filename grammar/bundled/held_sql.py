"""Builds the context-free part of SQL that is held to a database, with a few fixed aliases.

Strategies and gap filling need rules. Masks come from `automata/sql`, which takes more.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import permutations

from ..cfg import Cfg, Rule, Terminal
from ..limits import Limits
from ..regex import parse_python
from . import held_rules, reserved_sql_words
from .database import Table, folded, may_go_unquoted, quoted
from .scopes import FromItem, Sources, choose_scopes

_WHITESPACE = rf"[\x20\t\r\n]{{%d,{held_rules.MOST_BLANKS}}}"


def held_cfg(tables: tuple[Table, ...], limits: Limits) -> Cfg:
    return _HeldBuilder(choose_scopes(tables), "|".join(sorted(reserved_sql_words())), limits).cfg()


def _spaced(pattern: str) -> str:
    return pattern.replace(" ", _WHITESPACE % 1).replace("~", _WHITESPACE % 0)


class _HeldBuilder:
    def __init__(self, scopes: list[Sources], reserved: str, limits: Limits) -> None:
        self._limits = limits
        self._rules: list[Rule] = []
        self._patterns = {name: _spaced(each) for name, each in held_rules.TERMINALS.items()}
        name = rf'(?:(?!(?:{reserved})\Z)[a-z_][a-z0-9_]*|"[^"\x00]+")'
        self._patterns["RESULT_NAME"] = _spaced(" as ") + name
        self._suffixes = {scope: f"_{number}" for number, scope in enumerate(scopes)}
        self._spelled = cache(_spellings)
        self._partners: dict[FromItem, list[tuple[FromItem, Sources]]] = {}
        for scope in scopes:
            if len(scope) == 2:
                for outer, inner in permutations(scope):
                    self._partners.setdefault(outer, []).append((inner, scope))

    def cfg(self) -> Cfg:
        self._write(held_rules.SHARED_RULES)
        for scope in self._suffixes:
            self._add_scope(scope)
        used = {symbol for rule in self._rules for symbol in rule.symbols}
        terminals = tuple(
            Terminal(name, parse_python(f"(?ai:{pattern})", self._limits))
            for name, pattern in self._patterns.items()
            if name in used
        )
        return Cfg("start", tuple(dict.fromkeys(self._rules)), terminals)

    def _add_scope(self, scope: Sources) -> None:
        at = self._suffixes[scope]
        self._write(held_rules.SCOPE_RULES.replace("@", at))
        for level in ("_row", "_group"):
            self._write(held_rules.EXPRESSION_RULES.replace("~", level).replace("@", at))
        for name in held_rules.SORTABLE_NAMES:
            naming = self._terminal(f"AS {name}", _spaced(f" as {name}"))
            sorting = self._terminal(f"ORDER BY {name}", _spaced(held_rules.sort_by(name)))
            self._add(f"named{at}", naming, f"more{at}", sorting, f"more_keys{at}")
        counts = Counter(folded(each) for source in scope for each in {*source.table.columns})
        for source in scope:
            self._add(f"column{at}", *self._qualified(source))
            self._add(f"star{at}", self._qualifier(source), "DOT_STAR")
            if own := [each for each in source.table.columns if counts[folded(each)] == 1]:
                self._add(f"column{at}", self._names(own))
        for order in permutations(scope):
            self._add_joins(order, at)
        self._write(f"subquery{at}: query1\nexists{at}: query")
        if len(scope) == 1:
            self._add_correlated(scope[0], at)

    def _add_joins(self, order: Sources, at: str) -> None:
        tables = list(map(self._declaration, order))
        if len(order) == 1:
            self._add(f"from{at}", *tables)
            return
        self._add(f"from{at}", *[each for table in tables for each in ("COMMA", table)][1:])
        symbols = [tables[0]]
        for number in range(1, len(order) - 1):
            symbols += ["JOIN", tables[number], "ON", self._early_condition(order[: number + 1])]
        self._add(f"from{at}", *symbols, "JOIN", tables[-1], "ON", f"expr_row{at}")
        if len(order) == 2:
            self._add(f"from{at}", tables[0], "NATURAL_JOIN", tables[1])
            self._add(f"from{at}", tables[0], "JOIN", tables[1])
            theirs = set(map(folded, order[1].table.columns))
            if shared := [each for each in order[0].table.columns if folded(each) in theirs]:
                using = ("USING", self._names(shared), "CLOSE")
                self._add(f"from{at}", tables[0], "JOIN", tables[1], *using)

    def _early_condition(self, joined: Sources) -> str:
        """An ON clause that cannot mention the tables that are joined after it."""
        column = "column of " + ", ".join(sorted(map(self._declaration, joined)))
        condition = f"condition on {column}"
        for source in joined:
            self._add(column, *self._qualified(source))
        self._add(condition, column, "EQUALS", column)
        self._add(condition, condition, "LOGIC", column, "OPERATOR", column)
        self._add(condition, condition, "LOGIC", column, "OPERATOR", "LITERAL")
        return condition

    def _add_correlated(self, outer: FromItem, at: str) -> None:
        """Subqueries on one other table, whose WHERE clause can also see the outer one."""
        for inner, both in self._partners.get(outer, ()):
            result = f"result of {self._declaration(inner)}"
            self._add(result, "LITERAL")
            self._add(result, "COUNT_ALL")
            for column in (self._qualified(inner), (self._names(inner.table.columns),)):
                self._add(result, *column)
                self._add(result, "AGGREGATE", *column, "CLOSE")
            rest = ("FROM", self._declaration(inner), "WHERE", f"expr_row{self._suffixes[both]}")
            self._add(f"subquery{at}", "SELECT", result, *rest)
            self._add(f"exists{at}", "SELECT", result, *rest)
            self._add(f"exists{at}", "SELECT", "STAR", *rest)

    def _declaration(self, source: FromItem) -> str:
        name, alias = source.table.name, source.alias
        if alias is None:
            return self._names([name])
        pattern = f"(?:{self._spelled(name)})" + _spaced(f" (?:as )?{alias}")
        return self._terminal(f"{quoted(name)} AS {alias}", pattern)

    def _qualifier(self, source: FromItem) -> str:
        return self._names([source.alias or source.table.name])

    def _qualified(self, source: FromItem) -> tuple[str, ...]:
        return self._qualifier(source), "DOT", self._names(source.table.columns)

    def _names(self, names: Iterable[str]) -> str:
        names = list(names)
        return self._terminal(" | ".join(map(quoted, names)), "|".join(map(self._spelled, names)))

    def _terminal(self, name: str, pattern: str) -> str:
        self._patterns[name] = pattern
        return name

    def _add(self, name: str, *symbols: str) -> None:
        self._rules.append(Rule(name, symbols))

    def _write(self, rules: str) -> None:
        for line in rules.strip().splitlines():
            name, _, alternatives = line.partition(":")
            for alternative in alternatives.split("|"):
                self._add(name.strip(), *alternative.split())


def _spellings(name: str) -> str:
    forms = [quoted(name), name if may_go_unquoted(name) else quoted(name, "`")]
    return "|".join(map(re.escape, forms))
