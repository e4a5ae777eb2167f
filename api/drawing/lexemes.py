"""Writes the terminals of a derivation as a text that a lexer reads back the same way.

Rules do not say all: two names need a space between them, and a name may turn out to be a
keyword. So the matcher checks each text. Where it objects, the terminals are fed to it one by one
and its own completion ends the text, so the result is valid and no draw is thrown away.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from ..automata import Matcher, byte_vocabulary
from ..automata.regular import translate
from ..automata.regular.derivatives import accepts, after
from ..automata.regular.reach import is_empty
from ..automata.regular.terms import NO_TEXT, Term
from ..grammar import GramrailError, LimitError, Limits
from ..grammar.cfg import Cfg, Terminal
from ..grammar.regex import tree as syntax
from .choices import Choices, NoTextError
from .derivations import Token
from .rules import DrawnRule, Leaf
from .strings import StringDrawer

_INDENT = "    "
_FEW_WORDS = 8


class DrawnLexemes:
    def __init__(self, language: Any, cfg: Cfg, limits: Limits) -> None:
        self._language, self._limits = language, limits
        self._indentation = cfg.contextual and cfg.contextual.indentation
        self._terms = {t.name: self._term(t) for t in cfg.terminals}
        self._literals = {t.literal for t in cfg.terminals if t.literal is not None}
        self._regexes = [self._terms[t.name] for t in cfg.terminals if t.literal is None]
        self._openings = {text[:end] for text in self._literals for end in range(len(text) + 1)}
        ignored = [self.leaf(t) for t in cfg.terminals if t.name in cfg.ignore]
        self._ignored = [leaf for leaf in ignored if isinstance(leaf, Leaf)]
        ignored_terms = [self._terms[leaf.name] for leaf in self._ignored]
        blanks = [blank for blank in " \n\t" if any(accepts(t, blank) for t in ignored_terms)]
        self._separators = blanks or [StringDrawer(t, limits).shortest for t in ignored_terms]
        self._runs_on = lru_cache(maxsize=4096)(self._starts_a_terminal)

    def leaf(self, terminal: Terminal) -> Leaf | DrawnRule:
        name, term, layout = terminal.name, self._terms[terminal.name], self._indentation
        if layout and name in (layout.indent, layout.dedent):
            return Leaf(lambda _: "", 0, True, name)
        if term is NO_TEXT:
            return DrawnRule()
        if layout and name == layout.newline and accepts(term, "\n"):
            return Leaf(lambda _: "\n", 1, True, name)
        if (literal := terminal.literal) is not None and term.plain and accepts(term, literal):
            return Leaf(lambda _: literal, len(literal), True, name)
        drawer, first_match = StringDrawer(term, self._limits), None
        if terminal.pattern and terminal.matching != "any":
            with suppress(re.error):
                first_match = re.compile(terminal.pattern).match

        def draw(choices: Choices) -> str:
            text = drawer.draw(choices)
            if choices.readable and text.lower() == drawer.shortest.lower():
                return drawer.shortest  # a keyword, in one case
            found = first_match and first_match(text)  # A lazy regex stops early.
            return (found[0] if found else "") or text

        return Leaf(draw, len(drawer.shortest), drawer.is_fixed, name)

    def join(self, tokens: list[Token], choices: Choices) -> str:
        words = list(self._words(tokens))
        try:
            return self._joined(words, choices)
        except LimitError:  # A long text of a very ambiguous grammar; its start will do.
            return "".join(self._repaired(words[:_FEW_WORDS]))

    def _joined(self, words: list[str], choices: Choices) -> str:
        spaced = bool(self._separators) and (choices.readable or choices.flag(0.3))
        for apart in (spaced, not spaced):
            if self._accepts(pieces := self._separated(words, apart)):
                break
        else:
            pieces = self._repaired(words)
        if self._ignored and not choices.readable:
            extras = choices.several(0.25, partial(self._ignored_text, len(pieces) + 1, choices))
            for place, text in extras:
                # A comment may need a line break to end it.
                for ending in ("", "\n"):
                    longer = [*pieces[:place], text + ending, *pieces[place:]]
                    if self._accepts(longer):
                        pieces = longer
                        break
        return "".join(pieces)

    def _term(self, terminal: Terminal) -> Term:
        """Lookarounds may be about the neighbours, which only the matcher knows."""
        if terminal.tree is not None:
            for tree in (terminal.tree, _without_looks(terminal.tree)):
                if not is_empty(term := translate.full_match(tree), self._limits):
                    return term
        return NO_TEXT

    def _words(self, tokens: list[Token]) -> Iterator[str]:
        layout, depth, starts_line = self._indentation, 0, False
        for leaf, text in tokens:
            if layout and leaf.name in (layout.indent, layout.dedent):
                depth += 1 if leaf.name == layout.indent else -1
            elif text:
                ends_line = bool(layout and leaf.name == layout.newline)
                yield _INDENT * depth + text if starts_line and not ends_line else text
                starts_line = ends_line

    def _separated(self, words: list[str], apart: bool) -> list[str]:
        pieces = words[:1]
        for word in words[1:] if self._separators else ():
            last = pieces[-1].lstrip(" ")
            at_line_edge = "\n" in (last[-1:], word[0])
            if not at_line_edge and (apart or self._runs_on(last + word[0])):
                ends = (text for text in self._separators if not self._runs_on(last + text[:1]))
                pieces.append(next(ends, self._separators[0]))
            pieces.append(word)
        return pieces if self._separators else words

    def _starts_a_terminal(self, text: str) -> bool:
        return text in self._openings or any(after(t, text) is not NO_TEXT for t in self._regexes)

    def _ignored_text(self, gaps: int, choices: Choices) -> tuple[int, str]:
        return choices.pick(gaps), choices.one_of(self._ignored).draw(choices)

    def _accepts(self, pieces: list[str]) -> bool:
        matcher = Matcher(self, byte_vocabulary())
        data = "".join(pieces).encode()
        return matcher.advance_bytes(data) == len(data) and matcher.is_complete

    def _repaired(self, words: list[str]) -> list[str]:
        matcher, kept = Matcher(self, byte_vocabulary()), []
        for piece in self._separated(words, False):
            taken = matcher.advance_bytes(data := piece.encode())
            if taken == len(data):
                kept.append(piece)
            elif taken:
                matcher.rollback()
        while True:
            with suppress(GramrailError):
                if self._accepts(pieces := [*kept, matcher.completion().decode()]):
                    return pieces
            if not kept:
                raise NoTextError("found no text that the lexer reads as the rules do", "grammar")
            matcher.rollback(len(kept) - len(kept) // 2)
            del kept[len(kept) // 2 :]


def _without_looks(tree: syntax.Tree) -> syntax.Tree:
    if isinstance(tree, syntax.Sequence):
        return syntax.Sequence(tuple(map(_without_looks, tree.items)))
    if isinstance(tree, syntax.Choice):
        return syntax.Choice(tuple(map(_without_looks, tree.options)))
    if isinstance(tree, syntax.Repeat):
        return syntax.Repeat(_without_looks(tree.item), tree.least, tree.most)
    return tree if isinstance(tree, syntax.Chars) else syntax.Sequence(())
