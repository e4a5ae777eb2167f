"""Writes the same JSON value another way: with whitespace, escapes, or in another layout."""

from __future__ import annotations

import re

from ..grammar import Limits
from .choices import Choices

TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^][{},:"\s]+|.', re.DOTALL)
_CHARACTER = re.compile(r"\\u....|\\.|.", re.DOTALL)


def respell(text: str, choices: Choices, limits: Limits) -> str:
    """`text` has no whitespace between its tokens."""
    tokens = TOKEN.findall(text)
    gaps = [""] * (len(tokens) + 1)
    if limits.whitespace_run and len(tokens) > 2 and choices.flag(0.3):
        gaps = ["", *(" " * (token in ",:") for token in tokens)]

    def change() -> None:
        place = choices.pick(len(gaps))
        if place < len(tokens) and tokens[place].startswith('"') and choices.flag(0.5):
            tokens[place] = _escaped(tokens[place], choices)
        elif len(gaps[place]) < limits.whitespace_run:
            gaps[place] += choices.one_of(" \n\t\r")

    choices.several(0.25, change)
    return "".join(gap + token for gap, token in zip(gaps, [*tokens, ""], strict=True))


def _escaped(string: str, choices: Choices) -> str:
    characters = _CHARACTER.findall(string[1:-1])
    place = choices.pick(len(characters))
    if characters and len(characters[place]) == 1:
        units = characters[place].encode("utf-16-be").hex(" ", 2).split()
        characters[place] = "".join(f"\\u{unit}" for unit in units)
    return f'"{"".join(characters)}"'
