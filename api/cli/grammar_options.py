"""The options that go with a grammar, in every command that takes one."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..sampler.errors import UsageError

if TYPE_CHECKING:
    from ..grammar_object import Grammar

_PANEL = "Grammar options"

Start = Annotated[
    str | None,
    Option(
        metavar="RULE",
        help="The rule to begin with.",
        show_default="start, or root in GBNF",
        rich_help_panel=_PANEL,
    ),
]
Lexer = Annotated[
    str | None,
    Option(
        help="Lark's lexer: dynamic, dynamic_complete or contextual.",
        show_default="dynamic",
        rich_help_panel=_PANEL,
    ),
]
Database = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="A SQLite database, to whose tables and columns the sql grammar is held.",
        rich_help_panel=_PANEL,
    ),
]


def optional_grammar(
    source: str | None, start: str | None, lexer: str | None, database: str | None
) -> "Grammar | None":
    """The grammar of `--grammar`, without which the other three mean nothing."""
    from ..grammar_sources import resolve_grammar

    if source is not None:
        return resolve_grammar(source, start, lexer, database)
    if (start, lexer, database) != (None, None, None):
        raise UsageError("--start, --lexer and --database need it", "--grammar")
    return None
