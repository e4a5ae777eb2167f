"""Numbered rules, with the fewest bytes that each part of them takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from heapq import heapify, heappop, heappush

Production = tuple[int, Sequence[int]]

UNREACHABLE = 2**60
"""The cost of what derives no text."""


def least_costs(rules: Sequence[Production], terminals: Mapping[int, int]) -> dict[int, int]:
    """The cost of the cheapest text of each symbol that has one, by Knuth's algorithm."""
    users = defaultdict(list)
    for number, (_, symbols) in enumerate(rules):
        for symbol in symbols:
            users[symbol].append(number)
    missing = [len(symbols) for _, symbols in rules]
    sums = [0] * len(rules)
    queue = [(cost, symbol) for symbol, cost in terminals.items()]
    queue += [(0, owner) for owner, symbols in rules if not symbols]
    heapify(queue)
    costs: dict[int, int] = {}
    while queue:
        cost, symbol = heappop(queue)
        if symbol not in costs:
            costs[symbol] = cost
            for number in users[symbol]:
                missing[number] -= 1
                sums[number] = min(sums[number] + cost, UNREACHABLE - 1)
                if not missing[number]:
                    heappush(queue, (sums[number], rules[number][0]))
    return costs


class Productions:
    """A dot is a place in a rule. Those of one rule are numbered in a row."""

    def __init__(self, rules: Sequence[Production], terminal_costs: Mapping[int, int]) -> None:
        costs = least_costs(rules, terminal_costs)
        self.nullable = set(least_costs(rules, {}))
        self.first_dots: list[int] = []
        self.next: list[int] = []
        """The symbol after each dot, or 0."""
        self.owner: list[int] = []
        self.rest: list[int] = []
        """The cost of the symbols after each dot."""
        self.opens: dict[int, list[int]] = {}
        """For a symbol, the dots before it that only nullable symbols precede."""
        self._climbs: dict[int, dict[int, int]] = {}
        for owner, symbols in rules:
            self.first_dots.append(len(self.next))
            for dot, symbol in enumerate(symbols, len(self.next)):
                self.opens.setdefault(symbol, []).append(dot)
                if symbol not in self.nullable:
                    break
            rest = [0]
            for symbol in reversed(symbols):
                rest.append(min(rest[-1] + costs.get(symbol, UNREACHABLE), UNREACHABLE))
            self.next += [*symbols, 0]
            self.owner += [owner] * len(rest)
            self.rest += reversed(rest)

    def climb(self, symbol: int) -> dict[int, int]:
        """For each symbol that can begin with this one, the cost of finishing it."""
        if symbol not in self._climbs:
            costs: dict[int, int] = {}
            queue = [(0, symbol)]
            while queue:
                cost, reached = heappop(queue)
                if reached not in costs:
                    costs[reached] = cost
                    for dot in self.opens.get(reached, ()):
                        heappush(queue, (cost + self.rest[dot + 1], self.owner[dot]))
            self._climbs[symbol] = costs
        return self._climbs[symbol]
