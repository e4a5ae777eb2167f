"""The texts of a constraint that is a finite list: `choices=`, or a schema's enums and
constants."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from ..automata.json.matcher import JsonLanguage
from ..automata.text import choices_language
from ..grammar_object import Grammar
from ..schemas.logic.nodes import Node, all_of, negation
from ..schemas.logic.values import enum_of, freeze
from ..schemas.lowering.liveness import Liveness
from ..schemas.lowering.source import OVERRUNS, limit_error


def listed_texts(grammar: Grammar) -> list[str] | None:
    """One for each value, in declared order. None if the grammar allows any other value."""
    if grammar._recipe[0] is choices_language:
        return list(dict.fromkeys(grammar._recipe[1][0]))
    language = grammar._language
    if not (isinstance(language, JsonLanguage) and isinstance(root := language.root, Node)):
        return None
    named = {_spelt(each): each for each in (*_named(grammar._snapshot), True, False, None)}
    texts = {freeze(value): text for text, value in named.items() if grammar.accepts(text)}
    others = all_of([root, negation(enum_of(map(named.get, texts.values())))])
    try:
        return None if Liveness(grammar._limits).is_live(others) else list(texts.values())
    except OVERRUNS as error:
        raise limit_error(error, root, grammar._limits) from None


def _named(part: Any) -> Iterator[Any]:
    """Every value under an `enum` or a `const`, whether or not it applies to the root."""
    if isinstance(part, Mapping):
        if isinstance(values := part.get("enum"), list | tuple):
            yield from values
        if "const" in part:
            yield part["const"]
        part = list(part.values())
    if isinstance(part, list | tuple):
        for each in part:
            yield from _named(each)


def _spelt(value: Any) -> str:
    if isinstance(value, float | Decimal):
        return f"{Decimal(str(value)):f}"
    return json.dumps(value, ensure_ascii=False, default=float)
