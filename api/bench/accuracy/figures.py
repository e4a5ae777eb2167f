"""Sums a task's records for each lane, with intervals, and shows the sums."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from rich.table import Table

from ..journal import Record
from ..tables import new_table
from .lanes import MASK
from .ollama import OLLAMA

MEASURES = {"snips": "slot F1", "bfcl": "calls right", "extraction": "fields right"}
_RESAMPLES = 2000


class Estimate(NamedTuple):
    """With its 95% interval."""

    value: float
    low: float
    high: float


class Harm(NamedTuple):
    lost: int
    right_under_mask: int


class LaneFigures(NamedTuple):
    examples: int
    score: Estimate
    whole: float
    seconds: float
    errors: int
    auroc: float | None
    load_seconds: float
    first_token_seconds: float | None
    speed: float
    """Characters other than whitespace a second, over all requests that run at once."""
    times_ollama: float | None
    gain: Estimate | None = None
    times_mask: float | None = None
    harmed_answers: Harm | None = None
    harmed_fields: Harm | None = None


def summarise(
    task: str, lanes: Mapping[str, Sequence[Record]], seed: int
) -> dict[str, LaneFigures]:
    """Every lane has a record of the same examples, in the same order."""
    scores = {lane: _scores(task, records, seed) for lane, records in lanes.items()}
    speeds = {lane: _speed(records) for lane, records in lanes.items()}
    figures = {}
    for lane, records in lanes.items():
        waits = [wait for each in records if (wait := each["first_token_seconds"]) is not None]
        figures[lane] = row = LaneFigures(
            examples=len(records),
            score=_estimate(scores[lane]),
            whole=_mean(records, "whole"),
            seconds=_mean(records, "seconds"),
            errors=sum(record["error"] is not None for record in records),
            auroc=auroc(records),
            load_seconds=records[0]["load_seconds"],
            first_token_seconds=float(np.mean(waits)) if waits else None,
            speed=speeds[lane],
            times_ollama=speeds[lane] / speeds[OLLAMA] if speeds.get(OLLAMA) else None,
        )
        if lane != MASK and MASK in lanes:
            pairs = list(zip(lanes[MASK], records, strict=True))
            answers = [own["whole"] for masked, own in pairs if masked["whole"]]
            fields = [
                own["fields"].get(pointer, False)
                for masked, own in pairs
                for pointer, is_right in masked["fields"].items()
                if is_right
            ]
            figures[lane] = row._replace(
                gain=_estimate(scores[lane] - scores[MASK]),
                times_mask=row.seconds / _mean(lanes[MASK], "seconds"),
                harmed_answers=Harm(answers.count(False), len(answers)),
                harmed_fields=Harm(fields.count(False), len(fields)),
            )
    return figures


def auroc(records: Sequence[Record]) -> float | None:
    """The chance that a right field has a higher probability than a wrong one; a tie is half."""
    by_mark: dict[bool, list[float]] = {True: [], False: []}
    for record in records:
        for pointer, probability in record.get("probabilities", {}).items():
            by_mark[record["fields"][pointer]].append(probability)
    margins = np.subtract.outer(by_mark[True], by_mark[False])
    return float(np.sign(margins).mean() + 1) / 2 if margins.size else None


def _mean(records: Sequence[Record], name: str) -> float:
    return float(np.mean([record[name] for record in records]))


def _speed(records: Sequence[Record]) -> float:
    """Tokens would reward an engine for writing indentation."""
    characters = sum(len(word) for record in records for word in record["text"].split())
    return float(characters / sum(record["share_of_seconds"] for record in records))


def _scores(task: str, records: Sequence[Record], seed: int) -> np.ndarray:
    """The score, and then that of each resample. Lanes share those, so differences are paired."""
    count = len(records)
    resamples = np.random.default_rng(abs(seed)).integers(count, size=(_RESAMPLES, count))
    points = np.array([_points(task, record) for record in records])
    won, possible = points[np.vstack([np.arange(count), resamples])].sum(axis=1).T
    return np.asarray(won / possible)


def _points(task: str, record: Record) -> tuple[int, int]:
    """Those won, and those that could have been."""
    right, expected = sum(record["fields"].values()), len(record["answer"])
    if task == "snips":
        return 2 * right, len(record["fields"]) + expected
    return (record["whole"], 1) if task == "bfcl" else (right, expected)


def _estimate(scores: np.ndarray) -> Estimate:
    return Estimate(*map(float, (scores[0], *np.quantile(scores[1:], [0.025, 0.975]))))


_COLUMNS = {
    "score": ("{measure}\n(95% interval)", "{0.value:.3f} ({0.low:.2f}, {0.high:.2f})"),
    "gain": ("over mask\n(95% interval)", "{0.value:+.3f} ({0.low:+.2f}, {0.high:+.2f})"),
    "whole": ("wholly\nright", "{:.1%}"),
    "seconds": ("seconds\na call", "{:.2f}"),
    "times_mask": ("against\nmask", "{:.2f}x"),
    "load_seconds": ("load\n(s)", "{:.2f}"),
    "first_token_seconds": ("first\ntoken (s)", "{:.3f}"),
    "speed": ("characters\na second", "{:,.0f}"),
    "times_ollama": ("against\nOllama", "{:.2f}x"),
    "errors": ("no\nanswer", "{}"),
    "harmed_answers": ("answers\nharmed", "{0.lost}/{0.right_under_mask}"),
    "harmed_fields": ("fields\nharmed", "{0.lost}/{0.right_under_mask}"),
    "auroc": ("AUROC", "{:.3f}"),
}


def table(task: str, lanes: Mapping[str, LaneFigures]) -> Table:
    columns = {
        name: column
        for name, column in _COLUMNS.items()
        if any(getattr(row, name) is not None for row in lanes.values())
    }
    headings = [heading.format(measure=MEASURES[task]) for heading, _ in columns.values()]
    shown = new_table(f"{task}, examples: {next(iter(lanes.values())).examples}", ("",), headings)
    for lane, row in lanes.items():
        cells = ((getattr(row, name), layout) for name, (_, layout) in columns.items())
        shown.add_row(lane, *("-" if cell is None else form.format(cell) for cell, form in cells))
    return shown
