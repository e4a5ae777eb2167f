"""The values that an array with no repeats has left. Exact.

Taking one out costs about its own size, however many went before, since each version shares the
rest with the last. A scalar leaves its word list or its DFA. A container joins a `Branching`, which
follows the text for as long as it agrees with some earlier item. A member's value is ruled out
once every way to go on from it has been written.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, cast

from rpds import HashTrieMap, HashTrieSet

from ...automata.json.forms import ShapeForm, Style, ValueForm
from ...automata.json.layout import COMPARE_MEMBERS
from ...automata.json.words import WordsLeft
from ...automata.regular import terms
from ...automata.regular.derivatives import without_text
from ...automata.regular.reach import distance, shortest
from ...automata.regular.terms import UNBOUNDED
from ..logic.array_case import Arrays
from ..logic.nodes import ARRAY, NOTHING, Node
from ..logic.object_case import Objects
from ..logic.scalar_cases import Constant
from ..logic.values import FrozenObject, first_member, first_value, listing
from . import arrays, objects, shapes
from .classes import unused_keys
from .examples import Examples
from .liveness import Liveness
from .plenty import Plenty
from .scalars import CONSTANT_BITS, quoted

_KEPT_FORMS = 4096
_WORDS_COMPARED = 32

Move = tuple[Any, Any]
Key = tuple[Hashable]
"""A value, wrapped: rpds fails on two keys of one hash whose types differ, such as 0 and ""."""


@dataclass(slots=True, eq=False)
class Remainder:
    """A node less some values. What its form offers is live."""

    form: ValueForm


@dataclass(slots=True, eq=False)
class Distinct:
    """A uniform array with no repeats, after some items."""

    case: Arrays
    left: Node | Remainder | None
    taken: HashTrieSet[Key] = field(default_factory=HashTrieSet)

    def as_case(self) -> Arrays:
        return arrays.with_taken(self.case, {value for (value,) in self.taken})


class _Slot(NamedTuple):
    """One move of a `Branching`."""

    left: Node | Remainder | None
    branches: HashTrieMap[Key, Branching]
    """By the member's value, if an earlier item had it."""


@dataclass(slots=True, eq=False)
class Branching:
    """The containers of a case, less `value` and all that `earlier` leaves out."""

    case: Objects | Arrays
    value: Any
    earlier: Branching | None
    count: int
    lacks_empty: bool
    slots: dict[Move, _Slot] = field(default_factory=dict)
    """By the move of the case that each one narrows. They are worked out when needed."""


Shape = Objects | Arrays | Branching


class Remainders:
    def __init__(
        self,
        style: Style,
        value_form: Callable[[Node], ValueForm],
        liveness: Liveness,
        plenty: Plenty,
        examples: Examples,
    ) -> None:
        self._style, self._limits = style, style.limits
        self._value_form = value_form
        self._liveness, self._plenty, self._examples = liveness, plenty, examples
        self._whole = lru_cache(_KEPT_FORMS)(self._first_remainder)
        self._stepwise: dict[Objects | Arrays, ShapeForm] = {}
        self._fewest = lru_cache(_KEPT_FORMS)(plenty.in_case)

    def after_item(self, array: Distinct | Arrays, value: Hashable) -> Distinct:
        if isinstance(array, Arrays):
            array = Distinct(array, arrays.excluding(array.rest, array.taken).resolved())
        left = array.left and self.without(array.left, value)
        return Distinct(array.case, left, array.taken.insert((value,)))

    def without(self, node: Node | Remainder, value: Any) -> Remainder | None:
        """None if no value is left."""
        form = (node if isinstance(node, Remainder) else self._whole(node)).form
        if isinstance(value, Constant):
            form = form._replace(constants=form.constants & ~CONSTANT_BITS[value])
        elif isinstance(value, str):
            assert isinstance(form.choices, WordsLeft)
            rules = [(without_text(term, value), low, high) for term, low, high in form.strings]
            strings = [r for r in rules if distance(r[0], self._limits) < min(r[2] + 1, UNBOUNDED)]
            form = form._replace(choices=form.choices.without(value), strings=strings)
        elif isinstance(value, tuple):
            form = form._replace(arrays=self._containers_without(form.arrays, value))
        elif isinstance(value, FrozenObject):
            form = form._replace(objects=self._containers_without(form.objects, value))
        else:
            starts = (start.without(value) for start in form.numbers)
            form = form._replace(numbers=[start for start in starts if start])
        return Remainder(form) if any(form) else None

    def form_of(self, shape: Branching) -> ShapeForm:
        steps = self._steps(shape.case)
        moves = [
            [(left, move[1]) for move in each if (left := self._slot(shape, move, key).left)]
            for key, each in zip(steps.names or _first_item(shape), steps.moves, strict=False)
        ]
        may_end = steps.may_end and not shape.lacks_empty
        return replace(steps, may_end=may_end, moves=[*moves, *steps.moves[len(moves) :]])

    def after_member(self, shape: Branching, move: Move, member: str) -> Hashable:
        """The shape that follows one of the moves in `form_of(shape)`."""
        steps, following = self._steps(shape.case), move[1]
        key: Any = 0
        if isinstance(shape.case, Objects):
            key = first_value(member)
            if key not in shape.case.named:
                case = cast(Objects, shapes.case_of(following))
                return replace(case, taken=case.taken | {key})
        value = first_member(member) if key != 0 else first_value(member)
        for whole in steps.moves[steps.names.index(key) if key != 0 else 0]:
            slot = self._slot(shape, whole, key)
            if slot.left is move[0] and whole[1] == following:
                return slot.branches.get((value,)) or following
        raise AssertionError("the move is one of the shape's")

    def example(self, node: Node | Remainder, excluded: Collection[str] = ()) -> str | None:
        """A short text. Inside a search for examples, None may only mean that none is known yet."""
        while True:
            if isinstance(node, Remainder):
                text = min(self._texts(node.form), key=len, default=None)
            else:
                text = self._examples.text_of(node)
            if not excluded or text is None or (value := first_value(text)) not in excluded:
                return text
            if (left := self.without(node, value)) is None:
                return None
            node = left

    def items(
        self, left: Node | Remainder | None, count: int, written: Collection[str]
    ) -> list[str] | None:
        """So many different values, none of them `written`."""
        if 4 * count > self._limits.search_steps:
            raise self._limits.exceeded("search_steps", "the search for enough distinct items")
        items: list[str] = []
        while len(items) < count:
            if left is None or (text := self.example(left)) is None:
                return None
            value = first_value(text)
            if value not in written:
                items.append(text)
            if len(items) < count:
                left = self.without(left, value)
        return items

    def members(self, shape: Any, needs_member: bool = False) -> list[str] | None:
        """Short members that finish a container in which none has been written."""
        members: list[str] = []
        while isinstance(shape, Branching):
            form = self.form_of(shape)
            if form.may_end and (members or not needs_member):
                return members
            if (first := self._first_member(shape, form)) is None:
                return None
            members.append(first[0])
            shape = self.after_member(shape, first[1], first[0])
        case = shapes.case_of(shape)
        rest = (
            self._examples.items(case) if isinstance(case, Arrays) else self._examples.members(case)
        )
        return None if rest is None else members + rest

    def _first_member(self, shape: Branching, form: ShapeForm) -> tuple[str, Move] | None:
        case = shape.case
        keys: list[str | None] = [None]
        if isinstance(case, Objects):
            unused = (next(unused_keys(case, each, self._limits)) for each in form.key_classes)
            keys = [*form.names, *unused]
        required = case.required if isinstance(case, Objects) else ()
        for key, moves in sorted(
            zip(keys, form.moves, strict=True), key=lambda s: s[0] not in required
        ):
            for move in moves:
                if (text := self.example(cast(Node, move[0]))) is not None:
                    return text if key is None else quoted(key) + self._style.colon + text, move
        return None

    def _texts(self, form: ValueForm) -> Iterator[str]:
        yield from (each.value for each, bit in CONSTANT_BITS.items() if form.constants & bit)
        yield from map(quoted, islice(form.choices, _WORDS_COMPARED))
        for term, least, _ in form.strings:
            long_enough = terms.both([term, terms.length_between(least, UNBOUNDED)])
            yield quoted(shortest(long_enough, self._limits) or "")
        yield from (start.finish() for start in form.numbers)
        for brackets, containers in (("[]", form.arrays), ("{}", form.objects)):
            for shape in containers:
                yield from self._examples.enclosed(brackets, self.members(shape))

    def _first_remainder(self, node: Node) -> Remainder:
        form = self._value_form(node)
        return Remainder(form._replace(choices=WordsLeft(sorted(form.choices))))

    def _containers_without(self, containers: Sequence[Any], value: Any) -> list[Shape]:
        left: list[Shape] = []
        for shape in containers:
            if isinstance(shape, Arrays) and arrays.compares_items(shape):
                pieces = shape.minus(listing([value]).cases(ARRAY)[0])
                left += [piece for piece in pieces if self._liveness.has_array(piece)]
            elif self._is_live(narrower := _with_value(shape, value)):
                left.append(narrower)
        return left

    def _is_live(self, shape: Shape) -> bool:
        if not isinstance(shape, Branching) or shape.count < self._fewest(shape.case):
            return True
        steps = self._steps(shape.case)
        keys = steps.names or _first_item(shape)
        if (steps.may_end and not shape.lacks_empty) or any(steps.moves[len(keys) :]):
            return True
        slots = list(zip(keys, steps.moves, strict=False))
        if isinstance(shape.case, Objects) and not self._style.ordered:
            # Every object has a required key, and may as well begin with it.
            slots = [s for s in slots if s[0] in shape.case.required][:1] or slots
        return any(self._slot(shape, move, key).left for key, moves in slots for move in moves)

    def _slot(self, shape: Branching, move: Move, key: Any) -> _Slot:
        """Goes on from the latest version that has worked it out."""
        values = []
        version: Branching | None = shape
        while version and move not in version.slots:
            values.append(version.value)
            version = version.earlier
        left, branches = version.slots[move] if version else (move[0], HashTrieMap())
        for value in reversed(values):
            if left and (key in value if key != 0 else value):
                rest = value[1:] if key == 0 else {k: v for k, v in value.items() if k != key}
                member = value[key]
                branch = _with_value(branches.get((member,)) or shapes.case_of(move[1]), rest)
                if isinstance(branch, Branching):
                    branches = branches.insert((member,), branch)
                    left = left if self._is_live(branch) else self.without(left, member)
        return shape.slots.setdefault(move, _Slot(left, branches))

    def _steps(self, case: Objects | Arrays) -> ShapeForm:
        """A form in which each member leads to a new case. It is always the same object."""
        if case in self._stepwise:
            return self._stepwise[case]
        if isinstance(case, Arrays):
            form = shapes.stepwise_array_form(case, self._liveness)
        else:
            form = shapes.stepwise_object_form(case, self._liveness, self._style.ordered)
            waiting = [name for name in case.named if case.in_turn and name in case.required][1:]
            form.moves = [*form.moves]
            for name in waiting:
                form.moves[form.names.index(name)] = ()
        moves = [[(node, following or case) for node, following in each] for each in form.moves]
        return self._stepwise.setdefault(case, replace(form, moves=moves, distinct=COMPARE_MEMBERS))


def _first_item(shape: Branching) -> Sequence[Any]:
    return [0] if isinstance(shape.case, Arrays) else []


def _with_value(shape: Shape, value: Any) -> Shape:
    earlier = shape if isinstance(shape, Branching) else None
    case = shape.case if isinstance(shape, Branching) else shape
    if isinstance(case, Objects):
        if not case.required <= value.keys() or NOTHING in map(case.value_of, value):
            return shape
        if earlier is None or not value.keys() <= case.named.keys():
            case = objects.with_names(case, [*case.family(), Objects(value)])
    count, lacks_empty = (earlier.count, earlier.lacks_empty) if earlier else (0, False)
    return Branching(case, value, earlier, count + 1, lacks_empty or not value)
