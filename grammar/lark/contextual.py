"""Takes the LALR(1) table and the lexer's order of terminals from Lark."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from lark.exceptions import GrammarError as LarkGrammarError

from ..cfg import Cfg, Contextual, Indentation, LrState, Rule
from ..errors import GrammarError, LimitError
from ..limits import Limits
from . import internals
from .compiling import placed
from .internals import LALR_Analyzer, ParserConf, Shift
from .source import LarkSource

# Work that is allowed for each unit of Limits.grammar_size.
_ITEMS_PER_UNIT = 6
_CELLS_PER_UNIT = 20


class _Analyzer(LALR_Analyzer):
    """Counts its work, since a small grammar can have exponentially many states."""

    def __init__(self, rules: list[Any], start: str, limits: Limits) -> None:
        self._limits = limits
        self._items = 0
        self._closures: dict[tuple[Any, bool], Any] = {}
        self._terminals = len({each for rule in rules for each in rule.expansion if each.is_term})
        self._check(self._terminals**2, _CELLS_PER_UNIT)
        self._check(_depth(rules, start) * len(rules), _ITEMS_PER_UNIT)  # Lark's FIRST sets
        super().__init__(ParserConf(rules, {}, [start]))

    def _check(self, work: int, per_unit: int) -> None:
        if work > per_unit * self._limits.grammar_size:
            raise self._limits.exceeded("grammar_size", "the size of the LALR(1) table", "grammar")

    def compute_lr0_states(self) -> None:
        super().compute_lr0_states()
        self._check(len(self.lr0_itemsets) * self._terminals, _CELLS_PER_UNIT)

    def expand_rule(self, source_rule: Any, rules_by_origin: Any = None) -> Any:
        key = (source_rule, rules_by_origin is None)
        if key not in self._closures:
            self._closures[key] = set(super().expand_rule(source_rule, rules_by_origin))
        self._items += len(self._closures[key])
        self._check(self._items, _ITEMS_PER_UNIT)
        return self._closures[key]


def _depth(rules: list[Any], start: str) -> int:
    mentions: dict[str, set[str]] = {}
    for rule in rules:
        mentions.setdefault(rule.origin.name, set()).update(each.name for each in rule.expansion)
    layer, depth = {start}, 0
    while layer:
        layer, depth = {each for name in layer for each in mentions.pop(name, ())}, depth + 1
    return depth


def contextual_parser(
    rules: list[Any],
    terminals: list[Any],
    start: str,
    indentation: Indentation | None,
    source: LarkSource,
    limits: Limits,
) -> Contextual:
    ordered = sorted(
        terminals, key=lambda t: (-t.priority, -t.pattern.max_width, -len(t.pattern.value), t.name)
    )
    strings = [each for each in ordered if each.pattern.type == "str"]
    keywords, absorbed = {}, {}
    for regex in ordered:
        if regex.pattern.type == "re" and (words := _keywords(regex, strings)):
            keywords[regex.name] = tuple(word.name for word in words)
            absorbed[regex.name] = tuple(
                word.name for word in words if word.pattern.flags <= regex.pattern.flags
            )
    states = _states(rules, start, source, limits)
    return Contextual(states, tuple(each.name for each in ordered), keywords, absorbed, indentation)


class Conflict(NamedTuple):
    """Before `terminal`, Lark goes on with one rule where another could end."""

    terminal: str
    ended: Rule
    continued: Rule
    dot: int
    """How many symbols of `continued` have been read."""


def conflicts(cfg: Cfg, limits: Limits) -> Iterator[Conflict]:
    """The shift/reduce conflicts, which Lark settles without a word."""
    rules = _lark_rules(cfg)
    analyzer: Any = _Analyzer(list(rules), cfg.start, limits)
    analyzer.compute_lr0_states()
    analyzer.compute_reads_relations()
    analyzer.compute_includes_lookback()
    analyzer.compute_lookaheads()
    for state in analyzer.lr0_itemsets:
        for terminal in state.lookaheads.keys() & state.transitions.keys():
            for ended in state.lookaheads[terminal]:
                for item in state.transitions[terminal].kernel:
                    yield Conflict(terminal.name, rules[ended], rules[item.rule], item.index - 1)


def states_of(cfg: Cfg, limits: Limits) -> tuple[LrState, ...]:
    """The table for these rules, which have no priorities."""
    return _states(list(_lark_rules(cfg)), cfg.start, LarkSource("", None, limits), limits)


def _lark_rules(cfg: Cfg) -> dict[Any, Rule]:
    symbols: dict[str, Any] = {each.name: internals.NonTerminal(each.name) for each in cfg.rules}
    symbols |= {each.name: internals.Terminal(each.name) for each in cfg.terminals}
    return {
        internals.Rule(symbols[rule.name], [symbols[each] for each in rule.symbols]): rule
        for rule in cfg.rules
    }


def _keywords(regex: Any, strings: list[Any]) -> list[Any]:
    match = re.compile(regex.pattern.to_regexp()).match
    return [
        word
        for word in strings
        if word.priority == regex.priority
        and (found := match(word.pattern.value))
        and found[0] == word.pattern.value
    ]


def _states(
    rules: list[Any], start: str, source: LarkSource, limits: Limits
) -> tuple[LrState, ...]:
    analyzer: Any = _Analyzer(rules, start, limits)
    try:
        analyzer.compute_lalr()
    except RecursionError:
        raise LimitError(
            "the rules nest too deeply for Lark's LALR(1) analysis", "grammar"
        ) from None
    except LarkGrammarError as error:
        fault = placed(str(error).replace("/Reduce", "/reduce"), source)
        raise GrammarError(
            f"the contextual lexer needs LALR(1): {fault.cause}", fault.place
        ) from None
    return _numbered(analyzer, rules, start)


def _numbered(analyzer: Any, rules: list[Any], start: str) -> tuple[LrState, ...]:
    """The table in an order that does not depend on hashing."""
    table = analyzer.parse_table
    rule_numbers = {rule: number for number, rule in enumerate(rules)}
    queue = [(table.start_states[start], analyzer.lr0_start_states[start])]
    numbers = {queue[0][0]: 0}
    states = []
    for key, items in queue:
        following = {symbol.name: target for symbol, target in items.transitions.items()}
        shifts, reductions = {}, {}
        for name, (action, target) in sorted(table.states[key].items()):
            if action is not Shift:
                reductions[str(name)] = rule_numbers[target]
                continue
            if target not in numbers:
                numbers[target] = len(queue)
                queue.append((target, following[name]))
            shifts[str(name)] = numbers[target]
        kernel = [(rule_numbers[i.rule], i.index) for i in items.kernel if i.rule in rule_numbers]
        states.append(LrState(shifts, reductions, tuple(sorted(kernel))))
    return tuple(states)
