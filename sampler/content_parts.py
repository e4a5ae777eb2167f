"""Gives a chat template each message's content in the shape that it reads.

Until then a content is one string, in which a mark stands for each image, so that messages can be
joined and added to as text.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from cachetools import LRUCache, cached

from ..automata.locks import FreedByFork

IMAGE_MARK = f"{secrets.randbits(96):030}"

_PROBE = "probed words"
_BEFORE = {"system": (), "user": (), "assistant": ("user",)}
_AFTER = {"system": ("user",), "assistant": ("user",)}


def words_of(content: str) -> str:
    return content.replace(IMAGE_MARK, "\n")


def shaped(tokenizer: Any, messages: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The messages for `apply_chat_template`. A template that loops over a content's parts would
    drop a string in silence."""
    return [
        {**each, "content": _parts(content)}
        if isinstance(content := each.get("content"), str)
        and (IMAGE_MARK in content or _needs_parts(tokenizer, each["role"]))
        else dict(each)
        for each in messages
    ]


def _parts(content: str) -> list[dict[str, str]]:
    parts = []
    for text in content.split(IMAGE_MARK):
        parts += [{"type": "image"}, *[{"type": "text", "text": text}] * bool(text)]
    return parts[1:] or [{"type": "text", "text": ""}]


def _key(tokenizer: Any, role: str) -> tuple[object, ...]:
    return type(tokenizer), str(getattr(tokenizer, "chat_template", None)), role


@cached(LRUCache(256), key=_key, lock=FreedByFork())
def _needs_parts(tokenizer: Any, role: str) -> bool:
    before, after = (
        shaped(tokenizer, ({"role": each, "content": "Hello."} for each in roles))
        for roles in (_BEFORE.get(role, ("user", "assistant")), _AFTER.get(role, ()))
    )

    def shows(content: object) -> bool:
        messages = [*before, {"role": role, "content": content}, *after]
        with suppress(Exception):  # A template is a program, and may raise anything.
            return _PROBE in tokenizer.apply_chat_template(messages, tokenize=False)
        return False

    return not shows(_PROBE) and shows(_parts(_PROBE))
