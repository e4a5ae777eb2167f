"""Turns each kind of compiled language into rules and leaves."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ..automata.composite import structure
from ..automata.composite.matcher import CompositeLanguage
from ..automata.json.matcher import JsonLanguage
from ..automata.locks import FreedByFork
from ..automata.regular import terms, translate
from ..automata.regular.reach import is_empty, shortest
from ..automata.regular.terms import UNBOUNDED, Term
from ..automata.text import TextLanguage, choices_language
from ..grammar import Limits
from ..grammar.cfg import Cfg, Terminal
from .choices import Choices
from .derivations import Derivations
from .documents import DocumentDrawer
from .factoring import factored_rules
from .lexemes import DrawnLexemes
from .rules import DrawnRule, Leaf, repeated
from .strings import StringDrawer

if TYPE_CHECKING:
    from ..grammar_object import Grammar

Draw = Callable[[Choices], str]
Symbol = Leaf | DrawnRule

_CHANCE_OF_LONGER = 0.4


def text_drawer(grammar: Grammar) -> Draw:
    """A function from choices to a text that the grammar accepts."""
    build, arguments = grammar._recipe
    if build is choices_language:
        options = list(dict.fromkeys(arguments[0]))
        return lambda choices: choices.one_of(options)
    language: Any = grammar._language
    if isinstance(language, JsonLanguage):
        draw = DocumentDrawer(language, grammar.json_schema).text
    else:
        draw = Derivations(_RuleBuilder(language.limits).build(language), language.limits).text

    lock = FreedByFork()

    def locked(choices: Choices) -> str:
        with lock:  # The drawer's tables are built as they are reached.
            return draw(choices)

    return locked


class _RuleBuilder:
    """Terms may nest without bound, so they wait in a list instead of on the stack."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._symbols: dict[object, Symbol] = {}
        self._waiting: list[tuple[Term, DrawnRule]] = []

    def build(self, language: Any) -> Symbol:
        start = self._language(language)
        while self._waiting:
            self._fill(*self._waiting.pop())
        return start

    def _language(self, language: Any) -> Symbol:
        if isinstance(language, TextLanguage):
            return self._term(language.term)
        if isinstance(language, JsonLanguage):
            drawer = DocumentDrawer(language)
            return Leaf(drawer.text, len(drawer.shortest))
        if isinstance(language, CompositeLanguage):
            return self._composite(language.root)
        cfg: Cfg = language.cfg
        if cfg.ignore or cfg.contextual or any(t.matching != "any" for t in cfg.terminals):
            lexemes = DrawnLexemes(language, cfg, self._limits)
            derivations = Derivations(factored_rules(cfg, lexemes.leaf), self._limits)
            return Leaf(lambda c: lexemes.join(derivations.tokens(c), c), derivations.length)
        return factored_rules(cfg, self._terminal)

    def _composite(self, node: structure.Node) -> Symbol:
        if node not in self._symbols:
            symbol: Symbol
            if isinstance(node, structure.Part):
                symbol = self._language(node.language)
            elif isinstance(node, structure.PartSequence):
                symbol = DrawnRule().add(*map(self._composite, node.items))
            elif isinstance(node, structure.PartRepeat):
                most = UNBOUNDED if node.most is None else node.most
                symbol = repeated(self._composite(node.item), node.least, most)
            else:
                assert isinstance(node, structure.PartChoice), "no public grammar is lazy"
                symbol = DrawnRule()
                for option in node.options:
                    symbol.add(self._composite(option))
            self._symbols[node] = symbol
        return self._symbols[node]

    def _terminal(self, terminal: Terminal) -> Symbol:
        return (
            DrawnRule()
            if terminal.tree is None
            else self._term(translate.full_match(terminal.tree))
        )

    def _term(self, term: Term) -> Symbol:
        """Follows the term's own structure, as far as its parts are independent."""
        if term not in self._symbols:
            body = term.parts[0] if term.kind == terms.REPEAT else term
            if is_empty(term, self._limits):
                self._symbols[term] = DrawnRule()
            elif term.plain and body.kind in (terms.CONCAT, terms.UNION, terms.REPEAT):
                self._symbols[term] = rule = DrawnRule()
                self._waiting.append((term, rule))
            else:
                drawer = StringDrawer(term, self._limits)
                draw = partial(drawer.draw, chance_of_more=0 if term.plain else _CHANCE_OF_LONGER)
                self._symbols[term] = Leaf(draw, len(drawer.shortest), drawer.is_fixed)
        return self._symbols[term]

    def _fill(self, term: Term, rule: DrawnRule) -> None:
        if term.kind == terms.REPEAT:
            rule.add(repeated(self._term(term.parts[0]), *term.detail))
        elif term.kind == terms.CONCAT:
            rule.add(*map(self._term, term.parts))
        else:
            # A union's own order depends on what the process built before it.
            for option in sorted(term.parts, key=self._opening):
                rule.add(self._term(option))

    def _opening(self, term: Term) -> str:
        while term.kind == terms.CONCAT and term.low > 16 and term.parts[0].low:
            term = term.parts[0]
        return (shortest(term, self._limits) or "") if term.low <= 16 else ""
