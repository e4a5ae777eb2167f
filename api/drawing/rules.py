"""Rules over drawable leaves, and what a walk needs to know of them.

Options are sorted by their shortest text (Knuth's generalisation of Dijkstra's algorithm), so the
first one always leads to an end. An option's odds are the number of draws that it takes to reach
everything behind it, so a deep alternative comes up about as often as a shallow one.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from ..automata.regular.terms import UNBOUNDED
from ..grammar import GrammarError, Limits
from .choices import Choices, SimplestChoices

_MOST_PADDING = 24
_MOST_STEPS = 100_000
_LEAST_SHARE = 0.08
_RICH_CYCLE = 3


@dataclass(eq=False)
class Leaf:
    draw: Callable[[Choices], str]
    length: int
    """Of its shortest text."""
    is_fixed: bool = False
    name: str = ""
    variety: float = 1
    """How many draws it deserves."""
    is_open: bool = False
    """Whether it is a value, such as a name or a number, and no keyword or operator."""
    is_given: bool = False
    """Whether the caller's strategy draws it."""

    @cached_property
    def shortest(self) -> str:
        return self.draw(SimplestChoices())


@dataclass(eq=False)
class Option:
    symbols: tuple[Leaf | DrawnRule, ...]
    length: int = 0
    steps: int = 1
    choices: int = 0
    """These three measure its shortest text."""
    padding: int = 0
    """Added choices, so that no option takes fewer than one with a shorter text."""
    recursions: int = 0
    """How many of its symbols can lead back to its rule."""
    grows: bool = False
    """Whether it does so, and takes more steps than the rule needs."""
    is_hungry: bool = False
    """Whether it can make use of a large budget."""
    level: DrawnRule | None = None
    """For an option of a tower, the level that has it."""
    odds: float = 1

    @property
    def rules(self) -> list[DrawnRule]:
        return [symbol for symbol in self.symbols if isinstance(symbol, DrawnRule)]


class Brackets(NamedTuple):
    option: Option
    place: int
    """That of the rule among its symbols."""


@dataclass(eq=False, repr=False)
class DrawnRule:
    options: list[Option] = field(default_factory=list)
    most: int = UNBOUNDED
    """How many times in a row it may hold itself. After that it takes its first option."""
    cycle: DrawnRule | None = None
    """The same for all rules that can lead to one another."""
    width: int = 1
    """For the ending of an alternative, how many rules it stands for."""
    appetite: float = 0
    """Its claim on the budget of a rule that holds it."""
    is_list: bool = False
    separator: Leaf | None = None
    """For a list, what stands between its items."""
    brackets: Brackets | None = None
    """For a tower of operators, what goes round an option that is not bare in its level."""
    bare: frozenset[Option] = frozenset()
    near: frozenset[Option] = frozenset()
    """For a level, whose one symbol is its tower: the options that need no brackets there, and the
    operators that only just do or do not."""

    def add(self, *symbols: Leaf | DrawnRule) -> DrawnRule:
        self.options.append(Option(symbols))
        return self


def repeated(item: Leaf | DrawnRule, least: int, most: int) -> DrawnRule:
    """The required rounds are built by doubling, so a large count costs nothing here."""
    symbols, block = [], item
    for bit in range(least.bit_length()):
        if least >> bit & 1:
            symbols.append(block)
        block = DrawnRule().add(block, block)
    if most > least:
        more = DrawnRule(most=most - least).add()
        symbols.append(more.add(item, more))
    return DrawnRule().add(*symbols)


def prepare(start: DrawnRule, limits: Limits) -> list[DrawnRule]:
    """Sorts and weighs the options under `start`. Returns the rules that can be used."""
    _keep_finite_options(list(_depths(start)), limits)
    if not start.options:
        raise GrammarError("it allows no text", "grammar")
    if start.options[0].length > limits.completion_bytes:
        raise limits.exceeded("completion_bytes", "the shortest text", "grammar")
    depths = _depths(start)
    cycles = _mark_cycles(start)
    for rule in depths:
        longest = 0
        for option in rule.options:
            option.recursions = sum(child.cycle is rule.cycle for child in option.rules)
            option.grows = option.recursions > 0 and option.steps > rule.options[0].steps
            option.odds = max((s.variety for s in option.symbols if isinstance(s, Leaf)), default=1)
            longest = max(longest, option.choices)
            option.padding = min(longest - option.choices, _MOST_PADDING)
    for cycle in cycles:
        _whet(cycle)
    _weigh(depths)
    return list(depths)


def _children(rule: DrawnRule) -> Iterator[DrawnRule]:
    return (child for option in rule.options for child in option.rules)


def _depths(start: DrawnRule) -> dict[DrawnRule, int]:
    depths, queue = {start: 0}, [start]
    for rule in queue:
        for child in _children(rule):
            if child not in depths:
                depths[child] = depths[rule] + 1
                queue.append(child)
    return depths


def _keep_finite_options(rules: list[DrawnRule], limits: Limits) -> None:
    best: dict[DrawnRule, Option] = {}
    users: defaultdict[DrawnRule, list[tuple[DrawnRule, Option]]] = defaultdict(list)
    missing: dict[Option, int] = {}
    queue: list[tuple[int, int, int, DrawnRule, Option]] = []
    tickets = count()

    def offer(rule: DrawnRule, option: Option) -> None:
        for symbol in option.symbols:
            if isinstance(symbol, Leaf):
                option.length += symbol.length
                option.choices += not symbol.is_fixed
            else:
                option.length += best[symbol].length
                option.steps += best[symbol].steps
                option.choices += best[symbol].choices + (len(symbol.options) > 1)
        if not option.length and option.steps > _MOST_STEPS:  # a long way to write nothing
            option.symbols, option.steps, option.choices = (), 1, 0
        heappush(queue, (option.length, option.steps, next(tickets), rule, option))

    for rule in rules:
        for option in rule.options:
            missing[option] = len(option.rules)
            for child in option.rules:
                users[child].append((rule, option))
            if not missing[option]:
                offer(rule, option)
    while queue:
        *_, rule, option = heappop(queue)
        if best.setdefault(rule, option) is option:
            for user, waiting in users[rule]:
                missing[waiting] -= 1
                if not missing[waiting]:
                    offer(user, waiting)
    for rule in rules:
        finite = [option for option in rule.options if not missing[option]]
        finite.sort(key=lambda option: (option.length, option.steps))
        rule.options = finite[:1] + [o for o in finite[1:] if o.length <= limits.completion_bytes]


def _mark_cycles(start: DrawnRule) -> list[list[DrawnRule]]:
    """Strongly connected components, the lowest first, by Gabow's path-based algorithm."""
    cycles: list[list[DrawnRule]] = []
    numbers, unmarked, roots = {start: 0}, [start], [start]
    path = [(start, _children(start))]
    while path:
        rule, children = path[-1]
        child = next(children, None)
        if child is None:
            path.pop()
            if roots[-1] is rule:
                roots.pop()
                cycles.append([])
                while rule.cycle is None:
                    cycles[-1].append(unmarked.pop())
                    cycles[-1][-1].cycle = rule
        elif child not in numbers:
            numbers[child] = len(numbers)
            unmarked.append(child)
            roots.append(child)
            path.append((child, _children(child)))
        elif child.cycle is None:
            while numbers[roots[-1]] > numbers[child]:
                roots.pop()
    return cycles


def _whet(cycle: list[DrawnRule]) -> None:
    """Sets the appetites in a cycle, once those below it are known."""
    options = [option for rule in cycle for option in rule.options]
    if not any(option.recursions for option in options):
        sums = (sum(child.appetite for child in option.rules) for option in options)
        cycle[0].appetite = min(max(sums, default=0), cycle[0].width)
    else:
        below = max((child.appetite for each in options for child in each.rules), default=0)
        appetite = min(below + (sum(option.grows for option in options) / _RICH_CYCLE) ** 2, 1)
        for rule in cycle:
            rule.appetite = appetite * rule.width
    for option in options:
        option.is_hungry = sum(child.appetite for child in option.rules) > 0.5


def _weigh(depths: dict[DrawnRule, int]) -> None:
    ways_in: defaultdict[DrawnRule, list[Option]] = defaultdict(list)
    for rule, depth in depths.items():
        for option in rule.options:
            for child in dict.fromkeys(option.rules):
                if depths[child] > depth:
                    ways_in[child].append(option)
    for rule in reversed(depths):
        draws = sum(option.odds for option in rule.options)
        fewest = min((option.recursions for option in ways_in[rule]), default=0)
        ways = [option for option in ways_in[rule] if option.recursions == fewest]
        for option in ways:
            # One visit to a cycle goes round it many times.
            enters = not option.recursions and any(o.recursions for o in rule.options)
            option.odds = max(option.odds, (draws**0.5 if enters else draws) / len(ways))
        if any(option.recursions for option in rule.options):
            for option in rule.options:  # Every visit is another chance, so odds can be flatter.
                option.odds = max(option.odds, draws * _LEAST_SHARE)

    # A list is longer if its items are varied; lists inside one another get a few in all.
    loops = {rule: [o for o in rule.options[1:] if rule in o.symbols] for rule in depths}
    in_cycle = Counter(rule.cycle for rule in depths if loops[rule])
    for rule, options in loops.items():
        others = sum(option.odds for option in rule.options if option not in options)
        for option in options:
            peers = in_cycle[rule.cycle]
            share = min(max(others, 2), 8) if peers == 1 else 2 / peers**0.75
            if rule.separator and not option.is_hungry:
                option.odds = others * min(max(others / 12, 0.5), share) / len(options)
            else:
                option.odds = max(option.odds, others * share / len(options))
    for rule in depths:
        if rule.brackets:
            _weigh_tower(rule, rule.brackets.option)


def _weigh_tower(tower: DrawnRule, brackets: Option) -> None:
    """Operators get like odds, and three times those of the operands in all."""
    operators = [option for option in tower.options if option.grows and option is not brackets]
    for option in tower.options:
        option.odds = min(option.odds, 8) ** 0.8
    # Where the rules know no precedence, only these brackets put one operator under another.
    levels = {child for option in operators for child in option.rules if child.bare}
    is_flat = all(len(level.bare) >= len(tower.options) for level in levels)
    brackets.odds = max(sum(option.odds for option in operators) * (0.6 if is_flat else 0.12), 0.5)
    growing = sum(option.odds for option in tower.options if option.grows)
    operands = sum(option.odds for option in tower.options) - growing
    for option in tower.options:
        option.odds *= 3 * operands / growing if option.grows else 1
