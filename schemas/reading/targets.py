"""The subschemas that references point to, and the check that no cycle of them is empty."""

from __future__ import annotations

from typing import Any, Protocol

from ...grammar import GrammarError, Limits
from ..logic import NOTHING, Node, Reference
from .drafts import Draft
from .places import Path, pointer
from .values import Schema

_ON_THE_STACK = -1


class ReadsSubschemas(Protocol):
    """The reader of the subschemas that share a base URI, a draft and a dynamic scope."""

    draft: Draft
    branches: dict[int, Node]

    def read(self, schema: Any, path: Path, depth: int, owner: Target | None = None) -> Node: ...

    def enter(self, schema: Schema, path: Path) -> ReadsSubschemas: ...

    def follow(self, schema: Schema, keyword: str, path: Path) -> Target: ...


class Target:
    """A subschema that is read once, however many references lead to it."""

    __slots__ = ("height", "in_place", "node", "path", "reader", "reference", "schema")

    def __init__(self, reader: ReadsSubschemas, schema: Any, path: Path) -> None:
        self.reader = reader
        self.schema = schema
        self.path = path
        self.node: Node = NOTHING
        self.reference = Reference()
        self.in_place: list[tuple[Target, Path, int]] = []
        """The references that apply to the same value as this subschema, and their depths in it."""
        self.height = 0

    def use(self, owner: Target | None, path: Path, depth: int) -> Node:
        if owner is not None:
            owner.in_place.append((self, path, depth))
        return self.reference


def link_targets(targets: list[Target], limits: Limits) -> None:
    """Fills in every placeholder, and refuses references that go round without reading input.

    A depth-first search, after which `height` is how deep the logic nests from a target down,
    through references. A target that is only another reference is skipped over, and adds nothing.
    """
    for start in targets:
        if not start.in_place:
            start.reference.target = start.node
            continue
        stack = [] if start.height else [(start, iter(start.in_place))]
        while stack:
            target, edges = stack[-1]
            target.height = _ON_THE_STACK
            for successor, path, _ in edges:
                if successor.height == _ON_THE_STACK:
                    raise GrammarError(
                        f"this reference leads back to {pointer(successor.path)} without stepping"
                        " into an item or a member, so checking a value would never end",
                        pointer(path),
                    )
                if successor.in_place and not successor.height:
                    stack.append((successor, iter(successor.in_place)))
                    break
            else:
                _finish(stack.pop()[0], limits)


def _finish(target: Target, limits: Limits) -> None:
    first = target.in_place[0][0]
    target.height = max(1, *(depth + inner.height for inner, _, depth in target.in_place))
    if target.node is first.reference:
        target.node = first.node
    else:
        target.height += 1
    if target.height > limits.nesting:
        raise limits.exceeded("nesting", "the depth of logic and references", pointer(target.path))
    target.reference.target = target.node
