"""The fewest bytes that the rules need to finish a parse, leaving out separators."""

from __future__ import annotations

from .compiling.productions import UNREACHABLE
from .heaps import Heap
from .kernels import layout as at

Need = tuple[int, int, int]
"""A cost, after which a symbol has been read from an origin."""


class FinishingCosts:
    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self._rules = heap.program.productions
        self._totals: dict[int, int] = heap.notes.setdefault("totals", {})
        self._after: dict[tuple[int, int], int] = heap.notes.setdefault("after", {})

    def total(self, parse: int) -> int:
        if parse not in self._totals:
            rest, node = self._rules.rest, parse
            if self._heap.program.kernels:
                node = self._heap.view[parse + at.PARSE_STACK]
            costs = [rest[dot] + self._cost_after(*read) for dot, *read in self._items(node)]
            self._totals[parse] = min(costs, default=UNREACHABLE)
        return self._totals[parse]

    def _items(self, node: int) -> list[tuple[int, int, int]]:
        """The dot, symbol and origin of each item of an Earley set or an LALR stack."""
        heap, program = self._heap, self._heap.program
        if not program.kernels:
            rows = heap.rows(node, at.ITEMS)
            return [((dot - program.first_dot) // at.DOT_SIZE, *rest) for dot, *rest in rows]  # type: ignore[misc]
        items = []
        for dot, read in program.kernels[heap.view[node + at.STACK_STATE]]:
            origin = node
            for _ in range(read):
                origin = heap.view[origin + at.BELOW]
            items.append((dot, self._rules.owner[dot], origin))
        return items

    def _needs(self, symbol: int, origin: int) -> list[Need]:
        rules, needs = self._rules, []
        climb = rules.climb(symbol)
        for dot, owner, start in self._items(origin):
            if (cost := climb.get(rules.next[dot])) is not None:
                needs.append((cost + rules.rest[dot + 1], owner, start))
        return needs

    def _cost_after(self, symbol: int, origin: int) -> int:
        known = self._after
        stack = [(symbol, origin)]
        while (symbol, origin) not in known:
            if (top := stack[-1]) in known or top[0] == at.ROOT:
                known.setdefault(stack.pop(), 0)
                continue
            needs = self._needs(*top)
            if missing := [need[1:] for need in needs if need[1:] not in known]:
                stack += missing
            else:
                known[top] = min((need[0] + known[need[1:]] for need in needs), default=UNREACHABLE)
        return known[symbol, origin]
