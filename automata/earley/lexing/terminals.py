"""Chooses the lexeme that gives a terminal its meaning under each of Lark's lexers."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Set
from functools import reduce
from operator import or_

from ....grammar import GramrailError, LimitError, Limits
from ....grammar.cfg import Cfg, Contextual, NarrowedTerminal, Terminal
from ....grammar.derivable import derivable
from ....grammar.following import follow_sets
from ....grammar.regex.building import ANY_CHAR, NOTHING, literal
from ....grammar.regex.tree import Anchor, Look, Repeat, Sequence
from .lexer import LexemeRule, Lexer
from .nfa import ACCEPTED, Alphabet, Nfa, subtrees
from .threads import Machine, matches_at_end

_ANY_TEXT = Repeat(ANY_CHAR, 0, None)
_HAS_LINE_BREAK = Sequence((_ANY_TEXT, literal("\n"), _ANY_TEXT))


class LexemeRegistry:
    """Numbers the lexemes that a parser asks for, then builds them all."""

    def __init__(self, cfg: Cfg, limits: Limits) -> None:
        self.terminals = {each.name: each for each in cfg.terminals}
        self._limits = limits
        refused = {t.name: t.refused for t in cfg.terminals if isinstance(t, NarrowedTerminal)}
        trees = [each.tree for each in cfg.terminals if each.tree]
        self._alphabet = Alphabet([*trees, *refused.values()])
        self._nfa = Nfa(self._alphabet, limits)
        self._numbers: dict[LexemeRule, int] = {}
        self._owners: list[Terminal] = []
        self.nodes: dict[str, int] = {}
        """The terminals that have text."""
        self._ends: dict[int, str] = {}
        """Each terminal, by the node after the last that it added."""
        extensions: dict[str, list[int]] = {}
        for each in cfg.terminals:
            if each.tree is not None:
                try:
                    known = len(self._nfa.extensions)
                    self.nodes[each.name] = self._nfa.add(each.tree)
                    extensions[each.name] = self._nfa.extensions[known:]
                    self._ends.setdefault(len(self._nfa.nodes), each.name)
                except (LimitError, RecursionError) as error:
                    raise _blamed(error, each) from None
        refusals = {tree: self._nfa.add(tree) for tree in dict.fromkeys(refused.values())}
        self._refused = {name: refusals[tree] for name, tree in refused.items()}
        self._line_break = self._nfa.add(_HAS_LINE_BREAK)
        self._firsts: dict[str, int] = {}
        if self._nfa.extensions:
            self._forget_extensions(cfg, extensions)
        self._machine = Machine(self._nfa, limits)

    def may_be_empty(self, name: str) -> bool:
        if name not in self.nodes or self.terminals[name].matching != "any":
            return False
        return matches_at_end(self._machine.begin(self.nodes[name], self._machine.no_past))

    def on_its_own(self, name: str, ignored: bool = False) -> int:
        """The lexeme of a terminal that no other competes with. It is never empty."""
        terminal, node = self.terminals[name], self.nodes[name]
        if terminal.matching == "any":
            return self._number(LexemeRule(alone=node, ordered=False), name)
        if terminal.matching == "first" or ignored:
            return self._number(LexemeRule(node), name)
        return self._number(LexemeRule(node if self._looks_around(name) else None, node), name)

    def in_context(
        self, expected: Set[str], parser: Contextual, ignore: Set[str], newline: str | None
    ) -> Iterator[tuple[int, str | None]]:
        """Each lexeme where these terminals compete, with its terminal unless it is ignored.

        Lark's indenter fails on a `newline` that holds no line break.
        """
        present = [name for name in parser.order if name in expected]
        absorbed = {word for name in present for word in parser.absorbed.get(name, ())}
        tried = [name for name in present if name not in absorbed]
        for place, name in enumerate(tried):
            keywords = () if name in ignore else parser.keywords.get(name, ())
            words = [word for word in keywords if word in expected or word in parser.reserved]
            lexeme = LexemeRule(
                self.nodes[name],
                rivals=self._overlapping(name, tried[:place]),
                required=self._line_break if name == newline else None,
                excluded=tuple(self.nodes[word] for word in words),
            )
            yield self._number(lexeme, name), None if name in ignore else name
            for rank, word in enumerate(words):
                if word not in expected:
                    continue
                keyword = LexemeRule(
                    self.nodes[name],
                    rivals=self._overlapping(word, tried[:place]),
                    required=self.nodes[word],
                    excluded=self._same_text(word, words[:rank]),
                )
                yield self._number(keyword, word), word

    def build(self) -> Lexer:
        lexer = Lexer(self._alphabet, self._nfa, list(self._numbers), self._limits)
        try:
            lexer.build()
        except (LimitError, RecursionError) as error:
            raise _blamed(error, self._culprit(lexer)) from None
        return lexer

    def _forget_extensions(self, cfg: Cfg, extensions: dict[str, list[int]]) -> None:
        """A word need not guard against a longer one that nothing after it could spell.

        Otherwise each word that begins others would leave a boundary of its own.
        """
        layout = cfg.contextual and cfg.contextual.indentation
        anywhere = {*cfg.ignore, *([layout.newline] if layout else [])} & self.nodes.keys()
        unwritten = [each.name for each in cfg.terminals if not each.tree or each.matching == "any"]
        firsts = {name: self._first(name) for name in self.nodes}
        follow = follow_sets(cfg, firsts, derivable(cfg.rules, unwritten))
        skipped = reduce(or_, map(self._first, anywhere), 0)
        never = self._nfa.add(NOTHING)
        for name in extensions.keys() - anywhere:
            for node in extensions[name]:
                if not self._nfa.nodes[node][1] & (follow[name] | skipped):
                    self._nfa.cut_short[node] = never

    def _culprit(self, lexer: Lexer) -> Terminal:
        """A terminal that most states must rule out, or else the one that was being built."""
        ends, names = list(self._ends), list(self._ends.values())
        watched = lexer.watched_nodes()
        counts = Counter(
            owner
            for nodes in watched
            for owner in {bisect_right(ends, node) for node in nodes if ACCEPTED < node < ends[-1]}
        )
        for owner, count in counts.most_common(1):
            if 2 * count > len(watched):
                return self.terminals[names[owner]]
        return self._owners[lexer.building]

    def _number(self, lexeme: LexemeRule, name: str) -> int:
        lexeme = lexeme._replace(refused=self._refused.get(name))
        if lexeme not in self._numbers:
            self._numbers[lexeme] = len(self._owners)
            self._owners.append(self.terminals[name])
        return self._numbers[lexeme]

    def _looks_around(self, name: str) -> bool:
        tree = self.terminals[name].tree
        return tree is not None and any(isinstance(part, Look | Anchor) for part in subtrees(tree))

    def _first(self, name: str) -> int:
        if name not in self._firsts:
            self._firsts[name] = self._nfa.first_classes(self.nodes[name])
        return self._firsts[name]

    def _overlapping(self, name: str, others: list[str]) -> tuple[int, ...]:
        first = self._first(name)
        return tuple(self.nodes[other] for other in others if self._first(other) & first)

    def _same_text(self, word: str, others: list[str]) -> tuple[int, ...]:
        """Keywords that might spell the same text, as they can if letter case is ignored."""
        length = len(self.terminals[word].literal or "")
        alike = [other for other in others if len(self.terminals[other].literal or "") == length]
        return self._overlapping(word, alike)


def label(terminal: Terminal) -> str:
    """What to call a terminal in a message."""
    if terminal.literal is not None:
        return json.dumps(terminal.literal, ensure_ascii=False)
    anonymous = terminal.name.startswith("__") and terminal.pattern
    return f"/{terminal.pattern:.40}/" if anonymous else terminal.name


def _blamed(error: Exception, terminal: Terminal) -> LimitError:
    cause = "its groups or lookarounds nest too deeply"
    if isinstance(error, GramrailError):
        cause = error.cause
    return LimitError(f"at the terminal {label(terminal)}, {cause}", terminal.place)
