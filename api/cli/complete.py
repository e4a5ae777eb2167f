"""`gramrail complete`: the text to insert, alone on stdout; progress and a summary on stderr."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..sampler.errors import UsageError
from .check_options import CheckFlags
from .grammar_options import Database, Lexer, Ref, Start, optional_grammar, read_refs
from .inputs import input_name, read_input
from .model_options import (
    MODEL_PANEL,
    SAMPLING_PANEL,
    Draft,
    ModelFlags,
    Seed,
    Temperature,
    Timeout,
)
from .named_types import SCHEMA_HELP, read_schema_option
from .option_groups import with_option_groups
from .policy_options import PolicyName

_BUNDLED = {".json": "json", ".py": "python", ".pyi": "python", ".sql": "sql"}


@with_option_groups
def complete(
    file: Annotated[Path, Argument(metavar="FILE", help="The text to complete; - is stdin.")],
    at: Annotated[
        str | None,
        Option(
            metavar="LINE:COL",
            help="The cursor stands before this character. Both count from 1.",
            show_default="the end of the file",
        ),
    ] = None,
    grammar: Annotated[
        str | None,
        Option(
            help="A .lark or .gbnf file, Lark or GBNF text, or json, python or sql.",
            show_default="by the file's extension",
        ),
    ] = None,
    schema: Annotated[
        Path | None, Option(metavar="FILE", help=f"{SCHEMA_HELP} In place of a grammar.")
    ] = None,
    whole: Annotated[
        bool, Option("--whole", help="Print the whole completed text, not just the new part.")
    ] = False,
    start: Start = None,
    lexer: Lexer = None,
    database: Database = None,
    ref: Ref = None,
    *,
    checks: CheckFlags,
    source: ModelFlags,
    context_tokens: Annotated[
        int,
        Option(min=1, help="How much of the file the model reads.", rich_help_panel=MODEL_PANEL),
    ] = 1024,
    fim: Annotated[
        bool, Option(help="Use the model's fill-in-the-middle tokens.", rich_help_panel=MODEL_PANEL)
    ] = True,
    max_tokens: Annotated[
        int, Option(help="The text is valid within this budget.", rich_help_panel=SAMPLING_PANEL)
    ] = 512,
    temperature: Temperature = 0,
    seed: Seed = None,
    policy: PolicyName = None,
    draft: Draft = "auto",
    timeout: Timeout = None,
) -> None:
    """Write text at a cursor, so that the whole file is valid. The file is not changed."""
    from ..calls.constraints import resolve_constraint
    from ..calls.denoising import Denoising
    from ..completion import Cursor
    from ..sampler.options import Options
    from .running import open_notes_and_model, summary

    options = Options(max_tokens=max_tokens, temperature=temperature, seed=seed, timeout=timeout)
    denoising = Denoising(policy)
    text, name = read_input(file), input_name(file)
    offset = len(text) if at is None else _offset(text, at, name)
    checking = checks.keywords()
    if grammar is None and schema is None:
        grammar = _BUNDLED.get(file.suffix.lower())
        if grammar is None and "check" not in checking:
            raise UsageError(f"is needed, as the name {name} does not give one away", "--grammar")
    compiled = optional_grammar(grammar, start, lexer, database)
    constraint = resolve_constraint(
        schema=read_schema_option(schema), grammar=compiled, refs=read_refs(ref), **checking
    )
    cursor = Cursor(constraint, text[:offset], text[offset:], name)

    notes, opened = open_notes_and_model(source)
    with notes.status("Writing"):
        result = cursor.complete(
            source.serving(opened, draft), options, context_tokens, fim, denoising
        )
    answer = text[:offset] + result.text + text[offset:] if whole else result.text
    # An editor inserts exactly what it is given, so only a terminal gets a line break added.
    typer.echo(answer.encode(), nl=sys.stdout.isatty() and not answer.endswith("\n"))
    notes.print(summary(result, closed="closed early"))


def _offset(text: str, at: str, name: str) -> int:
    numbers = re.fullmatch(r"\s*0*([1-9][0-9]{0,11}):0*([1-9][0-9]{0,11})\s*", at)
    if numbers is None:
        raise UsageError(f"must be LINE:COL, both counted from 1, not {at!r}", "--at")
    line, column = map(int, numbers.groups())
    lines = text.split("\n")
    if line > len(lines):
        raise UsageError(f"{name} ends on line {len(lines)}, before line {line}", "--at")
    last = len(lines[line - 1].removesuffix("\r")) + 1
    if column > last:
        raise UsageError(f"line {line} of {name} ends at column {last}, before {column}", "--at")
    return sum(len(earlier) + 1 for earlier in lines[: line - 1]) + column - 1
