"""The leaves for the terminals of a Lark grammar."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ..automata.regular import translate
from ..automata.regular.alphabet import example_rank
from ..automata.regular.derivatives import accepts
from ..automata.regular.reach import is_empty, shortest
from ..automata.regular.terms import NO_TEXT, Term
from ..grammar import GrammarError, Limits
from ..grammar.cfg import Cfg, Terminal
from ..grammar.regex import tree as syntax
from ..grammar.regex.listing import few_texts
from .choices import Choices
from .rules import Leaf
from .spelling import Speller
from .strings import StringDrawer

_FEW_WORDS = 16
_MOST_VARIETY, _OPEN_VARIETY = 8, 3
_MARKS = re.compile(r"[^\w\s]+")


class Lexemes:
    """`given` has the caller's own strategies for some terminals."""

    def __init__(self, cfg: Cfg, limits: Limits, given: Mapping[str, Any]) -> None:
        self._limits = limits
        self.terms = {each.name: self._term(each) for each in cfg.terminals}
        self.first_matches = {each.name: _first_match(each) for each in cfg.terminals}
        self._texts = {each.name: self._few_texts(each) for each in cfg.terminals}
        fixed = {
            text: self.terms[name]
            for name, texts in self._texts.items()
            if len(texts) <= _FEW_WORDS and name not in cfg.ignore
            for text in texts
        }
        self.keywords = [text for text in fixed if text.isidentifier()]
        self._keyword_terms = {text.lower(): fixed[text] for text in self.keywords}
        edges = []
        for name in cfg.ignore:
            for marks in _MARKS.findall(shortest(self.terms[name], limits) or ""):
                half = (len(marks) + 1) // 2
                edges += [marks] if len(marks) <= 2 else [marks[:half], marks[-half:]]
        edges += [each for edge in edges if edge[1:] for each in (edge[0], edge[0] + edge)]
        marks = [text for text in fixed if _MARKS.fullmatch(text)]
        self._speller = Speller(self.keywords, marks, edges, self._is_keyword, limits)

        layout = cfg.contextual and cfg.contextual.indentation
        self.leaves = {
            each.name: self._leaf(each.name, gap=bool(cfg.ignore))
            for each in cfg.terminals
            if self.terms[each.name] is not NO_TEXT
        }
        for name, strategy in given.items():
            self.leaves[name] = self._given_leaf(name, strategy)
        if layout:
            for name in (layout.indent, layout.dedent):
                self.leaves[name] = Leaf(lambda _: "", 0, True, name)
            if accepts(self.terms[layout.newline], "\n"):
                self.leaves[layout.newline] = Leaf(lambda _: "\n", 1, True, layout.newline)

    def _is_keyword(self, text: str) -> bool:
        return accepts(self._keyword_terms.get(text.lower(), NO_TEXT), text)

    def _term(self, terminal: Terminal) -> Term:
        """Lookarounds may be about the neighbours, which only the matcher knows."""
        if terminal.tree is not None:
            for tree in (terminal.tree, _without_looks(terminal.tree)):
                if not is_empty(term := translate.full_match(tree), self._limits):
                    return term
        return NO_TEXT

    def _few_texts(self, terminal: Terminal) -> list[str]:
        """Empty if there are many."""
        texts = (
            [terminal.literal] if terminal.literal else terminal.tree and few_texts(terminal.tree)
        )
        texts = [text for text in texts or () if self._reads(terminal.name, text)]
        return sorted(texts, key=lambda text: (len(text), [example_rank(ord(c)) for c in text]))

    def _reads(self, name: str, text: str) -> bool:
        return accepts(self.terms[name], text) and self._cut(name, text) == text

    def _cut(self, name: str, text: str) -> str:
        """A lazy regex stops early."""
        found = self.first_matches[name](text)
        return (found[0] if found else "") or text

    def _leaf(self, name: str, gap: bool) -> Leaf:
        texts, is_fixed, variety = self._texts[name], False, _OPEN_VARIETY
        draw: Callable[[Choices], str]
        if len(texts) > _FEW_WORDS:
            texts = [text for text in texts if not self._is_keyword(text)] or texts
        if texts:
            cased = (case(text) for text in texts for case in (str.upper, str.lower, str.title))
            every = list(dict.fromkeys([*texts, *filter(partial(self._reads, name), cased)]))
            first, is_fixed = texts[0], len(every) == 1
            variety = len(texts) if len(texts) <= _MOST_VARIETY else variety

            def draw(choices: Choices) -> str:
                return choices.one_of(texts if choices.readable else every)

        else:
            term, drawer = self.terms[name], StringDrawer(self.terms[name], self._limits)
            first = drawer.shortest

            def draw(choices: Choices) -> str:
                text = (
                    drawer.draw(choices) if choices.readable else self._speller.draw(term, choices)
                )
                return self._cut(name, text)

        length = len(first) + (gap and first[-1:].isalnum())  # A word may need a space after it.
        return Leaf(draw, length, is_fixed, name, variety, not 0 < len(texts) <= _FEW_WORDS)

    def _given_leaf(self, name: str, strategy: Any) -> Leaf:
        place = f"terminals[{name!r}]"
        if name not in self.leaves:
            named = ", ".join(
                sorted(n for n, leaf in self.leaves.items() if not n.startswith("__"))
            )
            cause = "is only declared" if name in self.terms else f"is not one of {named:.200}"
            raise GrammarError(f"this terminal {cause}", place)
        own = self.leaves[name]

        def draw(choices: Choices) -> str:
            text = choices.drawn_from(strategy, partial(own.draw, choices))
            if not isinstance(text, str) or not accepts(self.terms[name], text):
                raise GrammarError(f"drew {text!r:.60}, which {name} does not match", place)
            return text

        return Leaf(draw, own.length, False, name, _OPEN_VARIETY, True, is_given=True)


def _first_match(terminal: Terminal) -> Callable[[str], re.Match[str] | None]:
    if terminal.pattern and terminal.matching != "any":
        with suppress(re.error):
            return re.compile(terminal.pattern).match
    return lambda _: None


def _without_looks(tree: syntax.Tree) -> syntax.Tree:
    if isinstance(tree, syntax.Sequence):
        return syntax.Sequence(tuple(map(_without_looks, tree.items)))
    if isinstance(tree, syntax.Choice):
        return syntax.Choice(tuple(map(_without_looks, tree.options)))
    if isinstance(tree, syntax.Repeat):
        return syntax.Repeat(_without_looks(tree.item), tree.least, tree.most)
    return tree if isinstance(tree, syntax.Chars) else syntax.Sequence(())
