"""Finds where a space can be written at no loss, so that a gap needs few boundaries.

After a name, a number or a bracket, different things may follow. After a space, all of them can.
"""

from __future__ import annotations

from collections.abc import Iterable

from ...earley.lexing.lexer import DEAD, NO_EXIT, Lexer


class Separators:
    def __init__(self, lexer: Lexer) -> None:
        self._lexer = lexer
        self._space = 1 << lexer.alphabet.ascii_classes[0x20]
        self._verdicts: dict[tuple[int, int], bool] = {}

    def after_space(self, boundary: int, ignored: Iterable[int], others: list[int]) -> int | None:
        """The boundary that an ignored space leads to, if each other lexeme loses no text there."""
        lexer = self._lexer
        for lexeme in ignored:
            row = lexer.rows[lexer.starts[lexeme][boundary]]
            after = lexer.exits[next((to for chars, to in row if chars & self._space), DEAD)]
            if after in (NO_EXIT, boundary):
                continue
            starts = (lexer.starts[each] for each in others)
            if lexer.boundaries[after].may_end >= lexer.boundaries[boundary].may_end and all(
                self._includes(each[after], each[boundary]) for each in starts
            ):
                return after
        return None

    def _includes(self, wide: int, narrow: int) -> bool:
        if (wide, narrow) not in self._verdicts:
            self._verdicts[wide, narrow] = self._simulates(wide, narrow)
        return self._verdicts[wide, narrow]

    def _simulates(self, first_wide: int, first_narrow: int) -> bool:
        """Whether one state reads each text that the other does, and asks no more of the rest."""
        lexer, pairs = self._lexer, [(first_wide, first_narrow)]
        seen = set(pairs)
        for wide, narrow in pairs:
            if wide == narrow or not lexer.reach[narrow] or self._verdicts.get((wide, narrow)):
                continue
            if not self._ends_as_freely(lexer.exits[wide], lexer.exits[narrow]):
                return False
            for chars, target in lexer.rows[narrow]:
                for others, other in lexer.rows[wide]:
                    if chars & others and (other, target) not in seen:
                        seen.add((other, target))
                        pairs.append((other, target))
                    chars &= ~others
                if chars and lexer.reach[target]:
                    return False
        self._verdicts.update(dict.fromkeys(pairs, True))
        return True

    def _ends_as_freely(self, wide: int, narrow: int) -> bool:
        if NO_EXIT in (wide, narrow):
            return narrow == NO_EXIT
        loose, strict = self._lexer.boundaries[wide], self._lexer.boundaries[narrow]
        return loose.past == strict.past and loose.guard <= strict.guard
