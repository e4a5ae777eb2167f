"""What a result keeps of its mending. Offsets are in bytes of the whole turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

Source = Literal["model", "respelled", "searched", "filler"]


class Mend(NamedTuple):
    offset: int
    """The first value that ends after this is meant."""
    before: bytes
    """What stood before the offset. A check may have had it written again since."""
    source: Source


class Refused(NamedTuple):
    """A value that the model read, or was sure to be missing, and that the constraint rules out."""

    offset: int
    spelling: str
    is_missing: bool


class Mending(NamedTuple):
    mends: Sequence[Mend] = ()
    refused: Refused | None = None
    own: Sequence[tuple[int, ...]] = ()
    """For each token of the text, those that the model saw."""
