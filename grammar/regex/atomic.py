"""Spells atomic groups and possessive repeats with lookaheads, where that is exact.

An atomic group keeps only the first match that backtracking finds. That match is known without
backtracking when just the group's last part can vary in length: `[a-z]++` is `[a-z]+(?![a-z])`,
and `(?>ab|a)` is `ab|(?!ab)a`.
"""

from __future__ import annotations

from dataclasses import replace

from .building import choice
from .tree import Anchor, Chars, Choice, Look, Repeat, Sequence, Tree

# Each option rules out all the earlier ones, so the result grows with the square of their number.
_MOST_OPTIONS = 32


def first_match_only(tree: Tree) -> Tree | None:
    """The atomic form of `tree`, or None if it is not of a shape that can be spelled exactly."""
    if _width(tree) is not None:
        return tree
    match tree:
        case Sequence(items) if _width(Sequence(items[:-1])) is not None:
            last = first_match_only(items[-1])
            return None if last is None else Sequence((*items[:-1], last))
        case Repeat(item) if _width(item):
            return _committed_repeat(tree)
        case Choice(options) if len(options) <= _MOST_OPTIONS:
            return _first_option(options)
    return None


def _committed_repeat(repeat: Repeat) -> Tree:
    if repeat.lazy:
        return Repeat(repeat.item, repeat.least, repeat.least)
    no_more = Look(repeat.item, ahead=True, negated=True)
    if repeat.most is None:
        return Sequence((repeat, no_more))
    stopped_early = Sequence((replace(repeat, most=repeat.most - 1), no_more))
    return Choice((replace(repeat, least=repeat.most), stopped_early))


def _first_option(options: tuple[Tree, ...]) -> Tree | None:
    if any(_width(option) is None for option in options[:-1]):
        return None
    last = first_match_only(options[-1])
    if last is None:
        return None
    guarded = [
        Sequence((Look(choice(options[:index]), ahead=True, negated=True), option))
        for index, option in enumerate((*options[1:-1], last), start=1)
    ]
    return Choice((options[0], *guarded))


def _width(tree: Tree) -> int | None:
    """The length of every match, or None if it varies.

    Lookarounds also give None: the rewrites copy their operand, and copying one that has itself
    been rewritten would double the tree at each level of nesting.
    """
    match tree:
        case Chars():
            return 1
        case Anchor():
            return 0
        case Sequence(items):
            widths = [width for width in map(_width, items) if width is not None]
            return sum(widths) if len(widths) == len(items) else None
        case Choice(options):
            distinct = set(map(_width, options))
            return distinct.pop() if len(distinct) == 1 else None
        case Repeat(item, least, most) if least == most:
            width = _width(item)
            return None if width is None else width * least
    return None
