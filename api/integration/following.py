"""Matches the rows of each step to the tracks that they came from, by their tokens alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import accumulate

from ..sampler.errors import UsageError
from .tracks import Track

_RESTING_TOKENS = 2**18
_TOKENS_PER_TRACK = 512
"""What a track's state is taken to weigh, beside its tokens."""


def followed(earlier: list[Track], sequences: list[list[int]]) -> list[Track]:
    """The next step of a call, all of whose rows go on from its prompts."""
    moved = _moved(earlier, sequences)
    if None in moved:
        raise UsageError("the rows do not go on from the prompts of `generate`", "input_ids")
    return [track for track in moved if track is not None]


class OwnLoops:
    """The tracks of loops that do not say where a call starts. The latest rows come first."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []

    def step(self, sequences: list[list[int]], start: Callable[[int], Track]) -> list[Track]:
        """`start(row)` takes that row for a prompt."""
        moved = [
            None if track is None or track.has_strayed else track
            for track in _moved(self._tracks, sequences)
        ]
        goes_on = any(track and track.answer and not track.is_broken for track in moved)
        rows = []
        for row, track in enumerate(moved):
            try:
                rows.append(track if track and goes_on else start(row))
            except UsageError:
                if track is None or not track.is_broken:
                    raise
                rows.append(track)  # It is no prompt, so it is a draft that will be rejected.
        self._tracks = rows + self._resting(rows)
        return rows

    def _resting(self, rows: list[Track]) -> list[Track]:
        """Other prompts may come back: after a rejected draft, or when rows take turns."""
        current = set(rows)
        others = [track for track in self._tracks if track not in current]
        if not others:
            return []
        prompts = {track.key for track in rows}
        others = [track for track in others if track.key not in prompts]
        sizes = accumulate(_TOKENS_PER_TRACK + len(t.prompt) + len(t.answer) for t in others)
        return [track for track, size in zip(others, sizes, strict=True) if size <= _RESTING_TOKENS]


def _moved(earlier: list[Track], sequences: list[list[int]]) -> list[Track | None]:
    """For each sequence a track that has been moved to it, or None if no prompt begins it."""
    moved: list[Track | None] = []
    taken: set[Track | None] = set()
    for row, sequence in enumerate(sequences):
        parent = next(_parents(earlier, row, sequence), None)
        moved.append(parent.fork() if parent and parent in taken else parent)
        taken.add(parent)
    for track, sequence in zip(moved, sequences, strict=True):
        if track is not None:
            track.follow(sequence)
    return moved


def _parents(earlier: list[Track], row: int, sequence: list[int]) -> Iterator[Track]:
    """Tracks from which `sequence` may have come. Equal prompts may differ in their constraint."""
    own = earlier[row : row + 1]
    yield from (track for track in own if track.leads_to(sequence))
    number = own[0].number if own else None
    begun = [track for track in earlier if sequence[: len(track.prompt)] == track.prompt]
    begun.sort(key=lambda track: (-len(track.prompt), track.number != number))
    yield from (track for track in begun if track.leads_to(sequence))
    yield from begun
