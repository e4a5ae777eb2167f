"""How many slots each gap shows the model.

A gap starts with a few, gets more when the model has used them up without ending it, and always
has as many as its filling needs. The token budget and the model's window cap them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from .canvas import Canvas, SlotGap
from .completions import Completions

_MOST_DOUBLINGS = 3


@dataclass(frozen=True, kw_only=True)
class Habits:
    """What a model does with slots that it has no use for."""

    ends_text: bool
    """It predicts an end-of-text id in those after its answer."""
    ends_gaps: bool
    """It does so in any gap."""
    gap_slots: int
    """How many to start a gap with."""
    tail_slots: int
    """How many to give the end of the text at a time, if the model marks that end."""

    def marks_end_of(self, gap: SlotGap) -> bool:
        return self.ends_gaps or (self.ends_text and gap.region.is_tail)


class Sizing:
    def __init__(self, completions: Completions, habits: Habits, room: int | None) -> None:
        """`room` is the length of the longest canvas that the model can read."""
        self._completions = completions
        self._habits = habits
        self._room = room

    def apply(self, canvas: Canvas) -> Canvas:
        spare = int(self._completions.spare(canvas))
        gaps, sizes = list(canvas.gaps), []
        taken: dict[int, int] = {}
        for index, gap in enumerate(gaps):
            size, needed = len(gap.slots), int(self._completions.cost(gap.filling))
            if not size and not gap.is_sealed:
                size = self._new_slots(gap)
                gaps[index] = replace(gap, growths=gap.growths + 1)
            left = spare - taken.get(gap.region.number, 0)
            sizes.append(max(min(size, needed + left), needed, 1))
            taken[gap.region.number] = spare - left + sizes[-1] - needed
        if self._room is not None:
            _trim(sizes, self._room - sum(len(each.cells) for each in canvas.fragments))
        name = canvas.next_slot
        for index, (gap, size) in enumerate(zip(gaps, sizes, strict=True)):
            if size != len(gap.slots):
                added = range(name, name + size - len(gap.slots))
                gaps[index] = replace(gap, slots=(*gap.slots[:size], *added))
                name += len(added)
        return replace(canvas, gaps=tuple(gaps), next_slot=name)

    def _new_slots(self, gap: SlotGap) -> int:
        habits, hole = self._habits, gap.region.hole
        if gap.region.is_tail and habits.ends_text:
            return min(hole.longest, habits.tail_slots)
        if gap.growths and not habits.ends_gaps:
            return habits.gap_slots
        doublings = min(hole.is_wide + gap.growths, _MOST_DOUBLINGS)
        return min(hole.longest, habits.gap_slots << doublings)


def _trim(sizes: list[int], room: int) -> None:
    """Takes slots from the largest gaps, and from the last of equals."""
    for _ in range(sum(sizes) - room):
        sizes[max(reversed(range(len(sizes))), key=sizes.__getitem__)] -= 1
