"""The model's own log-probabilities of a finished text.

The decode loop never has them at hand: forced tokens are not scored, and under a narrow mask most
of the output head is skipped. So they cost one more reading of the answer, if someone asks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

from .backend import Backend
from .encoding import TokenEncoder
from .options import Options
from .queries import Task, along, ask
from .results import Result, TokenLogprob
from .stats import Stats

if TYPE_CHECKING:
    from torch import Tensor

_Read = TypeVar("_Read")
_ROWS_AT_ONCE = 128


def with_logprobs(
    result: Result, encoder: TokenEncoder, prompt: Sequence[int], options: Options
) -> Task[Result]:
    """With `logprobs`, if the call asks for them."""
    if options.logprobs is None:
        return result
    stats, started = replace(result.stats), perf_counter()
    found, _ = yield from token_logprobs(encoder, prompt, result.tokens, options.logprobs, stats)
    stats.seconds += perf_counter() - started
    return replace(result, logprobs=found, stats=stats)


def later_logprob(
    backend: Backend, prompt: Sequence[int], tokens: Sequence[int], ends: bool = True
) -> Callable[[], float]:
    encoder = backend.encoder

    def score() -> Task[float]:
        each, end = yield from token_logprobs(encoder, prompt, tokens, 0, Stats())
        return math.fsum([*(token.logprob for token in each), end if ends else 0])

    return backend.later("logprob", score)


def token_logprobs(
    encoder: TokenEncoder, prompt: Sequence[int], tokens: Sequence[int], top: int, stats: Stats
) -> Task[tuple[list[TokenLogprob], float]]:
    """Those of each token and of the `top` best at its place, and then of any end of text."""

    def entry(token: int, logprob: float, *best: TokenLogprob) -> TokenLogprob:
        data = encoder.bytes_of([token]) if token < len(encoder.vocab) else b""
        return TokenLogprob(token, data.decode(errors="replace"), logprob, best)

    def read(place: int, row: Tensor) -> TokenLogprob:
        if place == len(tokens):
            return TokenLogprob(-1, "", float(row[list(encoder.vocab.eos_ids)].logsumexp(-1)))
        values, ids = row.topk(min(top, len(row)))
        best = map(entry, ids.tolist(), values.tolist())
        return entry(tokens[place], float(row[tokens[place]]), *best)

    *found, end = yield from read_rows(prompt, tokens, read, stats)
    return found, end.logprob


def read_rows(
    prompt: Sequence[int], tokens: Sequence[int], read: Callable[[int, Tensor], _Read], stats: Stats
) -> Task[list[_Read]]:
    """Reads the log-probabilities before each token, and after the last."""
    found: list[_Read] = []
    for start in range(0, len(tokens) + 1, _ROWS_AT_ONCE):
        query = along([*prompt, *tokens[:start]], tokens[start : start + _ROWS_AT_ONCE - 1])
        yield from ask([query], stats)
        found += (read(place, row.log_softmax(-1)) for place, row in enumerate(query.rows(), start))
    return found
