"""Finds the repeated keys and items that made the matcher refuse a text."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from itertools import pairwise

from .outline import Tracked

_LEXEME = re.compile(rb'"(?:[^"\\]|\\.)*+"|[][{},]')


def with_repeats(
    tracked: Tracked, text: bytes, place: int, value_of: Callable[[str], Hashable]
) -> Tracked:
    """Adds what repeats in the containers that are open at `place`. `text` is well formed."""
    keys, values = list(tracked.keys), list(tracked.values)
    for is_object, members in _containers_around(text, place):
        read = json.JSONDecoder().raw_decode
        found = [read(each.lstrip())[0] if is_object else value_of(each) for each in members]
        (keys if is_object else values).extend(x for x, n in Counter(found).items() if n > 1)
    return Tracked(tuple(dict.fromkeys(keys)), tuple(dict.fromkeys(values)))


def _containers_around(text: bytes, place: int) -> Iterator[tuple[bool, list[str]]]:
    """Whether each is an object, and its members."""
    marks: list[list[int]] = []  # for each open container, its bracket and its commas
    for lexeme in _LEXEME.finditer(text):
        mark = lexeme[0]
        if mark in b"[{":
            marks.append([lexeme.start()])
        elif mark in b",]}":
            marks[-1].append(lexeme.start())
            if mark != b"," and (own := marks.pop())[0] <= place <= own[-1] and len(own) > 2:
                spans = pairwise(own)
                yield mark == b"}", [text[start + 1 : end].decode() for start, end in spans]
