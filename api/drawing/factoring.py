"""Turns BNF into rules whose alternatives share their common beginnings.

`a b? c` arrives as two whole alternatives. As `a (b c | c)`, the choice stands right before the
part that it adds, which is where a shrinker looks for something to delete.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from itertools import takewhile

from ..grammar.cfg import Cfg
from .rules import Brackets, DrawnRule, Leaf, Option
from .separated import Bodies, Names, with_separated_lists
from .towers import Tower, towers

SEPARATORS = (",", ";")


def factored_rules(cfg: Cfg, leaves: Mapping[str, Leaf]) -> Leaf | DrawnRule:
    """A terminal that has no leaf has no text."""
    written: Bodies = {}
    for rule in cfg.rules:
        written.setdefault(rule.name, []).append(rule.symbols)
    bodies: Bodies = with_separated_lists(written) | {
        t.name: [] for t in cfg.terminals if t.name not in leaves
    }
    return _Factoring(bodies, leaves).symbols[cfg.start]


class _Factoring:
    def __init__(self, bodies: Bodies, leaves: Mapping[str, Leaf]) -> None:
        self._bodies, self._leaves = bodies, leaves
        self._rules = {name: DrawnRule() for name in bodies}
        self.symbols: dict[str, Leaf | DrawnRule] = {**self._rules, **leaves}
        self._endings: dict[frozenset[Names], DrawnRule] = {}
        self._waiting: list[tuple[DrawnRule, list[Names]]] = []
        lists = {name for name in bodies if self._is_list(name)}
        texts = {name: leaf.shortest for name, leaf in leaves.items()}
        for tower in towers(bodies, texts, lists):
            self._add_tower(tower)
        for name, rule in self._rules.items():
            if not rule.options:
                self._add_written(rule, name, bodies[name])
        for ending, rests in self._waiting:
            self._add(ending, rests)

    def _is_list(self, name: str) -> bool:
        """Also notes that in the rule, with its separator if it has one."""
        is_list = False
        for body in self._bodies[name]:
            if len(body) > 1 and name in (body[0], body[-1]):
                leaf = self._leaves.get(body[1] if body[0] == name else body[-2])
                is_list |= len(body) == 2 and (leaf is None or body[0] == name)
                if leaf and (len(body) > 2 or body[0] != name):
                    self._rules[name].separator = leaf
                    is_list |= leaf.shortest.strip() in SEPARATORS
        self._rules[name].is_list = is_list
        return is_list

    def _add_tower(self, tower: Tower) -> None:
        whole, owned = DrawnRule(), dict[str, list[Option]]()
        for name in tower.levels:
            first = len(whole.options)
            bodies = [b for b in self._bodies[name] if len(b) != 1 or b[0] not in tower.levels]
            # `NAME` stays apart from `NAME "(" ... ")"`, since only one of them grows.
            for body in bodies:
                if len(body) == 1 or body == tower.brackets:
                    self._add(whole, [body])
                if body == tower.brackets:
                    whole.brackets = Brackets(whole.options[-1], tower.place)
            rest = [body for body in bodies if len(body) != 1 and body != tower.brackets]
            self._add_written(whole, name, rest)
            owned[name] = whole.options[first:]
            for option in owned[name]:
                option.level = self._rules[name]
        for name, below in tower.levels.items():
            level = self._rules[name].add(whole)
            level.bare = frozenset(option for each in below for option in owned.get(each, ()))
            above = [each for each in tower.levels if each not in below and owned[each]][-1:]
            is_lowest = len(below & tower.levels.keys()) == 1  # It holds operands.
            near = above if is_lowest else [name, *above]
            level.near = frozenset(option for each in near for option in owned[each])
            level.is_list, level.separator = False, None

    def _add_written(self, target: DrawnRule, name: str, bodies: list[Names]) -> None:
        for body in bodies:
            if name in body[1:]:  # A list stays a rule that holds itself.
                self._add(target, [body])
        self._add(target, [body for body in bodies if name not in body[1:]])

    def _add(self, target: DrawnRule, bodies: list[Names]) -> None:
        groups: defaultdict[Names, list[Names]] = defaultdict(list)
        for body in dict.fromkeys(bodies):
            groups[body[:1]].append(body)
        for group in groups.values():
            columns = takewhile(lambda names: len(set(names)) == 1, zip(*group, strict=False))
            shared = [self.symbols[name] for name, *_ in columns]
            if len(group) > 1:
                rests = [body[len(shared) :] for body in group]
                if (key := frozenset(rests)) not in self._endings:
                    width = max(sum(name in self._rules for name in rest) for rest in rests)
                    self._endings[key] = DrawnRule(width=width)
                    self._waiting.append((self._endings[key], rests))
                shared.append(self._endings[key])
            target.add(*shared)
