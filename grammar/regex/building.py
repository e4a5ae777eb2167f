"""Pieces of syntax tree that both dialects spell in the same way."""

from __future__ import annotations

from collections import abc
from functools import lru_cache

from .charsets import ALL_CHARS, complement, normalise
from .tree import Anchor, Chars, Choice, Look, Ranges, Sequence, Tree, Words

START = Anchor(at_end=False)
END = Anchor(at_end=True)
ANY_CHAR = Chars(ALL_CHARS)
NOTHING = Chars(())


@lru_cache(maxsize=1024)
def literal(char: str) -> Chars:
    return Chars(normalise([(ord(char), ord(char))]))


def sequence(items: abc.Sequence[Tree]) -> Tree:
    return items[0] if len(items) == 1 else Sequence(tuple(items))


def choice(options: abc.Sequence[Tree]) -> Tree:
    return options[0] if len(options) == 1 else Choice(tuple(options))


def words(texts: abc.Iterable[str], letter: abc.Callable[[str], Chars] = literal) -> Words:
    """None of the texts may be empty."""
    ordered = tuple(sorted(dict.fromkeys(texts), key=len, reverse=True))
    letters = {char: letter(char) for char in sorted(set("".join(ordered)))}
    options = [Sequence(tuple(map(letters.__getitem__, text))) for text in ordered]
    return Words(tuple(options), ordered, tuple(letters.items()))


def line_edge(line_breaks: Ranges, *, at_end: bool) -> Tree:
    """A multi-line `^` or `$`: on that side lies a line break, or nothing."""
    return Look(Chars(complement(line_breaks)), ahead=at_end, negated=True)


def word_boundary(word: Ranges, *, negated: bool) -> Tree:
    """`\\b`, or `\\B` if negated."""
    letter = Chars(word)
    after_word = (
        Look(letter, ahead=False, negated=False),
        Look(letter, ahead=True, negated=not negated),
    )
    after_other = (
        Look(letter, ahead=False, negated=True),
        Look(letter, ahead=True, negated=negated),
    )
    return Choice((Sequence(after_word), Sequence(after_other)))
