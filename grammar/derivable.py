"""Which symbols of a grammar can be made out of given ones: a least fixpoint, in linear time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .cfg import Rule


def derivable(rules: Sequence[Rule], given: Iterable[str]) -> set[str]:
    agenda = [*given, *(rule.name for rule in rules if not rule.symbols)]
    missing = [len(rule.symbols) for rule in rules]
    users: dict[str, list[int]] = {}
    for number, rule in enumerate(rules):
        for symbol in rule.symbols:
            users.setdefault(symbol, []).append(number)
    found: set[str] = set()
    while agenda:
        symbol = agenda.pop()
        found.add(symbol)
        for number in users.pop(symbol, ()):
            missing[number] -= 1
            if not missing[number]:
                agenda.append(rules[number].name)
    return found
