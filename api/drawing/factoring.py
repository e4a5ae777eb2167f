"""Turns BNF into rules whose alternatives share their common beginnings.

`a b? c` arrives as two whole alternatives. As `a (b c | c)`, the choice stands right before the
part that it adds, which is where a shrinker looks for something to delete.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import takewhile

from ..grammar.cfg import Cfg, Terminal
from .rules import DrawnRule, Leaf
from .separated import Bodies, Names, with_separated_lists


def factored_rules(
    cfg: Cfg, of_terminal: Callable[[Terminal], Leaf | DrawnRule]
) -> Leaf | DrawnRule:
    written: Bodies = defaultdict(list)
    for rule in cfg.rules:
        written[rule.name].append(rule.symbols)
    bodies = with_separated_lists(written)
    rules = {name: DrawnRule() for name in bodies}
    symbols: dict[str, Leaf | DrawnRule] = {
        **rules,
        **{t.name: of_terminal(t) for t in cfg.terminals},
    }
    waiting = []
    for name, body in bodies.items():
        for names in body:
            if name in names[1:]:  # A list stays a rule that holds itself.
                rules[name].add(*(symbols[symbol] for symbol in names))
        waiting.append((rules[name], [names for names in body if name not in names[1:]]))

    endings: dict[frozenset[Names], DrawnRule] = {}
    for target, body in waiting:
        groups: defaultdict[Names, list[Names]] = defaultdict(list)
        for names in dict.fromkeys(body):
            groups[names[:1]].append(names)
        for group in groups.values():
            columns = takewhile(lambda names: len(set(names)) == 1, zip(*group, strict=False))
            shared = [symbols[name] for name, *_ in columns]
            if len(group) > 1:
                rests = [names[len(shared) :] for names in group]
                if (key := frozenset(rests)) not in endings:
                    endings[key] = DrawnRule()
                    waiting.append((endings[key], rests))
                shared.append(endings[key])
            target.add(*shared)
    return symbols[cfg.start]
