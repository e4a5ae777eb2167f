"""Finds towers of operators: rules that lead down to one another, and round again in brackets.

As written, `a-(b+c)` takes a run of lucky choices, down to the brackets and up again. Drawn as one
rule that holds every operator, with brackets wherever a level needs them, each pair of nested
operators is as likely as any other, and any operand can shrink to any part of itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Set
from functools import cache
from typing import NamedTuple

from .separated import Bodies, Names

_MOST_LEVELS = 64


class Tower(NamedTuple):
    levels: dict[str, set[str]]
    """Each rule, with those whose alternatives stand in it without brackets."""
    brackets: Names
    """The alternative that leads round again."""
    place: int
    """That of the rule in `brackets`. All else there is terminals."""


def towers(bodies: Bodies, texts: dict[str, str], lists: Set[str]) -> Iterator[Tower]:
    """`texts` has a short text of each terminal. No rule is in two towers."""

    @cache
    def below(name: str) -> list[str]:
        found = [name]
        for each in found:
            units = (body[0] for body in bodies[each] if len(body) == 1 and body[0] in bodies)
            found += [unit for unit in dict.fromkeys(units) if unit not in found]
            if len(found) > _MOST_LEVELS:
                return [name]
        return found

    candidates = []
    for name, alternatives in bodies.items():
        for body in alternatives:
            inner = [place for place, symbol in enumerate(body) if symbol not in texts]
            if len(inner) == 1 and 0 < inner[0] < len(body) - 1:
                levels = [each for each in below(body[inner[0]]) if name in below(each)]
                # A list in the brackets, as in `"(" items ")"`, is no operator.
                while len(levels) > 1 and (levels[0] in lists or len(bodies[levels[0]]) == 1):
                    del levels[0]
                if name in levels:
                    reach = {each: set(below(each)) for each in levels}
                    candidates.append(Tower(reach, body, inner[0]))
    candidates.sort(key=lambda each: (texts[each.brackets[0]].strip() != "(", -len(each.levels)))
    taken: set[str] = set()
    for tower in candidates:
        if taken.isdisjoint(tower.levels):
            taken.update(tower.levels)
            yield tower
