"""Checks the arguments of `Grammar`'s combinators, and writes their recipes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..automata.composite import building
from ..automata.matcher import Language
from ..automata.text import choices_language
from ..grammar import GrammarError, Limits
from .recipes import Operand, Recipe

_MOST_ROUNDS = 2**30

Parts = tuple[tuple[Operand | str, ...], int, int]
"""The operands of a combinator, and the depth and the leaves of the tree that they make."""


def build_sequence(parts: Parts, limits: Limits) -> Language:
    return building.sequence(_languages(parts, limits), limits)


def build_choice(parts: Parts, limits: Limits) -> Language:
    return building.choice(_languages(parts, limits), limits)


def build_repeat(parts: Parts, least: int, most: int | None, limits: Limits) -> Language:
    return building.repetition(_languages(parts, limits)[0], least, most, limits)


def sequence_recipe(items: Iterable[Operand | str], limits: Limits) -> Recipe:
    return build_sequence, (_parts(items, "sequence", limits, build_sequence), limits)


def choice_recipe(items: Iterable[Operand | str], limits: Limits) -> Recipe:
    parts = _parts(items, "choice", limits, build_choice)
    if not parts[0]:
        raise GrammarError("needs at least one option", "choice")
    return build_choice, (parts, limits)


def repeat_recipe(item: Operand | str, least: int, most: int | None, limits: Limits) -> Recipe:
    if type(least) is not int or not 0 <= least < _MOST_ROUNDS:
        raise GrammarError(f"must be an integer from 0 up to 2**30, not {least!r:.60}", "at_least")
    if most is not None and (type(most) is not int or not least <= most < _MOST_ROUNDS):
        raise GrammarError(
            f"must be None or an integer from {least} up to 2**30, not {most!r:.60}", "at_most"
        )
    return build_repeat, (_parts([item], "repeat", limits), least, most, limits)


def free_text_recipe(until: object, without: object, limits: Limits) -> Recipe:
    return building.free_text, (_markers(until, "until"), _markers(without, "without"), limits)


def is_free_text(recipe: Recipe) -> bool:
    """Whether it is text that may end anywhere."""
    return recipe[0] is building.free_text and not recipe[1][0]


def special_token_recipe(name: object, limits: Limits) -> Recipe:
    if not isinstance(name, str) or not name:
        raise GrammarError(f"must be the token's printed name, not {name!r:.60}", "name")
    _check_spelling(name, "name")
    return building.special_token, (name, limits)


def _languages(parts: Parts, limits: Limits) -> list[Language]:
    return [
        choices_language((item,), limits) if isinstance(item, str) else item._language
        for item in parts[0]
    ]


def _parts(
    items: Iterable[Any], name: str, limits: Limits, spliced: Callable[..., Language] | None = None
) -> Parts:
    """Operands built by `spliced` are opened up, so that a long chain of `+` stays flat."""
    flat: list[Operand | str] = []
    depth = leaves = 0
    for number, item in enumerate(items, 1):
        operands, inner_depth, inner_leaves, opens = (item,), 0, 1, False
        if isinstance(item, str):
            _check_spelling(item, f"{name}, part {number}")
        elif not hasattr(item, "_recipe") or isinstance(item, type):
            hint = "; unpack a list with *" if isinstance(item, list | tuple) else ""
            raise GrammarError(
                f"must be a Grammar or a string, not {item!r:.60}{hint}", f"{name}, part {number}"
            )
        elif item._recipe[0] in (build_sequence, build_choice, build_repeat):
            build, arguments = item._recipe
            operands, inner_depth, inner_leaves = arguments[0]
            opens = build is spliced and arguments[-1] == limits
        flat += operands if opens else [item]
        depth = max(depth, inner_depth + (not opens))
        leaves += max(inner_leaves, 1)
    if depth > limits.nesting:
        raise limits.exceeded("nesting", "the depth of grammars inside one another", name)
    if leaves > limits.subschemas:
        raise limits.exceeded("subschemas", "the number of parts", name)
    return tuple(flat), depth, leaves


def _markers(given: object, name: str) -> tuple[str, ...]:
    markers = (
        tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    )
    checked = []
    for marker in markers:
        if not isinstance(marker, str) or not marker:
            raise GrammarError(f"must be one or more non-empty strings, not {given!r:.60}", name)
        _check_spelling(marker, name)
        checked.append(marker)
    return tuple(checked)


def _check_spelling(text: str, place: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise GrammarError("holds a lone surrogate, which UTF-8 cannot spell", place) from None
