"""`--trace`: a diffusion model's canvas after each step, and any answer coloured by origin."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import groupby
from typing import TYPE_CHECKING, cast

from rich.console import Console
from rich.text import Text

from ..accel.diffusion.task import watched_by
from ..automata import Vocabulary
from ..sampler.results import Origin, Result
from ..sampler.stats import Stats

if TYPE_CHECKING:
    from ..accel.diffusion.canvas import Canvas
    from ..accel.models.model import Model

_COLOURS: dict[Origin, str] = {"forced": "blue", "drafted": "green", "sampled": "yellow"}
_BRACKETS = {"forced": "⟦⟧", "drafted": "⟨⟩", "sampled": "  "}
_CONTROLS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}
_ONE_LINE = {code: 0x2400 + code for code in range(32)}
_SLOT = "░"
_MOST_SLOTS_DRAWN = 16


def watching(console: Console) -> AbstractContextManager[None]:
    """Meanwhile, each step of a diffusion model prints a line: its pass and its canvas."""

    def show(canvas: Canvas, model: Model, stats: Stats) -> None:
        line = Text(f"{stats.model_passes:>4}  ")
        for fragment, gap in zip(canvas.fragments, (*canvas.gaps, None), strict=True):
            runs = [
                (model.encoder.bytes_of([cell.token for cell in cells]), origin)
                for origin, cells in groupby(fragment.cells, key=lambda cell: cell.origin)
            ]
            unseen = len(fragment.text) - sum(len(data) for data, _ in runs)
            for data, origin in [(fragment.text[:unseen], "given"), *runs]:
                style = f"not dim {_COLOURS.get(cast(Origin, origin), 'default')}"
                line.append(data.decode(errors="replace").translate(_ONE_LINE), style)
            line.append(_slots(len(gap.slots)) if gap else "")
        console.print(line)

    return watched_by(show)


def _slots(count: int) -> str:
    return _SLOT * count if count <= _MOST_SLOTS_DRAWN else f"{_SLOT * 3}{count}{_SLOT * 3}"


def print_trace(result: Result, vocab: Vocabulary, console: Console) -> None:
    """Where there is no colour, brackets take its place."""
    coloured = console.color_system is not None and not console.no_color

    def mark(text: str, origin: Origin) -> Text:
        if coloured:
            return Text(text, style=f"not dim black on {_COLOURS[origin]}")
        return Text(text.join(part.strip() for part in _BRACKETS[origin]))

    marked = (mark(text.translate(_CONTROLS), origin) for text, origin in _runs(result, vocab))
    console.print(Text().join(marked))
    legend = (mark(f"{result.origins.count(origin)} {origin}", origin) for origin in _COLOURS)
    console.print(Text("  ").join(legend))


def _runs(result: Result, vocab: Vocabulary) -> Iterator[tuple[str, Origin]]:
    """A character that is split between tokens goes with the one that ends it."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    pairs = zip(result.tokens, result.origins, strict=True)
    for origin, run in groupby(pairs, key=lambda pair: pair[1]):
        if text := decoder.decode(b"".join(vocab._printed[token] or b"" for token, _ in run)):
            yield text, origin
    if rest := decoder.decode(b"", final=True):
        yield rest, result.origins[-1]
