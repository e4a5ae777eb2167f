"""What the commands that run a model say on stderr."""

from __future__ import annotations

import os

from rich.console import Console

from ..accel.models.model import Model
from ..sampler.results import Result
from .model_options import ModelFlags


def open_notes_and_model(source: ModelFlags) -> tuple[Console, Model]:
    notes = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, style="dim")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if notes.is_terminal:
        notes.print(f"Loading {source.name}")
    else:  # In a log, bad input leaves its error and nothing else.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    return notes, source.open()


def summary(result: Result, closed: str = "closed early to fit the token budget") -> str:
    stats = result.stats
    ending = "stop" if result.finish_reason == "stop" else closed
    return (
        f"{stats.tokens} tokens ({stats.forced_tokens} forced), {stats.model_passes} model passes"
        f" on the {stats.runner} runner, {stats.seconds:.2f} s"
        f" ({stats.mask_seconds * 1000:.1f} ms on masks), {ending}"
    )
