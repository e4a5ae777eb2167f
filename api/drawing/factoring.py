"""Turns BNF into rules whose alternatives share their common beginnings.

`a b? c` arrives as two whole alternatives. As `a (b c | c)`, the choice stands right before the
part that it adds, which is where a shrinker looks for something to delete.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import takewhile

from ..grammar.cfg import Cfg, Terminal
from .rules import Leaf, Rule

_Names = tuple[str, ...]


def factored_rules(cfg: Cfg, of_terminal: Callable[[Terminal], Leaf | Rule]) -> Leaf | Rule:
    rules = {rule.name: Rule() for rule in cfg.rules}
    symbols: dict[str, Leaf | Rule] = {**rules, **{t.name: of_terminal(t) for t in cfg.terminals}}
    bodies: defaultdict[str, list[_Names]] = defaultdict(list)
    for rule in cfg.rules:
        if rule.name in rule.symbols[1:]:  # A list stays a rule that holds itself.
            rules[rule.name].add(*(symbols[name] for name in rule.symbols))
        else:
            bodies[rule.name].append(rule.symbols)

    waiting = [(rules[name], body) for name, body in bodies.items()]
    endings: dict[frozenset[_Names], Rule] = {}
    for target, body in waiting:
        groups: defaultdict[_Names, list[_Names]] = defaultdict(list)
        for names in dict.fromkeys(body):
            groups[names[:1]].append(names)
        for group in groups.values():
            columns = takewhile(lambda names: len(set(names)) == 1, zip(*group, strict=False))
            shared = [symbols[name] for name, *_ in columns]
            if len(group) > 1:
                rests = [names[len(shared) :] for names in group]
                if (key := frozenset(rests)) not in endings:
                    endings[key] = Rule()
                    waiting.append((endings[key], rests))
                shared.append(endings[key])
            target.add(*shared)
    return symbols[cfg.start]
