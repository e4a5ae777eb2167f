"""Draws the members of arrays and objects.

A plain shape has bounds and required names, and its members are independent. A shape under `not`,
`contains` or a tuple changes with each member; to end it, the walk follows its shortest ending.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import Any

from ..automata.json.forms import FormSource, Move, Progress, ShapeForm
from ..automata.json.layout import DERIVE_SHAPES, REPEATS_ALLOWED
from ..automata.regular.derivatives import accepts
from ..automata.regular.reach import texts_by_length
from ..automata.regular.terms import ANY_TEXT, Term
from ..schemas.logic import matches
from ..schemas.logic.values import first_value
from ..schemas.lowering.arrays import excluding, is_uniform
from ..schemas.lowering.scalars import quoted
from ..schemas.lowering.shapes import AfterMember
from .choices import Choices
from .strings import LINE_BREAKS

_AT_START = Progress(0, frozenset(), ())
_DECODER = json.JSONDecoder(parse_float=Decimal)
_CROWDED = 200


class Containers:
    def __init__(
        self,
        source: FormSource,
        value: Callable[[Any, Choices, int], str],
        string: Callable[[Term, Choices], str],
    ) -> None:
        self._source, self._style = source, source.style
        self._value, self._string = value, string
        self._form = lru_cache(maxsize=4096)(source.shape_form)
        self._ending = lru_cache(maxsize=4096)(lambda shape: source.last_members(shape, _AT_START))

    def shortest_length(self, shape: Any) -> int:
        return sum(len(member) + 1 for member in self._ending(shape) or ())

    def array(self, shape: Any, choices: Choices, depth: int) -> str:
        items: list[str] = []
        while not is_uniform(shape):
            form = self._form(shape)
            with choices.part("item"):
                if form.moves[0] and choices.flag(_chance(choices, depth, 2 + len(shape.prefix))):
                    node, following = choices.one_of(form.moves[0])
                elif form.may_end or choices.exhausted:
                    return self._enclosed("[]", items + (self._ending(shape) or []))
                else:
                    node, following = _move_of(form.moves[0], (self._ending(shape) or [])[0])
                items.append(self._value(node, choices, depth + 1))
            shape = following or shape
            if form.distinct == DERIVE_SHAPES:
                shape = self._source.derive(shape, items[-1])
        return self._enclosed("[]", items + self._uniform_items(shape, choices, depth))

    def _uniform_items(self, shape: Any, choices: Choices, depth: int) -> list[str]:
        form, items, seen = self._form(shape), list[str](), set[Hashable]()
        while form.moves[0] and len(items) < form.most:
            if choices.exhausted and len(items) < form.least:
                rest = Progress(len(items), frozenset(), seen)  # type: ignore[arg-type]
                return items + (self._source.last_members(shape, rest) or [])
            with choices.part("item"):
                if len(items) >= form.least and not choices.flag(_chance(choices, depth, 2.5)):
                    break
                node, spent = form.moves[0][0][0], choices.spent
                item = self._value(node, choices, depth + 1)
                choices.spent = max(choices.spent, spent + 1)  # A constant takes time too.
            if form.distinct != REPEATS_ALLOWED:
                if first_value(item) in seen:
                    if len(items) >= form.least and not self._has_other(shape, seen):
                        break
                    item = self._source.example(excluding(node, frozenset(seen)))  # type: ignore[arg-type]
                seen.add(first_value(item))
            items.append(item)
        return items

    def _has_other(self, shape: Any, seen: Set[Hashable]) -> bool:
        one_more = Progress(len(seen), frozenset(), seen, needs_member=True)  # type: ignore[arg-type]
        return self._source.last_members(shape, one_more) is not None

    def object(self, shape: Any, choices: Choices, depth: int) -> str:
        members: list[str] = []
        while shape.avoid:
            form = self._form(shape)
            slots = [slot for slot, moves in enumerate(form.moves) if moves]
            with choices.part("member"):
                if slots and choices.flag(_chance(choices, depth, len(slots) / 3)):
                    slot = slots[choices.pick(len(slots), _odds(form, slots))]
                    key = self._key(form, slot, shape.taken, choices)
                    node, following = choices.one_of(form.moves[slot])
                elif form.may_end or choices.exhausted:
                    return self._enclosed("{}", members + (self._ending(shape) or []))
                else:
                    member = (self._ending(shape) or [])[0]
                    key, end = _DECODER.raw_decode(member)
                    moves = form.moves[_slot_of(form, str(key))]
                    node, following = _move_of(moves, member[end + len(self._style.colon) :])
                if key is None:
                    continue
                members.append(self._member(key, node, choices, depth))
            shape = following.case if isinstance(following, AfterMember) else following or shape
            if key not in form.names:
                shape = self._source.derive(shape, members[-1])
        return self._enclosed("{}", members + self._plain_members(shape, choices, depth))

    def _plain_members(self, shape: Any, choices: Choices, depth: int) -> list[str]:
        form = self._form(shape)
        members: dict[str, tuple[int, str]] = {}

        def add(slot: int, key: str) -> None:
            members[key] = slot, self._member(key, form.moves[slot][0][0], choices, depth)

        optional = []
        for slot, moves in enumerate(form.moves):
            if slot < len(form.names) and form.names[slot] in form.required:
                add(slot, form.names[slot])
            elif moves:
                optional.append(slot)
        odds = _odds(form, optional)
        chance = _chance(choices, depth, min(sum(odds), 6))
        while optional and len(members) < form.most:
            with choices.part("member"):
                if not choices.flag(chance):
                    break
                slot = optional[choices.pick(len(optional), odds)]
                key = self._key(form, slot, shape.taken | members.keys(), choices)
                if key is not None:
                    add(slot, key)
        if len(members) < form.least:
            # The shortest values come first, so that a recursive member is the last resort.
            optional.sort(key=lambda slot: len(self._source.example(form.moves[slot][0][0])))
            taken = shape.taken | members.keys()
            spare = ((s, key) for s in optional for key in self._unused_keys(form, s, taken))
            for slot, key in islice(spare, form.least - len(members)):
                add(slot, key)
        written = list(members.values())
        if self._style.ordered or choices.readable:
            written.sort(key=lambda pair: pair[0])
        return [member for _, member in written]

    def _key(self, form: ShapeForm, slot: int, taken: Set[str], choices: Choices) -> str | None:
        """A key of this slot that is not yet written, if there is one."""
        if slot < len(form.names):
            return next(self._unused_keys(form, slot, taken), None)
        keys = form.key_classes[slot - len(form.names)]
        key: str | None = self._string(keys, choices)
        if key in taken or key in form.names:
            key = next(self._unused_keys(form, slot, taken), None)
        # Which patterns such a key escapes depends on the validator's dialect.
        return None if key and not keys.plain and not LINE_BREAKS.isdisjoint(key) else key

    def _unused_keys(self, form: ShapeForm, slot: int, taken: Set[str]) -> Iterator[str]:
        if slot < len(form.names):
            return iter({form.names[slot]} - taken)
        keys = texts_by_length(form.key_classes[slot - len(form.names)], self._style.limits)
        return (key for key in keys if key not in taken and key not in form.names)

    def _member(self, key: str, node: Any, choices: Choices, depth: int) -> str:
        return quoted(key) + self._style.colon + self._value(node, choices, depth + 1)

    def _enclosed(self, brackets: str, members: list[str]) -> str:
        return brackets[0] + self._style.comma.join(members) + brackets[1]


def _chance(choices: Choices, depth: int, mean: float) -> float:
    """Of one more member. The mean count falls with depth, and as the document grows."""
    mean /= 1 + depth / 3 + choices.spent // _CROWDED * 4
    return min(round(mean / (1 + mean), 2) or 0.01, 0.9)


def _odds(form: ShapeForm, slots: Sequence[int]) -> tuple[float, ...]:
    """Beside declared names, a key that the schema says nothing about is rare."""
    names, classes = len(form.names), form.key_classes
    return tuple(
        1 if slot < names else 0.3 if names and classes[slot - names] is ANY_TEXT else 2
        for slot in slots
    )


def _slot_of(form: ShapeForm, key: str) -> int:
    if key in form.names:
        return form.names.index(key)
    return len(form.names) + next(n for n, c in enumerate(form.key_classes) if accepts(c, key))


def _move_of(moves: Sequence[Move], text: str) -> Move:
    value = _DECODER.decode(text)
    return next((move for move in moves[1:] if matches(move[0], value)), moves[0])  # type: ignore[arg-type]
