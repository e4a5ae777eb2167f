"""Gives the groups in a rule names of their own, where Lark would multiply them out too far.

Lark turns `("a" | "b")~20` into a million alternatives. Named groups leave the language as it is
for an Earley parser, though not for an LALR(1) table, where they can bring conflicts.
"""

from __future__ import annotations

from typing import Any

from lark import Tree

from .internals import NonTerminal
from .sizes import alternatives

_MOST_ALTERNATIVES = 300


def name_groups(grammar: Any) -> None:
    for definition in list(grammar.rule_defs):
        if alternatives(definition[2], _MOST_ALTERNATIVES) > _MOST_ALTERNATIVES:
            grammar.rule_defs += _split(*definition)


def _split(name: str, parameters: Any, tree: Any, options: Any) -> list[Any]:
    """Changes `tree`, and returns the new rules. Those of a template are templates too."""
    helpers: list[Any] = []

    def named(group: Any) -> Any:
        if not isinstance(group, Tree) or group.data == "value":
            return group
        use: Any = NonTerminal(f"__{name}_group_{len(helpers)}")
        body: Any = Tree("expansions", [Tree("expansion", [group])])
        helpers.append((use.name, parameters, body, options))
        if parameters:
            arguments = [Tree("value", [NonTerminal(each)]) for each in parameters]
            use = Tree("template_usage", [use, *arguments])
        return Tree("value", [use])

    for part in list(tree.iter_subtrees()):
        if part.data in ("expansion", "expr"):
            part.children = [named(child) for child in part.children]
    return helpers
