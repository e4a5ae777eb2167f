"""Fills gaps under a regex or a list of choices. The witness has the fewest characters."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from ..jit import BUILD_LOCK
from ..text import TextLanguage
from .compiling.regular import RegularProgram
from .filler import Filler, Fragments
from .search import Search
from .template import Template

_programs: WeakKeyDictionary[TextLanguage, RegularProgram] = WeakKeyDictionary()


class RegularFiller(Filler):
    def __init__(self, language: TextLanguage) -> None:
        super().__init__()
        self._limits = language.limits
        with BUILD_LOCK:
            if language not in _programs or _programs[language].is_heavy:
                _programs[language] = RegularProgram(language.term)
            self._main = Search(_programs[language], language.limits)

    def _search(self, fragments: Fragments) -> bytes | None:
        self._main.begin(Template(fragments), 0)
        verdict = self._main.run(self._limits.fill_steps)
        if verdict is None:
            raise self._limits.exceeded("fill_steps", "the work of filling the gaps")
        return self._main.witness().encode() if verdict else None
