"""Boolean formulas over typed cases. Each is brought, lazily, to a union of cases for each type.

Working out the cases of a node never looks into the members of an array or object beyond their
scalars, so recursive schemas need no special care here. Combinations are interned, which makes
the set of nodes that a recursive schema can give rise to finite.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, Self
from weakref import WeakValueDictionary

from ...automata.locks import interned

CONSTANT, NUMBER, STRING, ARRAY, OBJECT = KINDS = range(5)
SCALAR_KINDS = (CONSTANT, NUMBER, STRING)
_ALL_KINDS = (1 << len(KINDS)) - 1
_CONTAINER_KINDS = 1 << ARRAY | 1 << OBJECT

_WIDEST_PRODUCT = 48
"""Past this many container cases, unions stay folded and are decided member by member."""

_FEW_SCALAR_CASES = 4
_MOST_SCALAR_CASES = 4096
_MOST_RIVAL_PAIRS = 300_000


class TooManyCasesError(Exception):
    """Raised with the node at fault; whoever knows the limits reports it."""


class TypedCase(Protocol):
    """A set of values of one type."""

    @property
    def kind(self) -> int: ...

    def meet(self, other: Self) -> Self | None:
        """The values in both. None only if there are none."""

    def minus(self, other: Self) -> Sequence[Self]: ...

    def surely_live(self) -> bool:
        """True only if the case is known, at no cost, to hold a value."""


class Node:
    """A set of JSON values."""

    __slots__ = ("__weakref__", "_cases", "_kinds", "live", "place")

    def __init__(self, live: bool | None = None) -> None:
        self._cases: dict[int, tuple[Any, ...]] | None = None
        self._kinds: int | None = None
        self.live = live  # whether any value belongs, once that is known
        self.place: object = None

    def cases(self, kind: int) -> tuple[Any, ...]:
        """Cases whose union is the values of that kind. Some of them may be empty."""
        known = self._cases
        if known is None:
            known = self._cases = {}
        found = known.get(kind)
        if found is None:
            found = self._find_cases(kind) if self.kinds >> kind & 1 else ()
            found = known.setdefault(kind, found)
        return found

    @property
    def kinds(self) -> int:
        """A bit for each kind that may have values."""
        if self._kinds is None:
            self._kinds = self._find_kinds()
        return self._kinds

    def resolved(self) -> Node:
        return self

    def _find_cases(self, kind: int) -> tuple[Any, ...]:
        raise NotImplementedError

    def _find_kinds(self) -> int:
        raise NotImplementedError


class Typed(Node):
    __slots__ = ("listed",)

    def __init__(self, listed: tuple[TypedCase, ...], live: bool | None) -> None:
        self._cases = self._kinds = self.place = None
        self.live = live
        self.listed = listed

    def _find_cases(self, kind: int) -> tuple[Any, ...]:
        return tuple([case for case in self.listed if case.kind == kind])

    def _find_kinds(self) -> int:
        kinds = 0
        for case in self.listed:
            kinds |= 1 << case.kind
        return kinds


class Reference(Node):
    """Stands for a node that is not built yet."""

    __slots__ = ("target",)

    def __init__(self) -> None:
        super().__init__()
        self.target: Node | None = None

    def resolved(self) -> Node:
        node: Node = self
        while type(node) is Reference and node.target is not None:
            node = node.target
        return node

    def _find_cases(self, kind: int) -> tuple[Any, ...]:
        return self.resolved().cases(kind)

    def _find_kinds(self) -> int:
        assert self.resolved().__class__ is not Reference, "a reference has no target"
        return self.resolved().kinds


class Combination(Node):
    __slots__ = ("parts",)

    def __init__(self, parts: tuple[Node, ...]) -> None:
        super().__init__()
        self.parts = parts

    def _find_kinds(self) -> int:
        kinds = 0
        for part in self.parts:
            kinds |= part.kinds
        return kinds

    def _without(self, cases: Sequence[Any], banned: Iterable[Any]) -> Sequence[Any]:
        for other in banned:
            cases = [piece for case in cases for piece in case.minus(other)]
            if len(cases) > 1:
                cases = self._distinct(cases)
        return cases

    def _distinct(self, cases: Iterable[Any]) -> tuple[Any, ...]:
        distinct = tuple(dict.fromkeys(cases))
        if len(distinct) > _FEW_SCALAR_CASES and distinct[0].kind in SCALAR_KINDS:
            distinct = distinct[0].joined(distinct)
            if len(distinct) > _MOST_SCALAR_CASES:
                raise TooManyCasesError(self)
        return distinct


class Negation(Combination):
    __slots__ = ()

    def _find_cases(self, kind: int) -> tuple[Any, ...]:
        return tuple(self._without(ANYTHING.cases(kind), self.parts[0].cases(kind)))

    def _find_kinds(self) -> int:
        return _ALL_KINDS


class AnyOf(Combination):
    __slots__ = ()

    def _find_cases(self, kind: int) -> tuple[Any, ...]:
        cases = self._distinct([case for part in self.parts for case in part.cases(kind)])
        everything = ANYTHING.cases(kind)
        return everything if all(case in cases for case in everything) else cases


class OneOf(Combination):
    __slots__ = ()

    def _find_cases(self, kind: int) -> tuple[Any, ...]:
        branches = [cases for part in self.parts if (cases := part.cases(kind))]
        if len(branches) <= 1:
            return branches[0] if branches else ()
        found: list[Any] = []
        pairs = 0
        for cases, rivals in zip(branches, branches[0][0].rivals(branches), strict=True):
            pairs += len(cases) * len(rivals)
            if pairs > _MOST_RIVAL_PAIRS:
                raise TooManyCasesError(self)
            found += self._without(cases, rivals)
        return self._distinct(found)


class AllOf(Combination):
    __slots__ = ()

    def _find_kinds(self) -> int:
        kinds = _ALL_KINDS
        for part in self.parts:
            kinds &= part.kinds
        return kinds

    def _find_cases(self, kind: int) -> tuple[Any, ...]:
        # A search narrows a node one exclusion at a time.
        *earlier, last = self.parts
        if type(last) is Negation and len(earlier) > 1:
            wider = _combinations.get((AllOf, tuple(map(id, earlier))))
            if wider is not None and (known := wider._cases) and kind in known:
                return tuple(self._without(known[kind], last.parts[0].cases(kind)))
        everything = ANYTHING.cases(kind)
        unions = []
        banned: list[Any] = []
        for part in self.parts:
            if type(part) is Negation:
                banned += part.parts[0].cases(kind)
            elif not (cases := part.cases(kind)):
                return ()
            elif cases != everything:
                unions.append(cases)
        product = self._product(unions or [everything], fold=kind not in SCALAR_KINDS)
        if product is None:
            widest = max(unions, key=len)
            folded = [
                cases if cases is widest or len(cases) == 1 else self._folded(cases, everything)
                for cases in unions
            ]
            product = self._product(folded, fold=False)
        return tuple(self._without(product or (), banned))

    def _folded(self, cases: tuple[Any, ...], everything: tuple[Any, ...]) -> Sequence[Any]:
        """A union as one case: what is not outside all of its members."""
        return self._without(everything, self._without(everything, cases))

    def _product(self, unions: Sequence[Sequence[Any]], fold: bool) -> Sequence[Any] | None:
        widest = _WIDEST_PRODUCT + sum(map(len, unions))
        cases = unions[0]
        for others in unions[1:]:
            met = []
            for case in cases:
                met += [both for other in others if (both := case.meet(other)) is not None]
                if fold and len(met) > widest:
                    return None
            cases = self._distinct(met) if len(met) > 1 else met
        return cases


# Each kind's module adds its widest case to this.
ANYTHING = Typed((), True)
NOTHING = Typed((), False)

_combinations: WeakValueDictionary[object, Node] = WeakValueDictionary()


def _combine(form: type[Combination], parts: tuple[Node, ...], key: object) -> Node:
    return _combinations.get((form, key)) or interned(_combinations, (form, key), form(parts))


def typed(*cases: TypedCase) -> Node:
    """The union of these cases."""
    for case in cases:
        if case.surely_live():
            return Typed(cases, True)
    return Typed(cases, None) if cases else NOTHING


def all_of(nodes: Iterable[Node]) -> Node:
    parts: dict[Node, None] = {}
    for node in nodes:
        node = node.resolved()
        if type(node) is AllOf:
            parts.update(dict.fromkeys(node.parts))
        elif node is NOTHING:
            return NOTHING
        elif node is not ANYTHING:
            parts[node] = None
    if len(parts) <= 1:
        return next(iter(parts), ANYTHING)
    for part in parts:
        if type(part) is Negation and _all_among(part.parts[0].resolved(), parts):
            return NOTHING
    # The key keeps the order, since the order of the parts decides the declared order of keys.
    return _combine(AllOf, tuple(parts), tuple(map(id, parts)))


def _all_among(node: Node, parts: dict[Node, None]) -> bool:
    return all(part in parts for part in node.parts) if type(node) is AllOf else node in parts


def any_of(nodes: Iterable[Node]) -> Node:
    parts = dict.fromkeys(node.resolved() for node in nodes)
    parts.pop(NOTHING, None)
    if ANYTHING in parts:
        return ANYTHING
    if len(parts) <= 1:
        return next(iter(parts), NOTHING)
    union = _combine(AnyOf, tuple(parts), tuple(map(id, parts)))
    if any(part.live for part in parts):
        union.live = True
    return union


def one_of(nodes: Iterable[Node]) -> Node:
    parts = tuple(part for node in nodes if (part := node.resolved()) is not NOTHING)
    if len(parts) <= 1:
        return parts[0] if parts else NOTHING
    return _combine(OneOf, parts, tuple(map(id, parts)))


def negation(node: Node) -> Node:
    node = node.resolved()
    if type(node) is Negation:
        return node.parts[0]
    if node is ANYTHING or node is NOTHING:
        return NOTHING if node is ANYTHING else ANYTHING
    return _combine(Negation, (node,), id(node))


def conditional(test: Node, then: Node, otherwise: Node) -> Node:
    return any_of([all_of([test, then]), all_of([negation(test), otherwise])])


def surely_empty(node: Node) -> bool:
    """A cheap, one-sided test that looks at types and scalars only."""
    if node.live is not None:
        return not node.live
    return not node.kinds & _CONTAINER_KINDS and not any(map(node.cases, SCALAR_KINDS))


def surely_disjoint(first: Node, second: Node) -> bool:
    if first is ANYTHING or second is ANYTHING or first is second:
        return first is NOTHING or second is NOTHING
    shared = first.kinds & second.kinds
    return not shared or (not shared & _CONTAINER_KINDS and surely_empty(all_of([first, second])))


def surely_within(inner: Node, outer: Node) -> bool:
    return outer is ANYTHING or inner is outer or surely_empty(all_of([inner, negation(outer)]))


def listed_scalars(node: Node) -> frozenset[object] | None:
    """The values of a node that is nothing but a list of scalars."""
    if node.kinds & _CONTAINER_KINDS:
        return None
    lists = [case.choices for case in node.cases(STRING)]
    lists += [case.members.points for case in node.cases(NUMBER)]
    return None if None in lists else frozenset(node.cases(CONSTANT)).union(*lists)


def every_rival(branches: Sequence[Sequence[Any]]) -> Iterator[list[Any]]:
    """For each branch of a `oneOf`, the cases of all the others."""
    for index in range(len(branches)):
        yield [case for other, cases in enumerate(branches) if other != index for case in cases]


def rivals_by_tag(
    branches: Sequence[Sequence[Any]], tags: Sequence[Sequence[Iterable[object] | None]]
) -> Iterator[list[Any]]:
    """Like `every_rival`, but cases whose tags all differ are known not to overlap."""
    holders: dict[object, list[tuple[int, Any]]] = {}
    untagged: list[tuple[int, Any]] = []
    everyone: list[tuple[int, Any]] = []
    for index, (cases, case_tags) in enumerate(zip(branches, tags, strict=True)):
        for case, own in zip(cases, case_tags, strict=True):
            everyone.append((index, case))
            if own is None:
                untagged.append((index, case))
            for tag in own or ():
                holders.setdefault(tag, []).append((index, case))
    for index, case_tags in enumerate(tags):
        near = everyone
        if all(own is not None for own in case_tags):
            near = untagged + [each for own in case_tags for t in own or () for each in holders[t]]
        yield list(dict.fromkeys(case for other, case in near if other != index))
