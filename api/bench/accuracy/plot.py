"""Draws accuracy against time, with one panel for each task."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from .figures import MEASURES, LaneFigures


def plot(tasks: Mapping[str, Mapping[str, LaneFigures]], title: str, path: Path) -> None:
    figure = Figure(figsize=(3.6 * len(tasks) + 1.8, 3.8), layout="constrained")
    for index, (task, lanes) in enumerate(tasks.items(), 1):
        axes = figure.add_subplot(1, len(tasks), index)
        # Lanes often tie, so a legend names them, and each has a shape as well as a colour.
        for (lane, row), marker in zip(lanes.items(), cycle("osD^vPX"), strict=False):
            axes.errorbar(
                row.seconds,
                row.score.value,
                [
                    [max(row.score.value - row.score.low, 0)],
                    [max(row.score.high - row.score.value, 0)],
                ],
                fmt=marker,
                elinewidth=0.8,
                label=lane if index == 1 else None,
            )
        axes.set(title=task, xlabel="seconds a call", ylabel=MEASURES[task], xscale="log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, metadata={"Date": None})
