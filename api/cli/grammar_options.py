"""The options that go with a grammar, in every command that takes one."""

from typing import Annotated

from typer import Option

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
