"""The text in the making: fragments that are settled, with a gap between each two.

To the constraint a gap is any number of bytes; to the model it is a run of slots. Each gap keeps
a `filling`, and fragments and fillings together are always a valid text within the token budget.
A canvas is immutable, so an edit that is refused, or only a guess, leaves nothing behind.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from ..runners.denoiser import OPEN
from .skeleton import Hole


class Cell(NamedTuple):
    token: int
    origin: Literal["given", "forced", "sampled"]
    slot: int | None = None
    """Where the model proposed it."""


@dataclass(frozen=True)
class Fragment:
    """`cells` are what the model sees of `text`: all of it, but for what the prompt holds."""

    text: bytes = b""
    cells: tuple[Cell, ...] = ()

    def __add__(self, other: Fragment) -> Fragment:
        return Fragment(self.text + other.text, self.cells + other.cells)


@dataclass(frozen=True)
class Region:
    """A gap of the first canvas. Tokens that land inside it split it into several gaps."""

    number: int
    hole: Hole
    after: bytes
    """The fixed text that follows."""
    is_tail: bool
    """Whether it runs to the end of the text."""


@dataclass(frozen=True)
class SlotGap:
    region: Region
    filling: bytes
    slots: tuple[int, ...] = ()
    """A name for each, which it keeps as the canvas shifts."""
    lead: bytes = b""
    """A space of the template that the gap must start with, so that " word" can be one token."""
    is_last: bool = True
    """Whether it is the last of its region."""
    is_begun: bool = False
    """Whether the model has written in its region."""
    is_sealed: bool = False
    """Whether the model has said where it ends. It then grows only if the constraint needs it."""
    growths: int = 0
    """How often the region has been given slots."""


class Refusal(NamedTuple):
    slot: int
    token: int
    is_first: bool
    """A token that is refused inside a gap gets another chance when its slot comes first."""


@dataclass(frozen=True)
class Canvas:
    fragments: tuple[Fragment, ...]
    gaps: tuple[SlotGap, ...]
    next_slot: int = 0
    refusals: frozenset[Refusal] = frozenset()
    is_cut_short: bool = False
    """Whether a budget has turned down a token that the model chose."""
    undecided: int = 0
    """Checks that ran out of steps."""

    @cached_property
    def ids(self) -> tuple[int, ...]:
        """What the model reads."""
        ids = [cell.token for cell in self.fragments[0].cells]
        for gap, fragment in zip(self.gaps, self.fragments[1:], strict=True):
            ids += [OPEN] * len(gap.slots) + [cell.token for cell in fragment.cells]
        return tuple(ids)

    @cached_property
    def written(self) -> list[Cell]:
        """The cells that count against the budget."""
        return [cell for each in self.fragments for cell in each.cells if cell.origin != "given"]

    @property
    def slots(self) -> list[int]:
        return [slot for gap in self.gaps for slot in gap.slots]

    @property
    def completion(self) -> bytes:
        pairs = zip(self.gaps, self.fragments[1:], strict=True)
        return self.fragments[0].text + b"".join(gap.filling + after.text for gap, after in pairs)

    def starts(self) -> Iterator[int]:
        """For each gap, the index of its first slot in `ids`."""
        position = 0
        for fragment, gap in zip(self.fragments, self.gaps, strict=False):
            position += len(fragment.cells)
            yield position
            position += len(gap.slots)

    def find(self, slot: int) -> tuple[int, int] | None:
        """The slot's gap and its place there, unless it is gone."""
        for index, gap in enumerate(self.gaps):
            if slot in gap.slots:
                return index, gap.slots.index(slot)
        return None

    def is_anchored(self, index: int) -> bool:
        """Whether a gap's left context is as good as known, so that masks apply at its start."""
        region = self.gaps[index].region
        return index == 0 or (region.hole.is_fenced and self.gaps[index - 1].region is not region)

    def split(
        self, index: int, left: SlotGap | None, middle: Fragment, right: SlotGap | None
    ) -> Canvas:
        """Puts `middle` in the place of a gap, with what remains of that on each side."""
        before, after = self.fragments[index : index + 2]
        pieces = [before, middle] if left else [before + middle]
        pieces[-1:] = [pieces[-1], after] if right else [pieces[-1] + after]
        remains = [gap for gap in (left, right) if gap]
        return replace(
            self,
            fragments=(*self.fragments[:index], *pieces, *self.fragments[index + 2 :]),
            gaps=(*self.gaps[:index], *remains, *self.gaps[index + 1 :]),
        )

    def with_fillings(self, fillings: Sequence[bytes], first: int = 0) -> Canvas:
        gaps = list(self.gaps)
        for index, filling in enumerate(fillings, first):
            if gaps[index].filling != filling:
                gaps[index] = replace(gaps[index], filling=filling)
        return replace(self, gaps=tuple(gaps))
