"""The three strategies. Each compiles its constraint at once, so a bad one raises there."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from hypothesis.strategies import SearchStrategy

from ..calls.grammar_sources import GrammarSource, resolve_grammar
from ..drawing import Choices, NoTextError, miss_drawer, text_drawer
from ..grammar import DEFAULT_LIMITS, Limits
from ..grammar_object import Grammar
from ..schemas.loading.json_text import exact_number
from ..schemas.python_types import is_python_type, parse_instance
from .adapter import DrawnStrategy


def from_grammar(grammar: GrammarSource) -> SearchStrategy[str]:
    """Texts that a grammar accepts. It is a `Grammar`, a path, Lark or GBNF text, or a name."""
    return DrawnStrategy(text_drawer(resolve_grammar(grammar)), "from_grammar")


def near_misses(grammar: GrammarSource) -> SearchStrategy[str]:
    """Texts that a grammar rejects, each one small edit away from a text that it accepts."""
    return DrawnStrategy(miss_drawer(resolve_grammar(grammar)), "near_misses")


def from_schema(
    schema: Any,
    *,
    extra_keys: bool = True,
    formats: bool = True,
    refs: Mapping[str, Any] | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> SearchStrategy[Any]:
    """Values that a JSON Schema allows, as `json.loads` gives them; for a Python type, instances.

    The options are those of `Grammar.from_json_schema`.
    """
    grammar = Grammar.from_json_schema(
        schema, "any", "compact", extra_keys, formats, refs, limits=limits
    )
    draw_text, is_type = text_drawer(grammar), is_python_type(schema)

    def draw(choices: Choices) -> Any:
        text = draw_text(choices)
        if not is_type:
            return json.loads(text, parse_float=exact_number)
        try:
            return parse_instance(schema, text)
        except ValueError as error:
            raise NoTextError("the type's own validators refused the value") from error

    return DrawnStrategy(draw, "from_schema")
