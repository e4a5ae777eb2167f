"""Rules over drawable leaves, and what a walk needs to know of them.

Options are sorted by their shortest text (Knuth's generalisation of Dijkstra's algorithm), so the
first one always leads to an end. An option's odds are the number of draws that it takes to reach
everything behind it, so a deep alternative comes up about as often as a shallow one.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count

from ..automata.regular.terms import UNBOUNDED
from ..grammar import GrammarError, Limits
from .choices import Choices

_MOST_PADDING = 24
_MOST_STEPS = 100_000
_LEAST_SHARE = 0.08


@dataclass(eq=False)
class Leaf:
    draw: Callable[[Choices], str]
    length: int
    """Of its shortest text."""
    is_fixed: bool = False
    name: str = ""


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
    odds: float = 1

    @property
    def rules(self) -> list[DrawnRule]:
        return [symbol for symbol in self.symbols if isinstance(symbol, DrawnRule)]


@dataclass(eq=False, repr=False)
class DrawnRule:
    options: list[Option] = field(default_factory=list)
    most: int = UNBOUNDED
    """How many times in a row it may hold itself. After that it takes its first option."""
    cycle: DrawnRule | None = None
    """The same for all rules that can lead to one another."""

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


def prepare(start: DrawnRule, limits: Limits) -> list[Option]:
    """Sorts and weighs the options under `start`. Returns those that can be used."""
    _keep_finite_options(list(_depths(start)), limits)
    if not start.options:
        raise GrammarError("it allows no text", "grammar")
    if start.options[0].length > limits.completion_bytes:
        raise limits.exceeded("completion_bytes", "the shortest text", "grammar")
    depths = _depths(start)
    _mark_cycles(start)
    for rule in depths:
        longest = 0
        for option in rule.options:
            option.recursions = sum(child.cycle is rule.cycle for child in option.rules)
            longest = max(longest, option.choices)
            option.padding = min(longest - option.choices, _MOST_PADDING)
    _weigh(depths)
    return [option for rule in depths for option in rule.options]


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


def _mark_cycles(start: DrawnRule) -> None:
    """Strongly connected components, by Gabow's path-based algorithm."""
    numbers, unmarked, roots = {start: 0}, [start], [start]
    path = [(start, _children(start))]
    while path:
        rule, children = path[-1]
        child = next(children, None)
        if child is None:
            path.pop()
            if roots[-1] is rule:
                roots.pop()
                while rule.cycle is None:
                    unmarked.pop().cycle = rule
        elif child not in numbers:
            numbers[child] = len(numbers)
            unmarked.append(child)
            roots.append(child)
            path.append((child, _children(child)))
        elif child.cycle is None:
            while numbers[roots[-1]] > numbers[child]:
                roots.pop()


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

    # A list is longer if its items are varied; a tower of operators gets a few in all.
    loops = {rule: [o for o in rule.options[1:] if rule in o.symbols] for rule in depths}
    in_cycle = Counter(rule.cycle for rule in depths if loops[rule])
    for rule, options in loops.items():
        others = sum(option.odds for option in rule.options if option not in options)
        for option in options:
            peers = in_cycle[rule.cycle]
            share = min(max(others, 2), 8) if peers == 1 else 2 / peers**0.75
            option.odds = max(option.odds, others * share / len(options))
