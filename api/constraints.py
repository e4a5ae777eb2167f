"""Resolves the constraint keywords that every entry point takes."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from .grammar import DEFAULT_LIMITS, GrammarError, Limits
from .grammar_object import Grammar, writing_grammar
from .grammar_sources import GrammarSource, resolve_grammar
from .schemas.python_types import is_python_type, parse_instance


@dataclass(frozen=True)
class Constraint:
    grammar: Grammar | None
    """None for free text."""
    parse: Callable[[str], Any] = str
    loosened: Callable[[], Grammar] | None = None
    """Builds the grammar in any layout, for a prefilled answer that is not in the usual one."""

    @property
    def limits(self) -> Limits:
        arguments = () if self.grammar is None else self.grammar._recipe[1]
        return next((each for each in arguments if isinstance(each, Limits)), DEFAULT_LIMITS)


def resolve_constraint(
    schema: Any = None,
    regex: str | None = None,
    choices: Iterable[str] | None = None,
    grammar: GrammarSource | None = None,
) -> Constraint:
    keywords = {"schema": schema, "regex": regex, "choices": choices, "grammar": grammar}
    given = [name for name, value in keywords.items() if value is not None]
    if len(given) > 1:
        raise GrammarError(f"give one constraint, not {' and '.join(given)}")
    if schema is not None:
        return _from_schema(schema)
    if regex is not None:
        return Constraint(Grammar.from_regex(regex))
    if choices is not None:
        return Constraint(Grammar.from_choices(choices))
    if grammar is not None:
        return _from_grammar(resolve_grammar(grammar))
    return Constraint(None)


def _from_schema(schema: Any) -> Constraint:
    """A bare schema gets the writing profile, in which keys and punctuation are forced."""
    if isinstance(schema, Grammar):
        return _from_grammar(schema)
    build = partial(Grammar.from_json_schema, schema, extra_keys=False)
    parse = partial(parse_instance, schema) if is_python_type(schema) else json.loads
    return Constraint(writing_grammar(schema), parse, loosened=build)


def _from_grammar(grammar: Grammar) -> Constraint:
    return Constraint(grammar, str if grammar.json_schema is None else json.loads)
