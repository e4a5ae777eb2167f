"""`gramrail generate`: the result alone on stdout; progress and a summary on stderr."""

import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ..sampler.errors import UsageError
from .generation_options import SPEED_PANEL, GeneratorFlags
from .option_groups import with_option_groups
from .tool_options import printed_reply

if TYPE_CHECKING:
    from rich.console import Console

    from ..sampler.results import Stream


@with_option_groups
def generate(
    prompt: Annotated[
        str | None, Argument(help="The prompt. Read from stdin if it is left out or is '-'.")
    ] = None,
    *,
    flags: GeneratorFlags,
    trace: Annotated[
        bool,
        Option(
            "--trace",
            help="Show on stderr which tokens were forced, drafted or sampled.",
            rich_help_panel=SPEED_PANEL,
        ),
    ] = False,
) -> None:
    """Write an answer that satisfies a JSON Schema, a grammar, a regex or a list of choices."""
    from .running import open_notes_and_model, summary
    from .trace import print_trace

    options, keywords = flags.call.keywords(), flags.keywords()
    text = _read_prompt(prompt)

    notes, model = open_notes_and_model(flags.source)
    stream = flags.generator(model, keywords).stream(text, **options)
    notes.print(f"Generating with {flags.source.name} on {model.hf_model.device}")
    _print_answer(stream, notes, is_live=sys.stdout.isatty() and "tools" not in keywords)
    if stream.result.reasoning:
        notes.print(stream.result.reasoning)
    if trace:
        print_trace(stream.result, model.vocabulary, notes)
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


def _print_answer(stream: "Stream", notes: "Console", is_live: bool) -> None:
    """A terminal sees the text as it is written; a pipe gets all of it or nothing."""
    if is_live:
        for piece in stream:
            typer.echo(piece.encode(), nl=False)
        typer.echo()
        return
    with notes.status("Writing") as status:
        written = 0
        for piece in stream:
            written += len(piece)
            status.update(f"Writing: {written:,} characters")
    typer.echo(printed_reply(stream.result).encode())
