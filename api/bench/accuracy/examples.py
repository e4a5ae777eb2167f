"""A prompt with a known answer, and the marks that an answer to it gets."""

from __future__ import annotations

import json
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from ...grammar.pointers import escape_step
from ..quality import Chat


class Marks(NamedTuple):
    fields: dict[str, bool]
    """Whether each field that the answer has is right, by its JSON pointer."""
    whole: bool


@dataclass(frozen=True)
class Example:
    name: str
    group: str
    """Examples of one group start with the same turns."""
    prompt: Chat
    schema: dict[str, Any]
    answer: dict[str, Any]

    @property
    def constraint(self) -> dict[str, Any]:
        """As keywords of `Generator`."""
        return {"schema": self.schema}

    def mark(self, value: Any) -> Marks:
        """A `null` counts as no field, which is what a free answer means by it."""
        fields = {
            f"/{escape_step(key)}": _same(given, self.answer.get(key))
            for key, given in (value.items() if isinstance(value, dict) else ())
            if given is not None
        }
        return Marks(fields, len(fields) == len(self.answer) and all(fields.values()))


def _same(given: Any, expected: Any) -> bool:
    if isinstance(given, str) and isinstance(expected, str):
        return given.strip().casefold() == expected.casefold()
    return isinstance(given, bool) == isinstance(expected, bool) and bool(given == expected)


def chat(request: str, worked: Iterable[tuple[str, Any]], text: str) -> Chat:
    """The request, then each worked example as two turns, then the text to answer."""
    turns = [
        turn for asked, answer in worked for turn in (asked, json.dumps(answer, ensure_ascii=False))
    ]
    first, *later = *turns, text
    return [
        {"role": "assistant" if number % 2 else "user", "content": content}
        for number, content in enumerate([f"{request}\n\n{first}", *later])
    ]


def closed_object(properties: dict[str, Any], required: Iterable[str] = ()) -> dict[str, Any]:
    members = {"properties": properties, "required": list(required)}
    return {"type": "object", **members, "additionalProperties": False}


def dealt(groups: Iterable[Sequence[Example]], rng: random.Random) -> list[Example]:
    """A shuffle in which groups take turns, so that any stretch of it is balanced."""
    shuffled = [rng.sample(group, len(group)) for group in groups]
    return [example for turn in zip_longest(*shuffled) for example in turn if example]
