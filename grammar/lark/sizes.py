"""Measures what Lark would expand a grammar into, before it tries.

Lark multiplies out optional parts, inlines terminals and instantiates templates with no cap.
"""

from __future__ import annotations

from math import prod
from typing import Any

from lark import Tree

from ..errors import GrammarError, LimitError
from ..limits import Limits
from .internals import NonTerminal, parse_grammar
from .source import LarkSource

_UNROLLED_BELOW = 50  # Lark splits longer repeats into helper rules
_HELPER_COPIES = 5
_MANY = 1000
_LONGEST_INSTANCE_NAME = 1000


def check_terminals(source: LarkSource, limits: Limits) -> None:
    """Call this before Lark loads a file, since that already inlines its terminals."""
    tree: Any = parse_grammar(source.text, source.path or "<string>")  # type: ignore[no-untyped-call]
    declared = {each.name for line in tree.find_data("declare") for each in line.children}
    bodies: dict[str, list[Any]] = {}
    for definition in tree.find_data("term"):
        parts = definition.children[-1].scan_values(lambda _: True)
        bodies.setdefault(definition.children[0].value, []).extend(parts)
    sizes: dict[str, int] = {}

    def size(name: str) -> int:
        if name not in sizes:
            sizes[name] = 1  # Lark reports a terminal that refers to itself
            sizes[name] = sum(size(getattr(part, "name", "")) for part in bodies.get(name, ())) or 1
        return sizes[name]

    total = 0
    for name, parts in bodies.items():
        for part in parts:
            if isinstance(part, NonTerminal):
                cause = f"rules are not allowed inside terminals, but {name} uses {part.name}"
                raise GrammarError(cause, source.place(name))
            if getattr(part, "name", None) in declared:
                raise GrammarError(f"{part.name} has no text to lend to {name}", source.place(name))
        total += size(name)
        if total > limits.grammar_size:
            raise limits.exceeded("grammar_size", f"the size of {name}", source.place(name))


def check_rules(grammar: Any, source: LarkSource, limits: Limits) -> None:
    expansion = _Expansion(grammar.rule_defs, limits.grammar_size)
    for name, tree, arguments in expansion.queue:
        count = expansion.alternatives(tree, arguments)
        expansion.total += count
        if expansion.total > limits.grammar_size or len(name) > _LONGEST_INSTANCE_NAME:
            what = f"the number of alternatives, once {name.partition('{')[0]} is expanded,"
            error = limits.exceeded("grammar_size", what)
            hint = "; groups with rules of their own are not multiplied out" * (count > _MANY)
            raise LimitError(error.cause + hint, source.place_of_rule(name))


def alternatives(tree: Any, cap: int) -> int:
    """How many Lark makes of one rule and its repeats. Beyond `cap`, the number is too low."""
    expansion = _Expansion([], cap)
    return expansion.alternatives(tree, {}) + expansion.total


class _Expansion:
    def __init__(self, rules: list[Any], cap: int) -> None:
        self._cap = cap + 1
        self._templates = {name: (names, tree) for name, names, tree, _ in rules}
        self._instances: set[str] = set()
        self.total = 0
        self.queue: list[tuple[str, Any, dict[str, str]]] = [
            (name, tree, {}) for name, names, tree, _ in rules if not names
        ]

    def alternatives(self, tree: Any, arguments: dict[str, str]) -> int:
        if not isinstance(tree, Tree):
            return 1
        if tree.data == "template_usage":
            self._name(tree, arguments)
            return 1
        counts = [self.alternatives(child, arguments) for child in tree.children]
        if tree.data == "expansions":
            return sum(counts)
        if tree.data == "maybe":
            return counts[0] + 1
        if tree.data == "expr":
            return self._repeated(counts[0], *tree.children[1:])
        return min(prod(counts), self._cap)

    def _repeated(self, count: int, operator: Any, *bounds: Any) -> int:
        if operator == "?":
            return count + 1
        if operator != "~":
            self.total += 2 * count
            return 2 if operator == "*" else 1
        least, most = max(int(bounds[0]), 0), int(bounds[-1])
        if most >= _UNROLLED_BELOW:
            self.total += count**_HELPER_COPIES * len(str(most))
            return count
        return min(sum(prod([count] * copies) for copies in range(least, most + 1)), self._cap)

    def _name(self, tree: Any, arguments: dict[str, str]) -> str:
        """The name of a template's argument. A new instance joins the queue."""
        if not isinstance(tree, Tree):
            name = str(getattr(tree, "name", tree))
            return arguments.get(name, name)
        template, *values = (self._name(child, arguments) for child in tree.children)
        if tree.data != "template_usage":
            return template
        name = f"{template}{{{','.join(values)}}}"
        if name not in self._instances and template in self._templates:
            self._instances.add(name)
            parameters, body = self._templates[template]
            self.queue.append((name, body, dict(zip(parameters, values, strict=False))))
        return name
