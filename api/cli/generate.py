"""`gramrail generate`: the result alone on stdout; progress and a summary on stderr."""

import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ..sampler.errors import UsageError
from .grammar_options import Database, Lexer, Start, optional_grammar
from .model_options import MODEL_PANEL, SAMPLING_PANEL, Device, Dtype, ModelName, Seed, Temperature

if TYPE_CHECKING:
    from rich.console import Console

    from ..sampler.results import Stream

_CONSTRAINT = "Constraint (one at most)"
_SPEED = "Speed"


def generate(
    prompt: Annotated[
        str | None, Argument(help="The prompt. Read from stdin if it is left out or is '-'.")
    ] = None,
    schema: Annotated[
        str | None,
        Option(metavar="FILE", help="A JSON Schema, as JSON or YAML.", rich_help_panel=_CONSTRAINT),
    ] = None,
    regex: Annotated[
        str | None, Option(help="A Python regex for the whole text.", rich_help_panel=_CONSTRAINT)
    ] = None,
    choice: Annotated[
        list[str] | None,
        Option(help="An allowed answer. Repeat it for each one.", rich_help_panel=_CONSTRAINT),
    ] = None,
    grammar: Annotated[
        str | None,
        Option(
            help="A .lark or .gbnf file, Lark or GBNF text, or json, python or sql.",
            rich_help_panel=_CONSTRAINT,
        ),
    ] = None,
    start: Start = None,
    lexer: Lexer = None,
    database: Database = None,
    model: ModelName = None,
    device: Device = None,
    dtype: Dtype = None,
    chat: Annotated[
        bool, Option(help="Use the chat template.", rich_help_panel=MODEL_PANEL)
    ] = True,
    show_schema: Annotated[
        bool | None,
        Option(
            help="Add an outline of the schema to the prompt.",
            show_default="as --chat, if the schema has descriptions",
            rich_help_panel=MODEL_PANEL,
        ),
    ] = None,
    max_tokens: Annotated[
        int, Option(help="The output is valid within this budget.", rich_help_panel=SAMPLING_PANEL)
    ] = 512,
    temperature: Temperature = 0,
    top_p: Annotated[float | None, Option(rich_help_panel=SAMPLING_PANEL)] = None,
    top_k: Annotated[int | None, Option(rich_help_panel=SAMPLING_PANEL)] = None,
    min_p: Annotated[float | None, Option(rich_help_panel=SAMPLING_PANEL)] = None,
    seed: Seed = None,
    draft: Annotated[
        str,
        Option(
            help="auto, none, grammar, copy, ngram, recycle, jacobi, skip, or a smaller model's "
            "name or folder. Join several with +.",
            rich_help_panel=_SPEED,
        ),
    ] = "auto",
    trace: Annotated[
        bool,
        Option(
            "--trace",
            help="Show on stderr which tokens were forced, drafted or sampled.",
            rich_help_panel=_SPEED,
        ),
    ] = False,
) -> None:
    """Write an answer that satisfies a JSON Schema, a grammar, a regex or a list of choices."""
    from ..constraints import resolve_constraint
    from ..draft_text import read_draft
    from ..generator import Generator
    from ..sampler.models.loading import DEFAULT_MODEL
    from ..sampler.options import CallOptions, Options
    from .running import open_notes_and_model, summary
    from .trace import print_trace

    options = CallOptions(
        max_tokens=max_tokens,
        temperature=temperature,
        top_p=top_p,
        top_k=top_k,
        min_p=min_p,
        seed=seed,
    )
    Options.from_call(options)
    compiled = optional_grammar(grammar, start, lexer, database)
    constraint = resolve_constraint(schema, regex, choice or None, compiled)
    text = _read_prompt(prompt)

    notes, loaded = open_notes_and_model(model, device, dtype)
    generator = Generator(
        loaded,
        grammar=constraint.grammar,
        draft=read_draft(draft, device, dtype),
        chat=chat,
        show_schema=show_schema,
    )
    stream = generator.stream(text, **options)
    notes.print(f"Generating with {model or DEFAULT_MODEL} on {generator.model.hf_model.device}")
    _print_answer(stream, notes)
    if trace:
        print_trace(stream.result, loaded.vocabulary, notes)
    notes.print(summary(stream.result))


def _read_prompt(prompt: str | None) -> str:
    if prompt is not None and prompt != "-":
        return prompt
    from ..schemas.loading import decode_text

    waiting = prompt is None and sys.stdin.isatty()
    text = "" if waiting else decode_text(sys.stdin.buffer.read(), "stdin").rstrip("\r\n")
    if not text.strip():
        raise UsageError("none was given; pass it as an argument or on stdin", "prompt")
    return re.sub(r"\r\n?", "\n", text)


def _print_answer(stream: "Stream", notes: "Console") -> None:
    """A terminal sees the text as it is written; a pipe gets all of it or nothing."""
    if sys.stdout.isatty():
        for piece in stream:
            typer.echo(piece.encode(), nl=False)
        typer.echo()
        return
    with notes.status("Writing") as status:
        written = 0
        for piece in stream:
            written += len(piece)
            status.update(f"Writing: {written:,} characters")
    typer.echo(stream.result.text.encode())
