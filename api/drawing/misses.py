"""Draws a valid text and makes one small edit that leaves it invalid.

If the drawn edit leaves it valid, the following ones are tried in turn, so draws are not wasted.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING, Any

from ..automata.json.matcher import JsonLanguage
from ..automata.regular.reach import is_empty
from ..automata.regular.terms import complement
from ..automata.text import TextLanguage
from ..grammar import GrammarError, LimitError
from ..schemas.logic import matches
from .choices import Choices, NoTextError
from .languages import Draw, Drawer
from .numbers import divides_alike, float_steps
from .terminal_edits import TerminalEdits
from .value_edits import Edit, edges_of, value_edits

if TYPE_CHECKING:
    from ..grammar_object import Grammar

# An edit is drawn before its text, so its place is a share of the text's length.
_KINDS, _PLACES, _VARIANTS = 70, 240, 60
_MOST_TRIES = 400
_MOST_TEXTS = 20
_STRANGERS = "a0 \"'(){}[],:;.-+*/\\<=_A!\n\té\0"
_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)


def miss_drawer(grammar: Grammar, draw_text: Drawer) -> Draw:
    """A function from choices to a text that the grammar rejects."""
    language: Any = grammar._language
    if isinstance(language, TextLanguage) and is_empty(complement(language.term), language.limits):
        raise GrammarError("it accepts every text, so nothing can miss it", "grammar")
    is_json, schema = isinstance(language, JsonLanguage), grammar.json_schema
    steps, edges = float_steps(schema), edges_of(schema)
    by_terminals = draw_text.sentences and TerminalEdits(draw_text.sentences)

    def misses(text: str) -> bool:
        return not grammar.accepts(text) and (not is_json or _breaks_schema(language, text, steps))

    def draw(choices: Choices) -> str:
        with draw_text.lock:
            if by_terminals and (miss := by_terminals.draw(choices)) is not None:
                return miss
        for _ in range(_MOST_TEXTS):
            # The edit comes first, so that it stays the same while the text shrinks.
            by_value = is_json and choices.flag(0.6)
            kind, place, variant = map(choices.pick, (_KINDS, _PLACES, _VARIANTS))
            text = draw_text(choices)
            families = [value_edits(text, language.style, edges, misses)] if by_value else []
            for edits in (*families, _text_edits(text)):
                tries = islice(_in_turn(edits, kind, place, variant), _MOST_TRIES)
                with suppress(LimitError):  # Only a text that is known to be invalid will do.
                    if (miss := next(filter(misses, tries), None)) is not None:
                        return miss
        raise NoTextError("found no small edit that makes a text invalid", "grammar")

    return draw


def _in_turn(edits: Sequence[Edit], kind: int, place: int, variant: int) -> Iterator[str]:
    """The chosen edit; then other kinds, at the following places, in the following variants."""
    for turn in range(_MOST_TRIES):
        for edit in (*edits[kind % len(edits) :], *edits[: kind % len(edits)]):
            if edit.places:
                first = place * edit.places // _PLACES
                yield edit.apply((first + turn) % edit.places, variant + turn // 2)


def _text_edits(text: str) -> list[Edit]:
    alphabet = _STRANGERS + (text * len(_STRANGERS) or _STRANGERS)[: len(_STRANGERS)]
    words = _WORD.findall(text)

    def splice(units: Sequence[str], width: int, new: Callable[[int, int], str]) -> Edit:
        def apply(at: int, variant: int) -> str:
            return "".join(units[:at]) + new(at, variant) + "".join(units[at + width :])

        return Edit(max(len(units) + 1 - width, 0), apply)

    return [
        splice(text, 1, lambda at, n: ""),
        splice(text, 0, lambda at, n: alphabet[n % len(alphabet)]),
        splice(text, 1, lambda at, n: alphabet[n % len(alphabet)]),
        splice(text, 1, lambda at, n: chr(ord(text[at]) ^ 1)),
        splice(text, 1, lambda at, n: text[at].swapcase()),
        splice(text, 2, lambda at, n: text[at + 1] + text[at]),
        splice(words, 1, lambda at, n: ""),
        splice(words, 1, lambda at, n: words[at] * 2),
        splice(words, 1, lambda at, n: words[n % len(words)]),
        splice(words, 2, lambda at, n: words[at + 1] + words[at]),
        Edit(len(text), lambda at, n: text[:at]),
    ]


def _breaks_schema(language: Any, text: str, steps: Collection[float]) -> bool:
    """False for a text that only a style, a limit, a repeated key or rounding would rule out."""

    def number(spelling: str) -> float:
        value: float = json.loads(spelling)
        is_faithful = math.isfinite(value) and Decimal(spelling) == Decimal(repr(value))
        if not (is_faithful and divides_alike(value, steps)):
            raise ValueError(spelling)
        return value

    try:
        value = json.loads(text, parse_float=number, parse_int=number, parse_constant=number)
        json.dumps(value, ensure_ascii=False).encode()  # fails on a lone surrogate
    except json.JSONDecodeError:
        return True
    except (ArithmeticError, ValueError, RecursionError):
        return False
    return not matches(language.root, value)
