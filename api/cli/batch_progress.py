"""What `gramrail batch` says on stderr: a bar on a terminal, and a line now and then in a log."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from ..jobs.layouts import Layout
from ..jobs.output import Output
from ..jobs.rows import spellings
from ..jobs.source import InputFile

_LOG_SECONDS = 30
_INTERRUPTED = 130


@contextmanager
def reporting(source: InputFile, layout: Layout, output: Output) -> Iterator[Callable[[], None]]:
    """Gives the function to call after each batch."""
    notes = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    for remark in _remarks(source, layout, output):
        notes.print(remark, style="dim")
    columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"))
    bar = Progress(
        *columns,
        TimeRemainingColumn(),
        console=notes,
        transient=True,
        speed_estimate_period=600,
    )
    task, logged = bar.add_task("rows", total=source.count, completed=output.done), monotonic()

    def advance() -> None:
        nonlocal logged
        label = f"rows, {output.failed:,} failed" if output.failed else "rows"
        bar.update(task, completed=output.done, description=label)
        if notes.is_terminal:
            bar.start()  # Not before, since the model's download has bars of its own.
        elif monotonic() - logged > _LOG_SECONDS:
            notes.print(f"{output.done:,} of {source.count:,} {label}")
            logged = monotonic()

    try:
        try:
            yield advance
        finally:
            if bar.live.is_started:
                bar.stop()
    except KeyboardInterrupt:
        notes.print(f"Stopped at {output.done:,} of {source.count:,} rows; run again to go on")
        raise typer.Exit(_INTERRUPTED) from None
    summary = f"{output.done:,} of {source.count:,} rows are in {output.name}"
    if output.failed:
        first = f"{source.name}:{output.first_failed_line}"
        summary += f"; {output.failed:,} failed, the first at {first}"
        summary += (
            "\nFailed rows are not tried again in this output. To try other options, such as a"
            " higher --max-tokens, give -o a new name; the input may hold only those rows"
        )
    notes.print(summary)


def _remarks(source: InputFile, layout: Layout, output: Output) -> Iterator[str]:
    if source.header is not None and source.header.first_line > 1:
        yield f"The header is on line {source.header.first_line}; what is above it is left out"
    for name in [] if source.takes_schemas else spellings("schema", source.names):
        if not source.prompting.uses("schema"):
            yield f"The field {name!r} is kept as data, since the command has its own constraint"
    for name, other in layout.renamed.items():
        yield f"The input's field {name!r} is kept as {other!r}"
    if 0 < output.done < source.count:
        unchecked = "" if output.is_vouched_for else ", whose options are not on record"
        yield f"Resuming after row {output.done:,}{unchecked}"
