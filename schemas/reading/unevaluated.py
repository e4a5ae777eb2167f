"""Rewrites `unevaluatedProperties` and `unevaluatedItems` into plain logic.

What counts as evaluated depends on which in-place subschemas pass. So the keyword becomes a union
over the ways that they can pass: each way demands its subschemas, and holds whatever they leave
over to the keyword's schema. For example,

    anyOf: [{properties: {a: A}}, {properties: {b: B}}], unevaluatedProperties: false

has the ways "first, only a", "second, only b" and "both, only a and b". A way need not say that the
other branches fail, because evaluating more can only make the keyword easier to meet.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from .. import logic
from ..logic import ANYTHING, NOTHING, Node
from . import scalars, values
from .places import Path, pointer, with_place
from .values import Schema

if TYPE_CHECKING:
    from .reader import Reader


class Evaluated(NamedTuple):
    """The members or the items that some subschemas evaluate."""

    everything: bool = False
    keys: frozenset[str] = frozenset()
    patterns: frozenset[str] = frozenset()
    leading_items: int = 0
    contained: frozenset[Node] = frozenset()

    def plus(self, other: Evaluated) -> Evaluated:
        if self.everything or other.everything:
            return _EVERYTHING
        return Evaluated(
            False,
            self.keys | other.keys,
            self.patterns | other.patterns,
            max(self.leading_items, other.leading_items),
            self.contained | other.contained,
        )


_KEYS_PER_SUBSCHEMA = 32
_NONE = Evaluated()
_EVERYTHING = Evaluated(everything=True)

Ways = dict[Evaluated, Node]
"""What may be evaluated, each with a condition under which at least that much is."""


class Unevaluated:
    """One use of either keyword. It is finished once every reference is known to be sound."""

    def __init__(
        self, reader: Reader, schema: Schema, path: Path, keyword: str, rest: Node
    ) -> None:
        self.reference = logic.Reference()
        self._reader = reader
        self._schema = schema
        self._path = path
        self._keyword = keyword
        self._rest = rest
        self._limits = reader.scan.limits
        self._known: dict[tuple[Reader, int], Ways] = {}
        self._order: dict[str | Node, int] = {}
        """When each key, pattern or node was met, so that the result never depends on hashing."""

    def finish(self) -> None:
        options = [ANYTHING]
        if self._rest is not ANYTHING:
            ways = self._ways_beside(self._reader, self._schema, self._path).items()
            options = [logic.all_of([condition, self._leftovers(seen)]) for seen, condition in ways]
        self.reference.target = with_place((self._path, self._keyword), logic.any_of(options))

    def _leftovers(self, seen: Evaluated) -> Node:
        """Holds all but the `seen` members or items to the keyword's schema."""
        if seen.everything:
            return ANYTHING
        others = scalars.scalar_cases(scalars.ANY_TYPE, None, None)
        if self._keyword == "unevaluatedItems":
            rest = logic.any_of([self._rest, *sorted(seen.contained, key=self._order.__getitem__)])
            array = logic.arrays((ANYTHING,) * seen.leading_items, rest)
            return logic.typed(*others, array, logic.ANY_OBJECT)
        keys = dict.fromkeys(sorted(seen.keys, key=self._order.__getitem__), ANYTHING)
        trees = [values.pattern(text, self._path, self._limits) for text in sorted(seen.patterns)]
        members = logic.objects(keys, (), tuple((tree, ANYTHING) for tree in trees), self._rest)
        return logic.typed(*others, logic.ANY_ARRAY, members)

    def _ways(self, reader: Reader, schema: Any, path: Path) -> Ways:
        """The ways of a subschema, given that it passes."""
        if not isinstance(schema, dict):
            return {_NONE: ANYTHING}
        reader = reader.enter(schema, path)
        key = (reader, id(schema))
        if key not in self._known:
            own = reader.draft.own_keywords(schema)
            closed = self._keyword in own
            ways = {_EVERYTHING: ANYTHING} if closed else self._ways_beside(reader, own, path)
            self._known[key] = ways
        return self._known[key]

    def _ways_beside(self, reader: Reader, schema: Schema, path: Path) -> Ways:
        """The ways of every keyword in a subschema but the unevaluated one."""
        ways = {self._evaluated_here(reader, schema): ANYTHING}
        self._spend(1)
        if _EVERYTHING in ways:
            return ways

        def when(branch: Any, *steps: str | int) -> Ways:
            inner = self._ways(reader, branch, (path, *steps))
            return self._both({_NONE: reader.branches[id(branch)]}, inner)

        for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
            if keyword in schema:
                target = reader.follow(schema, keyword, path)
                ways = self._both(ways, self._ways(target.reader, target.schema, target.path))
        for index, branch in enumerate(schema.get("allOf", ())):
            ways = self._both(ways, self._ways(reader, branch, (path, "allOf", index)))
        if "oneOf" in schema:
            branches = enumerate(schema["oneOf"])
            options = [when(branch, "oneOf", index) for index, branch in branches]
            ways = self._both(ways, _either(options))
        for index, branch in enumerate(schema.get("anyOf", ())):
            ways = self._perhaps(ways, when(branch, "anyOf", index))
        if "if" in schema:
            then = self._ways(reader, schema.get("then"), (path, "then"))
            otherwise = self._ways(reader, schema.get("else"), (path, "else"))
            failed = {_NONE: logic.negation(reader.branches[id(schema["if"])])}
            options = [self._both(when(schema["if"], "if"), then), self._both(failed, otherwise)]
            ways = self._both(ways, _either(options))
        for keyword in ("dependentSchemas", "dependencies"):
            for key, branch in schema.get(keyword, {}).items():
                has_key = {_NONE: logic.typed(logic.objects({}, (key,)))}
                inner = self._ways(reader, branch, (path, keyword, key))
                ways = self._perhaps(ways, self._both(has_key, inner))
        return ways

    def _evaluated_here(self, reader: Reader, schema: Schema) -> Evaluated:
        if self._keyword == "unevaluatedProperties":
            if "additionalProperties" in schema:
                return _EVERYTHING
            keys = values.members(schema.get("properties", {}), self._path)
            for key in keys:
                self._order.setdefault(key, len(self._order))
            patterns = frozenset(schema.get("patternProperties", ()))
            return Evaluated(keys=frozenset(keys), patterns=patterns)
        prefix_keyword, rest_keyword = reader.draft.item_keywords(schema)
        if rest_keyword in schema:
            return _EVERYTHING
        contained = []
        if "contains" in schema and reader.draft.number >= 2020:
            contained.append(reader.branches[id(schema["contains"])])
            self._order.setdefault(contained[0], len(self._order))
        leading_items = len(schema.get(prefix_keyword, ()))
        return Evaluated(leading_items=leading_items, contained=frozenset(contained))

    def _both(self, first: Ways, second: Ways) -> Ways:
        if len(first) * len(second) > self._limits.alternatives:
            what = "the number of ways to evaluate a value"
            raise self._limits.exceeded("alternatives", what, pointer((self._path, self._keyword)))
        products = []
        for seen, condition in first.items():
            for more, extra in second.items():
                self._spend(1 + (len(seen.keys) + len(more.keys)) // _KEYS_PER_SUBSCHEMA)
                products.append({seen.plus(more): logic.all_of([condition, extra])})
        return _either(products)

    def _perhaps(self, ways: Ways, optional: Ways) -> Ways:
        return self._both(ways, {**optional, _NONE: ANYTHING})

    def _spend(self, subschemas: int) -> None:
        """The rewriting makes new subschemas, which count against the same limit."""
        scan = self._reader.scan
        scan.subschemas_left -= subschemas
        if scan.subschemas_left < 0:
            what = "the expansion of this keyword"
            raise self._limits.exceeded("subschemas", what, pointer((self._path, self._keyword)))


def _either(options: list[Ways]) -> Ways:
    conditions: dict[Evaluated, list[Node]] = {}
    for ways in options:
        for seen, condition in ways.items():
            if condition is not NOTHING:
                conditions.setdefault(seen, []).append(condition)
    return {seen: logic.any_of(nodes) for seen, nodes in conditions.items()}
