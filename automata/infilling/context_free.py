"""Fills gaps under a context-free grammar. Exact.

The search is greedy, so a "yes" seldom needs more than one parse of each fragment. A "no" needs
them all, which is cubic in the number of gaps; but most fragments that fit nowhere in a template
fit nowhere at all, and that is tried on its own.

Columns beyond some width all count as one, which may compare in any way with itself. That can only
add texts. If the witness is one of those, the search runs again with a greater width.
"""

from __future__ import annotations

import re
from weakref import WeakKeyDictionary

from ..earley import CfgLanguage
from ..matcher import Matcher, byte_vocabulary
from .compiling.context_free import context_free_program
from .compiling.program import Program
from .filler import Filler, Fragments
from .kernels import layout as at
from .search import Search
from .template import Template

_STEPS_BEFORE_DOUBT = 20_000
_STEPS_FOR_SHORTEST = 100_000
_COLUMNS_AT_ONCE = 8

_SEPARATOR = chr(at.SEPARATOR)
_BETWEEN_WORDS = re.compile(rf"(?<=\w){_SEPARATOR}+(?=\w)")
_INDENTATION = re.compile(rb"\n([ \t]+)")

_programs: WeakKeyDictionary[CfgLanguage, Program] = WeakKeyDictionary()


class ContextFreeFiller(Filler):
    def __init__(self, language: CfgLanguage) -> None:
        super().__init__()
        self._language = language
        self._limits = limits = language.limits
        with language.lock:
            if language not in _programs:
                _programs[language] = context_free_program(language.cfg, limits)
            program = _programs[language]
        self._tab_width = program.words.item(at.TAB_WIDTH)
        self._deep = _COLUMNS_AT_ONCE if self._tab_width else 0
        self._main, self._alone = Search(program, limits), Search(program, limits)
        self._thorough = Search(program, limits, greedy=False)
        self._matcher = Matcher(self, byte_vocabulary())

    def _search(self, fragments: Fragments) -> bytes | None:
        template, budget = Template(fragments), self._limits.fill_steps
        self._cover_columns(fragments)
        while self._decide(fragments, template, budget):
            if (text := self._tidied(self._main.witness())) is not None:
                return text
            assert self._deep, "only the bound on columns can let an invalid text through"
            budget -= self._main.steps + self._deep * _STEPS_BEFORE_DOUBT
            self._deep *= 2
        return None

    def _shortened(self, fragments: Fragments, text: bytes) -> bytes:
        if len(fragments) <= 2 or len(text) == sum(map(len, fragments)):
            return text
        self._thorough.begin(Template(fragments), self._deep)
        if not self._thorough.run(min(_STEPS_FOR_SHORTEST, self._limits.fill_steps)):
            return text
        return self._tidied(self._thorough.witness()) or text

    def _decide(self, fragments: Fragments, template: Template, budget: int) -> bool:
        """The two searches take turns, each twice as long as the last."""
        self._main.begin(template, self._deep)
        turn, suspect = _STEPS_BEFORE_DOUBT, 0
        while (verdict := self._main.run(min(self._main.steps + turn, budget))) is None:
            if self._main.steps >= budget:
                raise self._limits.exceeded("fill_steps", "the work of filling the gaps")
            if suspect != self._main.furthest_fragment:
                suspect = self._main.furthest_fragment
                after = (b"",) if suspect < len(fragments) - 1 else ()
                self._alone.begin(Template((b"", fragments[suspect], *after)), self._deep)
            if suspect:
                spent = self._alone.steps
                if self._alone.run(spent + turn) is False:
                    return False
                budget -= self._alone.steps - spent
            turn *= 2
        return verdict

    def _cover_columns(self, fragments: Fragments) -> None:
        if self._deep:
            for blanks in set(_INDENTATION.findall(b"\0".join(fragments))):
                column = len(blanks) + (self._tab_width - 1) * blanks.count(b"\t")
                self._deep = max(self._deep, (column // _COLUMNS_AT_ONCE + 1) * _COLUMNS_AT_ONCE)

    def _tidied(self, text: str) -> bytes | None:
        """The text without the spaces that it does not need, or None if it is not valid."""
        for trial in dict.fromkeys([text, _BETWEEN_WORDS.sub(" ", text)]):
            if self._accepts(data := trial.replace(_SEPARATOR, "").encode()):
                return data
        pieces = [each.encode() for each in text.split(_SEPARATOR)]
        if not self._accepts(b" ".join(pieces)):
            return None
        done = pieces[0]
        for number in range(1, len(pieces)):
            done += b"" if self._accepts(done + b" ".join(pieces[number:])) else b" "
            done += pieces[number]
        return done

    def _accepts(self, text: bytes) -> bool:
        matcher = self._matcher.fork()
        return matcher.advance_bytes(text) == len(text) and matcher.is_complete
