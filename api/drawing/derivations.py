"""Walks rules from the top down, with no recursion. Each rule is a part that can shrink alone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..grammar import Limits
from .choices import Choices
from .rules import DrawnRule, Leaf, Option, prepare

Token = tuple[Leaf, str]

_SIZES = (4, 12, 36)
"""How many recursive options one cycle may take before their odds start to halve."""
_FEW_OPTIONS = 40
_MOST_HALVINGS = 10
_CROWDED, _SHORT = 300, 25
"""Counts of choices after which a text should wind down."""


class _Room(NamedTuple):
    size: int
    choices: int


class _Task(NamedTuple):
    symbol: Leaf | DrawnRule
    into: list[Any]
    parent: DrawnRule | None
    rounds: int
    """How many times in a row the parent has held itself."""
    growth: list[int]
    """A count of recursive options, shared by all that lies in one visit to a cycle."""


class Derivations:
    def __init__(self, start: Leaf | DrawnRule, limits: Limits) -> None:
        self._start = DrawnRule().add(start)
        options = prepare(self._start, limits)
        self._is_recursive = any(option.recursions for option in options)
        # A small grammar shows all that it has in short texts, which parsers get through sooner.
        self._scale = 0.5 if len(options) < _FEW_OPTIONS else 1
        self.length = self._start.options[0].length

    def text(self, choices: Choices) -> str:
        return "".join([text for _, text in self.tokens(choices)])

    def tokens(self, choices: Choices) -> list[Token]:
        size = choices.one_of(_SIZES) if self._is_recursive else 0
        room = _Room(int(size * self._scale), int(_CROWDED * self._scale))
        tree: list[Any] = []
        stack: list[_Task | Option] = [_Task(self._start, tree, None, 0, [0])]
        while stack:
            task = stack.pop()
            if isinstance(task, Option):
                choices.pad(task.padding)
                choices.close()
            elif isinstance(task.symbol, Leaf):
                task.into.append((task.symbol, task.symbol.draw(choices)))
            else:
                stack += _expand(task, task.symbol, room, choices)
        return list(_flatten(tree))


def _expand(task: _Task, rule: DrawnRule, room: _Room, choices: Choices) -> list[_Task | Option]:
    """What to put on the stack. An option there marks the end of its part."""
    rounds = task.rounds + 1 if task.parent is rule else 0
    growth = task.growth if task.parent and task.parent.cycle is rule.cycle else [0]
    option, ending = rule.options[0], list[_Task | Option]()
    if len(rule.options) > 1 and rounds < rule.most:
        choices.open(rule)
        option = rule.options[
            choices.pick(len(rule.options), _odds(rule, growth[0], room, choices))
        ]
        growth[0] += option is not rule.options[0] and option.recursions > 0
        ending.append(option)
    elif option.recursions and len(rule.options) == 1:
        choices.open(rule)
        ending.append(option)
    task.into.extend([] for _ in option.symbols)
    tasks = [
        _Task(symbol, into, rule, rounds, growth)
        for symbol, into in zip(option.symbols, task.into, strict=True)
    ]
    # With left recursion drawn last, a list shrinks from either end.
    if tasks and tasks[0].symbol is rule:
        tasks.append(tasks.pop(0))
    return [*ending, *reversed(tasks)]


def _odds(rule: DrawnRule, growth: int, room: _Room, choices: Choices) -> tuple[float, ...]:
    first, *others = rule.options
    excess = max(growth - room.size, 0)
    if choices.readable:  # People want short examples more than they want every alternative.
        damping = 0.5 ** min(excess + choices.spent // _SHORT, _MOST_HALVINGS)
        return (first.odds, *[option.odds * damping for option in others])
    halvings = excess + max(choices.spent - room.choices, 0) // 50
    damping = 2 * 0.5 ** min(halvings, _MOST_HALVINGS)
    return (first.odds, *[o.odds * damping if o.recursions else o.odds for o in others])


def _flatten(tree: list[Any]) -> Iterator[Token]:
    stack: list[Any] = [tree]
    while stack:
        node = stack.pop()
        if isinstance(node, list):
            stack += reversed(node)
        else:
            yield node
