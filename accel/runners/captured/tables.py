"""A pass as one table of int32, whose layout depends only on the pass's shape."""

from __future__ import annotations

from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...engine.protocols import Batch
from ...kernels.cuda import pinned
from ...kernels.plan import PLACE_FIELDS, TILE_FIELDS, Plan, tile_rows
from ..native.places import places_of

SIZES = (1, 16, 64, 128, 256, 512)
"""Passes are padded to these. A longer one is bound by its arithmetic, and is not captured."""
_FIELDS = (1, 1, 1, PLACE_FIELDS, TILE_FIELDS)
_LONG_CONTEXT, _FEW_TILES, _SPLITS = 1024, 16, 16


class Shape(NamedTuple):
    tokens: int
    splits: int
    """Few queries over a long text would leave most of a GPU idle, unless they split its keys."""

    @classmethod
    def of(cls, batch: Batch) -> Shape:
        count = len(batch.tokens)
        is_long = max(len(span.context) for span in batch.spans) > _LONG_CONTEXT
        is_sparse = len(batch.spans) <= _FEW_TILES and count <= 4 * _FEW_TILES
        size = next((size for size in SIZES if size >= count), count)
        return cls(size, _SPLITS if is_long and is_sparse else 1)

    @property
    def starts(self) -> list[int]:
        """Of the table's parts. They are aligned, so that Triton compiles only once."""
        return [0, *accumulate((self.tokens + -self.tokens % 4) * each for each in _FIELDS)]


class Inputs(NamedTuple):
    tokens: Tensor
    blocks: Tensor
    scored: Tensor
    plan: Plan

    @classmethod
    def within(cls, table: Tensor, shape: Shape) -> Inputs:
        count, starts = shape.tokens, shape.starts
        tokens, blocks, scored, places, tiles = (
            table[start : start + count * each].view(count, each)
            for start, each in zip(starts, _FIELDS, strict=False)
        )
        plan = Plan(places, tiles, table[starts[-1] :], shape.splits)
        return cls(tokens[:, 0], blocks[:, 0], scored[:, 0], plan)


def table_of(batch: Batch, shape: Shape, group: int, spare: int, device: torch.device) -> Tensor:
    """On the host. Each token of padding is a text of its own, in the `spare` block."""
    count, size, starts, step = (
        len(batch.tokens),
        shape.tokens,
        shape.starts,
        tile_rows(group) // group,
    )
    staged = pinned(starts[-1] + 1 + count + sum(len(each.context) for each in batch.spans), device)
    table = staged.numpy()
    table[: starts[-1]] = 0
    tokens, blocks, scored, places, tiles, keys = np.split(table, starts[1:])
    tokens[:count], scored[: len(batch.scored)] = batch.tokens, batch.scored
    blocks[:count], blocks[count:], keys[0] = batch.blocks, spare, spare
    places[2::PLACE_FIELDS] = 1
    places[: count * PLACE_FIELDS] = places_of(batch.positions, batch.spans).ravel()
    listed, at = [], 1
    for context, start, end, _ in batch.spans:
        for first in range(start, end, step):
            listed += [first, min(step, end - first), start, len(context), at]
        keys[at : (at := at + len(context))] = np.frombuffer(context, np.int32)
        keys[at : (at := at + end - start)] = blocks[start:end]
    for token in range(count, size):
        listed += [token, 1, token, 0, 0]
    tiles[: len(listed)] = listed
    return staged
