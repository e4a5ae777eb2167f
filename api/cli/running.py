"""What the commands that run a model say on stderr."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import typer
from rich.console import Console

from ..accel.compiling import compiling_beside
from ..accel.models.model import Model
from ..automata.earley.matcher import CfgLanguage
from ..automata.json.matcher import JsonLanguage
from ..automata.text.matcher import TextLanguage
from ..sampler.errors import ModelError
from ..sampler.results import Result
from .model_options import ModelFlags

_KERNELS: dict[type, list[str]] = {
    JsonLanguage: ["JSON", "patterns"],
    TextLanguage: ["patterns"],
    CfgLanguage: ["grammars"],
}


def open_notes_and_model(
    source: ModelFlags, keywords: Mapping[str, Any] | None = None
) -> tuple[Console, Model]:
    """On first use, the kernels for a `Generator` with these `keywords` compile meanwhile."""
    notes = Console(stderr=True, markup=False, highlight=False, soft_wrap=True, style="dim")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if notes.is_terminal:
        notes.print(f"Loading {source.name}")
    else:  # In a log, bad input leaves its error and nothing else.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with compiling_beside(() if keywords is None else _kernels_for(keywords)) as is_compiling:
        model = source.open()
        if is_compiling:
            with suppress(ModelError):  # It is raised again once the prompt has passed its checks.
                model.read_weights()
    return notes, model


def _kernels_for(keywords: Mapping[str, Any]) -> list[str]:
    grammar = keywords.get("grammar")
    if "schema" in keywords or "tools" in keywords:
        return ["JSON", "patterns", "drafts"]
    return [*_KERNELS.get(type(grammar and grammar._language), ()), "drafts"]


def print_lines(lines: list[str]) -> None:
    """If any text has a line break, every line is a JSON string."""
    if any(len((line + ".").splitlines()) > 1 for line in lines):
        lines = [json.dumps(line) for line in lines]
    typer.echo("\n".join(lines).encode())


def summary(result: Result, closed: str = "closed early to fit the token budget") -> str:
    stats = result.stats
    ending = "stop" if result.finish_reason == "stop" else closed
    if result._mending.refused is not None:
        ending = "with filler for a value that the constraint rules out"
    return (
        f"{stats.tokens} tokens ({stats.forced_tokens} forced), {stats.model_passes} model passes"
        f" on the {stats.runner} runner, {stats.seconds:.2f} s"
        f" ({stats.mask_seconds * 1000:.1f} ms on masks), {ending}"
    )
