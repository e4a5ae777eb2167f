"""Least fixpoints over nodes that refer to one another, on a bounded Python stack."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from ...grammar import LimitError
from ..logic.nodes import Node

Value = TypeVar("Value")

_DEEPEST_CALL = 24


class _TooDeep(Exception):
    """Unwinds the stack, so that the node it carries is evaluated first."""


class Fixpoint(threading.local, Generic[Value]):
    """Values start at None and only improve. A cycle reads the best value so far.

    `evaluate` calls `value` for the nodes that it needs. A cost of 0 cannot be improved on.
    Each thread has guesses of its own; only settled values, which are exact, are shared.
    """

    def __init__(
        self,
        evaluate: Callable[[Node], Value | None],
        cost: Callable[[Value], int],
        settle: Callable[[Node, Value | None], None],
    ) -> None:
        self._evaluate = evaluate
        self._cost = cost
        self._settle = settle
        self._best: dict[Node, Value] = {}
        self._unsettled: set[Node] = set()
        self._keep_alive: list[Node] = []
        self._depth = self._guesses = 0
        self._improved = False

    def value(self, node: Node) -> Value | None:
        """The value of a node that is not settled yet."""
        if node in self._unsettled:
            self._guesses += 1
        elif self._depth >= _DEEPEST_CALL:
            raise _TooDeep(node)
        elif self._depth:
            self._visit(node)
        else:
            return self._solve(node)
        return self._best.get(node)

    def _solve(self, root: Node) -> Value | None:
        # Not `finally`, whose own lines an interrupt could cut short.
        try:
            best = self._iterate(root)
            self._forget()
            return best
        except BaseException:
            self._forget()
            raise

    def _forget(self) -> None:
        self._best, self._unsettled, self._keep_alive, self._depth = {}, set(), [], 0

    def _iterate(self, root: Node) -> Value | None:
        while True:
            self._improved = False
            self._sweep(root)
            if root not in self._unsettled:
                break
            if not self._improved:
                for node in self._unsettled:
                    self._settle(node, self._best.get(node))
                break
            self._unsettled.clear()
        return self._best.get(root)

    def _sweep(self, root: Node) -> None:
        waiting = [root]
        while waiting:
            try:
                self._visit(waiting[-1])
            except _TooDeep as deep:
                self._unsettled.add(waiting[-1])
                waiting.append(deep.args[0])
            else:
                self._keep_alive.append(waiting.pop())

    def _visit(self, node: Node) -> None:
        self._unsettled.add(node)
        guesses = self._guesses
        self._depth += 1
        try:
            value = self._evaluate(node)
        except _TooDeep:
            self._unsettled.discard(node)
            raise
        except LimitError as error:
            if error.place or node.place is None:
                raise
            raise LimitError(error.cause, str(node.place)) from None
        finally:
            self._depth -= 1
        best = self._best.get(node)
        if value is not None and (best is None or self._cost(value) < self._cost(best)):
            best = self._best[node] = value
            self._improved = True
        if guesses == self._guesses or (best is not None and not self._cost(best)):
            self._unsettled.discard(node)
            self._settle(node, best)
