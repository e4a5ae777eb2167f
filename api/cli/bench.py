"""`gramrail bench`: tables on stdout; progress and notes on stderr."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

_MODEL = "With a model"
_WIDTH_WHEN_PIPED = 120


def bench(
    path: Annotated[
        Path,
        Argument(
            help="A checkout or archive of JSONSchemaBench or the JSON Schema Test Suite, "
            "or your own folder of schemas."
        ),
    ],
    against: Annotated[
        str, Option(help="Peers to run too, if installed: llguidance,xgrammar,outlines.")
    ] = "",
    test_suite: Annotated[
        Path | None, Option(help="Also run this checkout or archive of the Test Suite, in full.")
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(help="Keep the splits, folders or cases that match this glob. Can be repeated."),
    ] = None,
    sample: Annotated[int | None, Option(min=1, help="Run this many files of PATH.")] = None,
    seed: Annotated[int, Option(help="Chooses the sample and the order.")] = 0,
    turn: Annotated[int, Option(min=1, help="Schemas that one engine runs in a row.")] = 1,
    out: Annotated[Path, Option(help="Folder for the records, results and plot.")] = Path(
        "gramrail-bench"
    ),
    resume: Annotated[
        bool, Option("--resume", help="Reuse the records that --out already holds.")
    ] = False,
    tokenizer: Annotated[
        str, Option(help="For masks: llama3, bytes, or a transformers name or path.")
    ] = "llama3",
    timeout: Annotated[float, Option(min=0.01, help="Seconds per schema and engine.")] = 20,
    memory: Annotated[int, Option(min=1, help="Megabytes per schema and engine.")] = 4096,
    model: Annotated[
        str | None,
        Option(
            help="Also measure empirical coverage, time per token and quality with this model.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    model_sample: Annotated[
        int,
        Option(
            min=1, help="Schemas for coverage, and records for quality.", rich_help_panel=_MODEL
        ),
    ] = 20,
    max_tokens: Annotated[
        int, Option(min=1, help="Tokens per answer.", rich_help_panel=_MODEL)
    ] = 256,
    model_timeout: Annotated[
        float, Option(min=0.01, help="Seconds per answer.", rich_help_panel=_MODEL)
    ] = 300,
) -> None:
    """Measure coverage, speed and quality on JSONSchemaBench or on your own schemas."""
    from rich.console import Console

    from ..bench.run import PLOT, RESULTS, Options, run
    from ..bench.tables import tables
    from ..bench.workers import Caps

    options = Options(
        path=path,
        out=out,
        test_suite=test_suite,
        against=against.lower().replace(",", " ").split(),
        tokenizer=tokenizer,
        only=only or (),
        sample=sample,
        seed=seed,
        turn=turn,
        resume=resume,
        caps=Caps(timeout, memory),
        model=model,
        model_sample=model_sample,
        model_seconds=model_timeout,
        max_tokens=max_tokens,
    )
    notes = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    try:
        results = run(options, notes)
    except KeyboardInterrupt:
        notes.print("Interrupted. Add --resume to the same command to go on.")
        raise typer.Exit(130) from None

    screen = Console(highlight=False)
    if not screen.is_terminal:
        screen.width = _WIDTH_WHEN_PIPED
    for table in tables(results):
        screen.print(table)
    for fault in results["skipped"]:
        notes.print(f"Skipped {fault}")
    notes.print(f"Results: {out / RESULTS}")
    if find_spec("matplotlib") is None:
        notes.print("No plot: matplotlib is not installed.")
        return
    from ..bench.plot import plot

    plot(results, out / PLOT)
    notes.print(f"Plot: {out / PLOT}")
