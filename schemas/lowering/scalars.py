"""String cases as the JSON driver takes them, and the shortest scalars of a node."""

from __future__ import annotations

import json
from collections.abc import Iterator

from ...automata.json.forms import Style
from ...automata.json.layout import FALSE_BIT, NULL_BIT, TRUE_BIT
from ...automata.numeric.spellings import number_start
from ...automata.regular.reach import distance, shortest
from ...automata.regular.terms import ANY_TEXT, UNBOUNDED, Term
from ...grammar import Limits
from ..logic.nodes import CONSTANT, NUMBER, STRING, Node
from ..logic.scalar_cases import FALSE, NULL, TRUE, Strings

CONSTANT_BITS = {NULL: NULL_BIT, TRUE: TRUE_BIT, FALSE: FALSE_BIT}


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def string_rule(case: Strings, limits: Limits) -> tuple[Term, int, int] | None:
    """The pattern and length bounds of a case with no choices, or None if no string fits."""
    if case.least > case.most:
        return None
    if case.pattern is ANY_TEXT:
        return ANY_TEXT, case.least, case.most
    language = case.language()
    nearest = distance(language, limits)
    if nearest == UNBOUNDED or nearest > case.most:
        return None
    return language, 0, UNBOUNDED if language.high <= case.most else case.most


def shortest_scalars(node: Node, style: Style) -> Iterator[str]:
    """A shortest text of each scalar case."""
    limits = style.limits
    for constant in node.cases(CONSTANT):
        yield constant.value
    for numbers in node.cases(NUMBER):
        if numbers.surely_live():
            yield number_start(numbers.members, style.plain, limits).finish()
    for case in node.cases(STRING):
        if case.choices:
            yield quoted(min(case.choices, key=lambda text: (len(text), text)))
        elif rule := string_rule(case, limits):
            if rule[1] > limits.completion_bytes:
                raise limits.exceeded("completion_bytes", "the shortest string that fits")
            yield quoted("a" * rule[1] or shortest(rule[0], limits) or "")
