"""Rewrites `unevaluatedProperties` and `unevaluatedItems` into plain logic.

A key or an index is evaluated under a condition: that one of the in-place subschemas that name it
passes. So the keyword says, of each, "its condition holds, or its value meets my schema". Thus

    anyOf: [A, B], unevaluatedProperties: U       (A names the key a, and B the key b)

becomes (A, or a meets U) and (B, or b meets U) and (every other key meets U). That is linear in
the schema. Only patterns and `contains`, which name no fixed places, need a case for each subset.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from ...grammar.regex import Tree
from .. import logic
from ..logic import ANYTHING, NOTHING, Node, TypedCase
from . import scalars, values
from .context import ScanContext
from .places import Path, pointer, with_place
from .targets import ReadsSubschemas
from .values import Schema

_PARTS_PER_SUBSCHEMA = 8


@dataclass(frozen=True)
class _Pattern:
    source: str


_Slot = str | int
"""A key or an index."""

_Sweep = _Pattern | Node
"""All the keys that match a pattern, or all the items that meet the node of a `contains`."""

_Conditions = dict[_Slot | _Sweep | None, Node]
"""When each part of a value is evaluated. None stands for the whole of it."""


class Unevaluated:
    """One use of either keyword. It is finished once every reference is known to be sound."""

    def __init__(
        self,
        scan: ScanContext,
        reader: ReadsSubschemas,
        schema: Schema,
        path: Path,
        keyword: str,
        rest: Node,
    ) -> None:
        self.reference = logic.Reference()
        self._reader = reader
        self._schema = schema
        self._path = path
        self._keyword = keyword
        self._rest = rest
        self._scan = scan
        self._limits = scan.limits
        self._known: dict[tuple[ReadsSubschemas, int], _Conditions] = {}

    def finish(self) -> None:
        conditions = self._conditions_beside(self._reader, self._schema, self._path)
        options = [conditions.pop(None, NOTHING)]
        slots = {part: when for part, when in conditions.items() if isinstance(part, _Slot)}
        sweeps: dict[Node, list[_Sweep]] = {}
        for part, when in conditions.items():
            if isinstance(part, _Sweep):
                sweeps.setdefault(when, []).append(part)
        certain = sweeps.pop(ANYTHING, [])
        if 2 ** len(sweeps) > self._limits.alternatives:
            what = "the number of ways to evaluate a value"
            raise self._limits.exceeded("alternatives", what, pointer((self._path, self._keyword)))
        self._spend(2 ** len(sweeps) * (1 + len(slots)) * (1 + len(conditions) - len(slots)))
        for size in range(len(sweeps) + 1):
            for holding in combinations(sweeps, size):
                active = certain + [sweep for when in holding for sweep in sweeps[when]]
                options.append(logic.all_of([*holding, *self._clauses(slots, active)]))
        self.reference.target = with_place((self._path, self._keyword), logic.any_of(options))

    def _clauses(self, slots: dict[_Slot, Node], sweeps: list[_Sweep]) -> Iterator[Node]:
        """What the keyword demands when exactly these sweeps apply."""
        sources = [sweep.source for sweep in sweeps if isinstance(sweep, _Pattern)]
        trees = [values.pattern(source, self._path, self._limits) for source in sources]
        swept = logic.typed(*(logic.strings(pattern=tree) for tree in trees))
        rest = logic.any_of([self._rest, *(sweep for sweep in sweeps if isinstance(sweep, Node))])
        yield self._holding(dict.fromkeys(slots, ANYTHING), trees, rest)
        by_condition: dict[Node, dict[_Slot, Node]] = {}
        for slot, when in slots.items():
            if when is not ANYTHING and not logic.matches(swept, slot):
                by_condition.setdefault(when, {})[slot] = rest
        for when, members in by_condition.items():
            yield logic.any_of([when, self._holding(members, [], None)])

    def _holding(self, slots: dict[Any, Node], skipped: list[Tree], rest: Node | None) -> Node:
        """Objects or arrays whose slots meet their nodes, and every value of another type."""
        cases: list[TypedCase] = scalars.scalar_cases(scalars.ANY_TYPE, None, None)
        if self._keyword == "unevaluatedItems":
            prefix = [slots.get(index, ANYTHING) for index in range(max(slots, default=-1) + 1)]
            return logic.typed(*cases, logic.arrays(prefix, rest or ANYTHING), logic.ANY_OBJECT)
        patterns = [(tree, ANYTHING) for tree in skipped]
        return logic.typed(*cases, logic.ANY_ARRAY, logic.objects(slots, (), patterns, rest))

    def _conditions(self, reader: ReadsSubschemas, schema: Any, path: Path) -> _Conditions:
        """What a subschema evaluates, given that it passes."""
        if not isinstance(schema, dict):
            return {}
        reader = reader.enter(schema, path)
        key = (reader, id(schema))
        if key not in self._known:
            own = reader.draft.own_keywords(schema)
            if self._keyword in own:
                self._known[key] = {None: ANYTHING}
            else:
                self._known[key] = self._conditions_beside(reader, own, path)
        return self._known[key]

    def _conditions_beside(
        self, reader: ReadsSubschemas, schema: Schema, path: Path
    ) -> _Conditions:
        """What the keywords of a subschema evaluate, leaving out the unevaluated one."""
        ways: dict[Any, list[Node]] = {part: [ANYTHING] for part in self._named(reader, schema)}
        self._spend(len(ways))
        for guard, inner in self._applied(reader, schema, path):
            self._spend(len(inner))
            for part, when in inner.items():
                ways.setdefault(part, []).append(logic.all_of([guard, when]))
        return {part: logic.any_of(conditions) for part, conditions in ways.items()}

    def _named(self, reader: ReadsSubschemas, schema: Schema) -> list[_Slot | _Sweep | None]:
        """What a subschema evaluates by itself."""
        if self._keyword == "unevaluatedProperties":
            if "additionalProperties" in schema:
                return [None]
            patterns = map(_Pattern, schema.get("patternProperties", ()))
            return [*schema.get("properties", ()), *patterns]
        prefix_keyword, rest_keyword = reader.draft.item_keywords(schema)
        if rest_keyword in schema:
            return [None]
        indexes = range(len(schema.get(prefix_keyword, ())))
        if "contains" in schema and reader.draft.number >= 2020:
            return [*indexes, reader.branches[id(schema["contains"])]]
        return [*indexes]

    def _applied(
        self, reader: ReadsSubschemas, schema: Schema, path: Path
    ) -> Iterator[tuple[Node, _Conditions]]:
        """For each in-place subschema: when it applies and passes, and what it then evaluates."""
        for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            if keyword in schema:
                target = reader.follow(schema, keyword, path)
                yield ANYTHING, self._conditions(target.reader, target.schema, target.path)
        for keyword in ("allOf", "anyOf", "oneOf"):
            for index, branch in enumerate(schema.get(keyword, ())):
                guard = ANYTHING if keyword == "allOf" else reader.branches[id(branch)]
                yield guard, self._conditions(reader, branch, (path, keyword, index))
        if "if" in schema:
            test = reader.branches[id(schema["if"])]
            for keyword, guard in (("if", test), ("then", test), ("else", logic.negation(test))):
                yield guard, self._conditions(reader, schema.get(keyword), (path, keyword))
        for keyword in ("dependentSchemas", "dependencies"):
            for key, branch in schema.get(keyword, {}).items():
                has_key = logic.typed(logic.objects({}, (key,)))
                yield has_key, self._conditions(reader, branch, (path, keyword, key))

    def _spend(self, parts: int) -> None:
        """The rewriting makes new subschemas, which count against the same limit."""
        scan = self._scan
        scan.subschemas_left -= 1 + parts // _PARTS_PER_SUBSCHEMA
        if scan.subschemas_left < 0:
            what = "the expansion of this keyword"
            raise self._limits.exceeded("subschemas", what, pointer((self._path, self._keyword)))
