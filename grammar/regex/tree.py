"""The syntax tree that every regex dialect is read into.

Flags, case folding and shorthand classes are already resolved here, and `$`, `\\b` and the
multi-line anchors are spelled with `Look` and `Anchor`, so later stages know no dialect.
"""

from __future__ import annotations

from dataclasses import dataclass

Ranges = tuple[tuple[int, int], ...]
"""Inclusive code point ranges: sorted, not touching, and free of surrogates."""


@dataclass(frozen=True, slots=True)
class Chars:
    """One character out of a set."""

    ranges: Ranges


@dataclass(frozen=True, slots=True)
class Sequence:
    items: tuple[Tree, ...]


@dataclass(frozen=True, slots=True)
class Choice:
    """Alternatives, in the order that a backtracking engine would try them."""

    options: tuple[Tree, ...]


@dataclass(frozen=True, slots=True)
class Words(Choice):
    """A long choice of plain texts, longest first. Reading `texts` spares a walk of the options."""

    texts: tuple[str, ...]
    letters: tuple[tuple[str, Chars], ...]
    """What each of their characters matches. No two of these overlap."""

    def __hash__(self) -> int:
        return hash(self.texts)


@dataclass(frozen=True, slots=True)
class Repeat:
    item: Tree
    least: int
    most: int | None
    lazy: bool = False


@dataclass(frozen=True, slots=True)
class Look:
    """A lookahead or lookbehind."""

    item: Tree
    ahead: bool
    negated: bool


@dataclass(frozen=True, slots=True)
class Anchor:
    """The very start or the very end of the text."""

    at_end: bool


Tree = Chars | Sequence | Choice | Repeat | Look | Anchor
