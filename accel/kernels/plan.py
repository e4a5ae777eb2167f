"""What attention over the block cache is told of a pass, in int32 tables on the device."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor

PLACE_FIELDS, TILE_FIELDS = 3, 5
NO_LIMIT = 2**30


class Plan(NamedTuple):
    places: Tensor
    """Each token's position, its order, and the end of its descendants' orders. A token sees those
    of its span whose range holds its order."""
    tiles: Tensor
    """Runs of one span's tokens: the first, how many, the span's first, how many tokens are cached
    before that, and where the span's keys begin. Padding has a tile each, with no cached token."""
    keys: Tensor
    """For each span, the blocks of its cached tokens and then of its own."""
    splits: int


def tile_rows(group: int) -> int:
    """A tile has a row for each of its tokens' queries that share a head of keys."""
    return max(1 << (group - 1).bit_length(), 32)
