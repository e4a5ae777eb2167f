"""`--trace`: the answer again, with each token coloured by where it came from."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from itertools import groupby

from rich.console import Console
from rich.text import Text

from ..automata import Vocabulary
from ..sampler.results import Origin, Result

_COLOURS: dict[Origin, str] = {"forced": "blue", "drafted": "green", "sampled": "yellow"}
_BRACKETS = {"forced": "⟦⟧", "drafted": "⟨⟩", "sampled": "  "}
_CONTROLS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n"}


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
        if text := decoder.decode(b"".join(vocab.tokens[token] or b"" for token, _ in run)):
            yield text, origin
    if rest := decoder.decode(b"", final=True):
        yield rest, result.origins[-1]
