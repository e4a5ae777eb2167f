"""How images travel with a prompt's ids.

A *scene* is the start of a prompt, up to the end of its last image. Its tokens carry it, so tasks
and schedulers need know nothing of images, and a scene lives as long as any text that holds it.
Its first id is replaced by one that no other scene has. Whatever goes by a text's ids, as the
prefix cache does, so tells two images apart.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

_keys = count(2**24)
"""Beyond every vocabulary. Ids have 31 bits, which is too few for a part of a digest."""


@dataclass(frozen=True, eq=False)
class Scene:
    ids: list[int]
    inputs: Callable[[list[int]], Any]
    """The model's keywords, with the pixels, for ids that begin with the scene's."""

    def tokens(self, digest: bytes) -> list[int]:
        """`digest` must cover all that the model reads of the scene."""
        tokens = list(map(_SceneToken, [_key(digest), *self.ids[1:]]))
        for token in tokens:
            token.scene = self
        return [*tokens]


class _SceneToken(int):
    scene: Scene


@lru_cache(maxsize=2**14)
def _key(digest: bytes) -> int:
    return next(_keys)


def scene_of(token: int) -> Scene | None:
    return token.scene if isinstance(token, _SceneToken) else None


def plain_ids(tokens: Sequence[int]) -> list[int]:
    """The tokenizer's own ids, with no images."""
    scene = scene_of(tokens[0]) if tokens else None
    start = scene.ids[: len(tokens)] if scene else []
    return [*start, *tokens[len(start) :]]
