"""What the commands that run a model say on stderr."""

from __future__ import annotations

import os

from rich.console import Console

from ..sampler.models.loading import DEFAULT_MODEL, open_model
from ..sampler.models.model import Model
from ..sampler.results import Result


def open_notes_and_model(
    name: str | None, device: str | None, dtype: str | None
) -> tuple[Console, Model]:
    name = DEFAULT_MODEL if name is None else name
    notes = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, style="dim")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if notes.is_terminal:
        notes.print(f"Loading {name}")
    else:  # In a log, bad input leaves its error and nothing else.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    return notes, open_model(name, device, dtype)


def summary(result: Result, closed: str = "closed early to fit the token budget") -> str:
    stats = result.stats
    ending = "stop" if result.finish_reason == "stop" else closed
    return (
        f"{stats.tokens} tokens ({stats.forced_tokens} forced), {stats.model_passes} model passes,"
        f" {stats.seconds:.2f} s ({stats.mask_seconds * 1000:.1f} ms on masks), {ending}"
    )
