"""Greedy decoding as the peers and the free baseline share it: mask, pass, argmax."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .engines import EngineCursor, MaskEngine
from .replay import EngineFault, check
from .tokenizer import Tokenizer

if TYPE_CHECKING:
    from ..accel.runners.cached_text import CachedText


def greedy_tokens(
    text: CachedText,
    tokenizer: Tokenizer,
    prompt_ids: Sequence[int],
    engine: MaskEngine | None,
    cursor: EngineCursor | None,
) -> Iterator[int]:
    """The model's choices, of which an end of text is the last."""
    ids = list(prompt_ids)
    while True:
        logits = text.logits(ids)[0].cpu().numpy()[: len(tokenizer.tokens)]
        if engine and cursor:
            cursor.fill()
            check(cursor)
            allowed = np.unpackbits(engine.row.view(np.uint8), count=len(logits), bitorder="little")
            if not allowed.any():
                raise EngineFault("the mask is empty")
            logits = np.where(allowed, logits, -np.inf)
        yield (token := int(logits.argmax()))
        if token in tokenizer.eos_ids:
            return
        if cursor and not cursor.advance(token):
            raise EngineFault("advance refused a token of the mask")
        ids.append(token)
