"""Magnitudes that lose one member at a time. Each version shares nearly all with the last."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .magnitudes import Magnitudes, order_span
from .sets import Exact, scientific

_SPARE_DIGITS = 7
"""No array uses up all the runs of so many digits."""


@dataclass(slots=True, eq=False)
class Spent:
    """A trie of the significant digits of the lost members."""

    orders: int = 0
    """At which the digits that lead here are lost."""
    children: dict[str, Spent] = field(default_factory=dict)
    known: dict[Any, Any] = field(default_factory=dict)
    """Answers about these digits, which hold for every version that has this node."""

    def with_member(self, magnitude: Exact) -> Spent:
        order, digits = scientific(magnitude)
        path = [self]
        for digit in digits:
            path.append(path[-1].children.get(digit, _EMPTY))
        last = path.pop()
        node = Spent(last.orders | order_span(order, order), last.children)
        for parent, digit in zip(reversed(path), reversed(digits), strict=True):
            node = Spent(parent.orders, parent.children | {digit: node})
        return node


_EMPTY = Spent()


class MagnitudesLeft:
    """Answers as the `Magnitudes` of the remaining members would. No lost one is huge."""

    def __init__(self, whole: Magnitudes, spent: Spent, has_zero: bool) -> None:
        self.spent = spent
        self.has_zero = has_zero
        self._whole = whole
        self.possible_orders = whole.possible_orders
        self.has_huge, self.can_grow_huge = whole.has_huge, whole.can_grow_huge

    def find(self, digits: str) -> tuple[Spent | None, int]:
        """The last node on the way, unless no lost member begins so; and these digits' orders."""
        node, stem = self.spent, digits.rstrip("0")
        for digit in stem:
            if digit not in node.children:
                return None, 0
            node = node.children[digit]
        orders = node.orders
        for _ in range(len(digits) - len(stem)):
            if "0" not in node.children:
                return node if orders else None, orders
            node = node.children["0"]
        return node, orders

    def fits_any_digits(self, length: int, room: int, first: int, last: int) -> bool:
        spare = _SPARE_DIGITS
        return self._whole.fits_any_digits(length + spare, room - spare, first, last)

    def orders(self, digits: str) -> int:
        return self._whole.orders(digits) & ~self.find(digits)[1]

    def can_extend(self, digits: str, room: int, first: int, last: int) -> bool:
        if self.fits_any_digits(len(digits), room, first, last):
            return True
        node, spent = self.find(digits)
        if node is None:
            return self._whole.remembered_can_extend(digits, room, first, last)
        key = (self._whole, digits, room, first, last, spent)
        if key not in node.known:
            fits = self._whole.remembered_can_extend(digits, room, first, last, spent)
            if (
                fits
                and self._has_longer(digits)
                and not self.orders(digits) & order_span(first, last)
            ):
                untouched_first = sorted("0123456789", key=node.children.__contains__)
                longer = (digits + digit for digit in untouched_first)
                fits = any(self.can_extend(each, room - 1, first, last) for each in longer)
            node.known[key] = fits
        return bool(node.known[key])

    def _has_longer(self, digits: str) -> bool:
        """Whether a lost member has more digits after these."""
        node = self.spent
        for digit in digits:
            node = node.children.get(digit, _EMPTY)
        return bool(node.children)
