"""The three strategies. Each compiles its constraint at once, so a bad one raises there."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from hypothesis.strategies import SearchStrategy

from ..calls.grammar_sources import GrammarSource
from ..drawing import Choices, Drawer, NoTextError, miss_drawer, open_grammar
from ..grammar import DEFAULT_LIMITS, GrammarError, Limits
from ..grammar_object import Grammar
from ..schemas.loading.json_text import exact_number
from ..schemas.python_types import is_python_type, parse_instance
from .adapter import DrawnStrategy


def from_grammar(
    grammar: GrammarSource,
    *,
    start: str | None = None,
    lexer: str | None = None,
    max_size: int | None = None,
    terminals: Mapping[str, SearchStrategy[str]] | None = None,
) -> SearchStrategy[str]:
    """Texts that a grammar accepts. It is a `Grammar`, a path, Lark or GBNF text, or a name.

    They are texts of the rule `start`, of at most `max_size` characters. `terminals` gives
    strategies of your own for named terminals of a Lark grammar.
    """
    drawer = Drawer(open_grammar(grammar, start, lexer), max_size, _checked(terminals))
    return DrawnStrategy(drawer, "from_grammar")


def near_misses(
    grammar: GrammarSource,
    *,
    start: str | None = None,
    lexer: str | None = None,
    terminals: Mapping[str, SearchStrategy[str]] | None = None,
) -> SearchStrategy[str]:
    """Texts that a grammar rejects, each one small edit away from a text of `from_grammar`."""
    opened = open_grammar(grammar, start, lexer)
    return DrawnStrategy(
        miss_drawer(opened, Drawer(opened, None, _checked(terminals))), "near_misses"
    )


def _checked(terminals: object) -> Mapping[str, Any]:
    if not isinstance(terminals, Mapping | None):
        raise GrammarError(f"must map names to strategies, not {terminals!r:.60}", "terminals")
    for name, strategy in (terminals or {}).items():
        if not isinstance(strategy, SearchStrategy):
            raise GrammarError(f"must be a strategy, not {strategy!r:.60}", f"terminals[{name!r}]")
    return terminals or {}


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
    draw_text, is_type = Drawer(grammar), is_python_type(schema)

    def draw(choices: Choices) -> Any:
        text = draw_text(choices)
        if not is_type:
            return json.loads(text, parse_float=exact_number)
        try:
            return parse_instance(schema, text)
        except ValueError as error:
            raise NoTextError("the type's own validators refused the value") from error

    return DrawnStrategy(draw, "from_schema")
