"""Walks rules from the top down, with no recursion. Each rule is a part that can shrink alone.

A text has a budget of options that make it grow. A rule shares its budget among its parts, so that
trees are bushy and not deep: each part is one more pair of nested rules, and no parser overflows.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from ..automata.regular.terms import UNBOUNDED
from ..grammar import Limits
from .choices import Choices
from .rules import DrawnRule, Leaf, Option, prepare

Token = tuple[Leaf, str]

_SMALL_BUDGET = 2
_BUDGETS = (14, 36)
"""The least and the most for a grammar's larger texts."""
_BUDGET_ODDS = (3, 3, 13, 2)
_DEEP = 3
"""The number of the budget that goes into one deep branch."""
_READABLE_BUDGETS = (1, 2, 4, 3)
_CHARS_PER_GROWTH = 8
_DETOUR = 0.25
_LARGE_BUDGET = 3
_SAME_LEVEL, _NEAR, _FAR = 4, 2, 0.4
_LONG_LIST, _LONG_LIST_ODDS = 4, 3


class Derivation(NamedTuple):
    tokens: list[Token]
    spans: list[slice]
    """The tokens of each symbol of the option that was aimed at, if it came up."""


class _Task(NamedTuple):
    symbol: Leaf | DrawnRule
    into: list[Any]
    parent: DrawnRule
    rounds: int = 0
    """How many times in a row the parent has held itself."""
    limit: float = 0
    """The growth of the whole text at which the parent's budget is used up."""
    share: float = 1
    is_aimed: bool = False
    must_write: bool = False
    level: DrawnRule | None = None
    """That of the nearest operator above."""


class Derivations:
    def __init__(
        self,
        start: Leaf | DrawnRule,
        limits: Limits,
        max_size: int | None = None,
        budget: int | None = None,
    ) -> None:
        self.start = DrawnRule().add(start)
        self.rules = prepare(self.start, limits)
        self.length = self.start.options[0].length
        self._room = UNBOUNDED if max_size is None else max_size - self.length
        growing = sum(option.grows for rule in self.rules for option in rule.options)
        # A small grammar shows all that it has in short texts, which parsers get through sooner.
        most = min(max(3 * growing, _BUDGETS[0]), _BUDGETS[1])
        most = most if max_size is None else max(max_size // _CHARS_PER_GROWTH, _SMALL_BUDGET)
        self._budgets = (
            (budget or 0,) if budget or not growing else (_SMALL_BUDGET, most / 2, most, most / 3)
        )
        self.distances = cache(self._distances)

    def text(self, choices: Choices) -> str:
        return "".join([text for _, text in self.derive(choices).tokens])

    def derive(self, choices: Choices, aim: Option | None = None) -> Derivation:
        """With an `aim`, the text is small and likely to use that option."""
        budgets = self._budgets
        if aim is not None:
            budgets = (1,)
        elif choices.readable and len(budgets) > 1:
            budgets = _READABLE_BUDGETS
        size, tree = choices.pick(len(budgets), _BUDGET_ODDS), list[Any]()
        walk = _Walk(choices, self._room, aim, self.distances(aim), is_deep=size == _DEEP)
        walk.run(_Task(self.start, tree, self.start, limit=budgets[size], is_aimed=aim is not None))
        return _flattened(tree, walk.hit)

    @cached_property
    def _users(self) -> dict[DrawnRule, list[DrawnRule]]:
        users = defaultdict(list)
        for rule in self.rules:
            for child in (child for option in rule.options for child in option.rules):
                users[child].append(rule)
        return users

    def _distances(self, aim: Option | None) -> dict[DrawnRule, int]:
        queue = [rule for rule in self.rules if aim in rule.options] if aim else []
        distances = dict.fromkeys(queue, 0)
        for rule in queue:
            for user in self._users[rule]:
                if user not in distances:
                    distances[user] = distances[rule] + 1
                    queue.append(user)
        return distances


@dataclass
class _Walk:
    choices: Choices
    room: int
    """Characters that the text may gain over its shortest ending."""
    aim: Option | None
    distances: dict[DrawnRule, int]
    is_deep: bool
    """Whether the first part that can use a budget gets it all."""
    growth: int = 0
    is_bracketed: bool = False
    """Whether the last option of a tower was its brackets, which call for an operator."""
    hit: list[list[Any]] = field(default_factory=list)

    def run(self, first: _Task) -> None:
        stack: list[_Task | Option] = [first]
        while stack:
            task = stack.pop()
            if isinstance(task, Option):  # the end of its part
                self.choices.pad(task.padding)
                self.choices.close()
            elif isinstance(task.symbol, Leaf):
                task.into.append((task.symbol, self._leaf(task.symbol)))
            else:
                stack += self._expand(task, task.symbol)

    def _leaf(self, leaf: Leaf) -> str:
        text = leaf.draw(self.choices)
        if len(text) - len(leaf.shortest) > self.room and not leaf.is_given:
            return leaf.shortest
        self.room -= len(text) - len(leaf.shortest)
        return text

    def _expand(self, task: _Task, rule: DrawnRule) -> list[_Task | Option]:
        rounds = task.rounds + 1 if task.parent is rule else 0
        budget = (task.limit - self.growth) * task.share
        if task.parent.cycle is not rule.cycle:  # Every list and expression gets a chance.
            budget = max(budget, 1)
        limit, option = self.growth + budget, rule.options[0]
        is_choice = len(rule.options) > 1 and rounds < rule.most
        is_part = is_choice or (len(rule.options) == 1 and option.recursions and not rule.bare)
        if is_part:
            self.choices.open(rule)
        if is_choice:
            option = rule.options[
                self.choices.pick(len(rule.options), self._odds(task, rule, budget, rounds))
            ]
        ending = [option] if is_part else []
        if option is not rule.options[0] and _extra(task, rule, option) > self.room:
            option = rule.options[0]
        self.room -= _extra(task, rule, option)
        if rule.brackets:
            self.is_bracketed = option is rule.brackets.option
        is_free = self.is_bracketed if rule.brackets else rule.is_list and budget < 0.5
        self.growth += option.grows and not is_free

        opening, closing = _brackets(task, rule, option)
        symbols = (*opening, *option.symbols, *closing)
        task.into.extend([] for _ in symbols)
        is_hit = option is self.aim and not self.hit
        if is_hit:
            self.hit = task.into[len(opening) :][: len(option.symbols)]
        order = list(zip(symbols, task.into, strict=True))
        # With left recursion drawn last, a list shrinks from either end.
        if order and order[0][0] is rule:
            order.append(order.pop(0))
        aimed = None
        if task.is_aimed and not self.hit and order:
            aimed = min(order, key=lambda pair: self._distance(pair[0]))[1]
        tasks, appetite, level = [], 0.0, option.level or task.level
        for symbol, into in reversed(order):
            own = symbol.appetite if isinstance(symbol, DrawnRule) else 0
            appetite += own
            share = own and (1 if self.is_deep else own / appetite)
            tasks.append(
                _Task(symbol, into, rule, rounds, limit, share, into is aimed, is_hit, level)
            )
        return [*ending, *tasks]

    def _distance(self, symbol: Any) -> int:
        return self.distances.get(symbol, UNBOUNDED)

    def _odds(self, task: _Task, rule: DrawnRule, budget: float, rounds: int) -> tuple[float, ...]:
        if task.is_aimed and not self.hit and rule in self.distances:
            return self._steering(rule, budget)
        options = rule.options
        # Few distinct odds, since Hypothesis builds a table for each.
        damping = 2 if budget >= 1 else 2 * (max(round(4 * budget), 0) / 4 + 0.1) ** 2
        odds = []
        for each in options:
            own = each.odds * damping if each.grows else each.odds
            own /= 4 if budget >= _LARGE_BUDGET and not each.is_hungry else 1
            # Printers go wrong between an operator and those that bind about as tightly.
            is_operator = rule.brackets and each.grows and each is not rule.brackets.option
            if is_operator and len(task.parent.bare) < len(options):
                is_near = each in task.parent.near
                own *= _SAME_LEVEL if each.level is task.level else _NEAR if is_near else _FAR
            odds.append(own * 6 if is_operator and self.is_bracketed else own)
        if self.choices.readable:  # People want short examples more than every alternative.
            odds[1:] = [each * 0.5 ** min(1 + self.choices.spent // 25, 10) for each in odds[1:]]
        elif rule.is_list:
            self._lengthen(odds, rule, rounds)
        if task.must_write and not options[0].length:
            odds[0] = 0
        return tuple(odds)

    def _lengthen(self, odds: list[float], rule: DrawnRule, rounds: int) -> None:
        """Whatever the budget, a list of plain items may go on, and a long list gets longer."""
        loops = [number for number, each in enumerate(rule.options) if rule in each.symbols]
        others = sum(odds) - sum(odds[number] for number in loops)
        for number in loops:
            option = rule.options[number]
            is_plain = option.recursions == 1 and not option.is_hungry
            least = _LONG_LIST_ODDS if rounds >= _LONG_LIST else 0.7 * is_plain
            if self.is_deep and not is_plain:
                odds[number] /= 10
            else:
                odds[number] = max(odds[number], least * others / len(loops))

    def _steering(self, rule: DrawnRule, budget: float) -> tuple[float, ...]:
        """Each step gets closer to the aim, but for a detour now and then."""
        here, detour = self.distances[rule], _DETOUR * (budget > 0.5 and self.choices.varies)
        ways = (
            0 if each is self.aim else 1 + min(map(self._distance, each.rules), default=UNBOUNDED)
            for each in rule.options
        )
        return tuple(1 if way <= here else detour if way <= here + 2 else 0 for way in ways)


def _brackets(task: _Task, rule: DrawnRule, option: Option) -> tuple[Any, Any]:
    if rule.brackets is None or option in task.parent.bare:
        return (), ()
    symbols, place = rule.brackets.option.symbols, rule.brackets.place
    return symbols[:place], symbols[place + 1 :]


def _extra(task: _Task, rule: DrawnRule, option: Option) -> int:
    added = sum(leaf.length for side in _brackets(task, rule, option) for leaf in side)
    return int(option.length + added - rule.options[0].length)


def _flattened(tree: list[Any], hit: list[list[Any]]) -> Derivation:
    tokens: list[Token] = []
    edges: list[int] = []
    marked = {id(part) for part in hit}
    stack: list[Any] = [tree]
    while stack:
        node = stack.pop()
        if node is None or id(node) in marked:
            edges.append(len(tokens))
        if isinstance(node, list):
            stack += [None] * bool(hit and node is hit[-1]) + node[::-1]
        elif node is not None:
            tokens.append(node)
    return Derivation(tokens, [slice(*pair) for pair in pairwise(edges)])
