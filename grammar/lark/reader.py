"""Turns Lark's rules and terminals into the context-free form."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from typing import Any

from ..cfg import Cfg, Indentation, Matching, Rule, Terminal
from ..errors import GrammarError, GramrailError
from ..limits import Limits
from ..regex import parse_python
from . import Importer
from .compiling import compile_source
from .contextual import contextual_parser, states_of
from .lists import WordLists
from .source import LarkSource

_MATCHINGS: dict[str, Matching] = {
    "dynamic": "first",
    "dynamic_complete": "prefixes",
    "contextual": "first",
}
_NEWLINE_NAMES = ("_NEWLINE", "_NL", "NEWLINE", "NL")
_LAYOUT_NAMES = (("_INDENT", "_DEDENT"), ("INDENT", "DEDENT"))


def read(
    source: LarkSource, start: str, lexer: str, limits: Limits, importer: Importer | None
) -> Cfg:
    if not isinstance(lexer, str) or lexer not in _MATCHINGS:
        raise GrammarError(f"must be one of {', '.join(_MATCHINGS)}, not {lexer!r:.60}", "lexer")
    if not isinstance(start, str):
        raise GrammarError(f"must be the name of a rule, not {start!r:.60}", "start")

    def for_lalr(declared: Set[str]) -> bool:
        return lexer == "contextual" or any(declared >= set(pair) for pair in _LAYOUT_NAMES)

    lists = WordLists(source.text, in_rules=not for_lalr(source.counts.keys()))
    compiled = compile_source(source.with_text(lists.text), for_lalr, limits, importer)
    rules = [_rule(rule, source) for rule in compiled.rules]
    used = _reachable(rules, start, source) | {*compiled.ignore}
    defined = {each.name for each in compiled.terminals}
    declared = sorted(used - defined - {rule.name for rule in rules})
    if ignored_rules := {*compiled.ignore} - defined:
        name = min(ignored_rules)
        raise GrammarError(f"{name} has no text, so it cannot be ignored", source.place(name))
    indentation = _indentation(declared, used & defined, source)
    if indentation:
        lexer = "contextual"

    lexed = [each for each in compiled.terminals if each.name in used]
    users = {symbol: rule.place for rule in reversed(rules) for symbol in rule.symbols}
    terminals = [
        _terminal(each, _MATCHINGS[lexer], source, users.get(each.name), lists, limits)
        for each in lexed
    ]
    terminals += [Terminal(name, None, place=source.place(name)) for name in declared]
    unused = [rule for rule in rules if rule.name not in used]
    cfg = Cfg(
        start,
        tuple(rule for rule in rules if rule.name in used),
        tuple(terminals),
        tuple(dict.fromkeys(map(str, compiled.ignore))),
        unused=(*unused, *_unused_terminals(compiled.terminals, used, unused, source)),
    )
    if lexer != "contextual":
        return cfg
    reached = [rule for rule in compiled.rules if rule.origin.name in used]
    parser = contextual_parser(reached, lexed, start, indentation, source, limits)
    return replace(cfg, contextual=parser)


def restarted(cfg: Cfg, start: str, limits: Limits) -> Cfg:
    """The same grammar from another of the rules that it reaches."""
    try:
        used = _reachable(list(cfg.rules), str(start), LarkSource("", None, limits))
    except GrammarError as error:
        raise GrammarError(error.cause, "start") from None
    cfg = replace(cfg, start=start, rules=tuple(rule for rule in cfg.rules if rule.name in used))
    if cfg.contextual is None:
        return cfg
    return replace(cfg, contextual=replace(cfg.contextual, states=states_of(cfg, limits)))


def _rule(rule: Any, source: LarkSource) -> Rule:
    name = str(rule.origin.name)
    symbols = tuple(str(symbol.name) for symbol in rule.expansion)
    return Rule(name, symbols, source.place_of_rule(name))


def _reachable(rules: list[Rule], start: str, source: LarkSource) -> set[str]:
    mentions: dict[str, list[str]] = {}
    for rule in rules:
        mentions.setdefault(rule.name, []).extend(rule.symbols)
    if start not in mentions:
        names = ", ".join([name for name in mentions if not name.startswith("__")][:5])
        hint = f"; pass start= one of its rules, such as {names}" if names else ""
        raise GrammarError(f"there is no rule called {start!r}{hint}", source.lines.at(1, 1))
    reached, stack = {start}, [start]
    while stack:
        fresh = set(mentions.get(stack.pop(), ())) - reached
        reached |= fresh
        stack += fresh
    return reached


def _indentation(declared: list[str], lexed: set[str], source: LarkSource) -> Indentation | None:
    for indent, dedent in _LAYOUT_NAMES:
        if indent in declared and dedent in declared:
            for newline in _NEWLINE_NAMES:
                if newline in lexed:
                    return Indentation(newline, indent, dedent)
            cause = f"indentation needs a terminal called {' or '.join(_NEWLINE_NAMES)} in a rule"
            raise GrammarError(cause, source.place(indent))
    return None


def _terminal(
    terminal: Any,
    matching: Matching,
    source: LarkSource,
    first_use: str | None,
    lists: WordLists,
    limits: Limits,
) -> Terminal:
    name, pattern = str(terminal.name), terminal.pattern
    place = source.place_of_rule(name) or source.place(pattern.raw)
    place = place or first_use or source.place("%ignore")
    try:
        tree = parse_python(pattern.to_regexp(), limits)
    except GramrailError as error:
        raise type(error)(f"{error.place}: {error.cause}", place) from None
    if pattern.min_width == 0:
        label = pattern.raw if name.startswith("__") and pattern.raw else name
        raise GrammarError(f"{label} can match the empty text, which Lark does not allow", place)
    if lists.are_in(pattern.value):
        matching = "any" if lists.is_from_rule(pattern.value) else matching
        tree, pattern.value = lists.restored_tree(tree), lists.restored_pattern(pattern.value)
    literal = pattern.value if pattern.type == "str" else None
    return Terminal(name, tree, matching, pattern.to_regexp(), literal, terminal.priority, place)


def _unused_terminals(
    terminals: list[Any], used: set[str], rules: list[Rule], source: LarkSource
) -> list[Terminal]:
    """Those that the source defines by name and mentions nowhere that counts."""
    in_rules = {symbol for rule in rules for symbol in rule.symbols}
    return [
        Terminal(name, None, pattern=each.pattern.to_regexp(), place=source.place(name))
        for each in terminals
        if (name := str(each.name)) not in used
        and source.place(name)
        and (name in in_rules or source.counts[name] == 1)
    ]
