"""Trains the filter of the Learn2PD policy on a model's own answers."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np

from .accel.diffusion.task import watched_by
from .calls.denoising import Denoising
from .generator import Generator
from .sampler.errors import OutputError, UsageError
from .sampler.options import CallOptions, Options
from .sampler.prompts import PromptLike

if TYPE_CHECKING:
    from .accel.diffusion.canvas import Canvas


class Training(NamedTuple):
    """How the filter did on the proposals that it was trained on."""

    proposals: int
    final: int
    """Those that the slot ended up with."""
    passed: int
    passed_wrongly: int


def train_filter(
    generator: Generator,
    prompts: Iterable[PromptLike],
    path: str | PathLike[str],
    *,
    overwrite: bool = False,
    **options: Unpack[CallOptions],
) -> Training:
    """Answers each prompt one token a step, and writes the filter for `Learn2PD(path)`.

    A file that is already there is replaced only with `overwrite=True`.
    """
    Options.from_call(options)
    require_writable(path, overwrite)
    if isinstance(prompts, str) or not isinstance(prompts, Iterable):
        raise UsageError(f"must be a list, not {type(prompts).__name__}", "prompts")
    if not generator.model.is_diffusion:
        raise UsageError("a filter is for diffusion models, and this model is causal", "model")

    from .accel.diffusion.policies.fitting import Recorder, fit_filter  # imports torch
    from .accel.diffusion.policies.learned import Learn2PD

    def label(canvas: Canvas, *_: object) -> None:
        if not canvas.gaps:
            recorder.finish({cell.slot: cell.token for cell in canvas.written})

    recorder, recording = Recorder(), copy(generator)
    denoising = Denoising(recorder, generator._answering.denoising.fast_forward)
    recording._answering = replace(generator._answering, denoising=denoising)
    with watched_by(label):
        for prompt in prompts:
            with suppress(OutputError):  # Its steps teach as much as a finished answer's.
                recording(prompt, **options)
    if not recorder.labels:
        raise UsageError(
            "left the model no choice to make, so there is nothing to learn", "prompts"
        )
    features, labels = np.concatenate(recorder.features), np.array(recorder.labels)
    trained = fit_filter(features, labels)
    trained.save(path)
    passed = trained(features) > Learn2PD.threshold
    return Training(len(labels), int(labels.sum()), int(passed.sum()), int((passed > labels).sum()))


def require_writable(path: str | PathLike[str], overwrite: bool) -> None:
    """Catches the usual slips before the model has worked for nothing."""
    if Path(path).is_dir():
        raise UsageError("is a folder; give a file for the filter", str(path))
    if not Path(path).parent.is_dir():
        raise UsageError("its folder does not exist", str(path))
    if not overwrite and Path(path).is_file() and Path(path).stat().st_size:
        cause = "exists already; give another file, or replace it with --overwrite (overwrite=True)"
        raise UsageError(cause, str(path))
