"""The model's own log-probabilities of a finished text.

The decode loop never has them at hand: forced tokens are not scored, and under a narrow mask most
of the output head is skipped. So they cost one more reading of the answer, if someone asks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter

from .encoding import TokenEncoder
from .options import Options
from .queries import Task, along, ask
from .results import Result, TokenLogprob
from .stats import Stats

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


def token_logprobs(
    encoder: TokenEncoder, prompt: Sequence[int], tokens: Sequence[int], top: int, stats: Stats
) -> Task[tuple[list[TokenLogprob], float]]:
    """Those of each token and of the `top` best at its place, and then of any end of text."""

    def entry(token: int, logprob: float, *best: TokenLogprob) -> TokenLogprob:
        data = encoder.bytes_of([token]) if token < len(encoder.vocab) else b""
        return TokenLogprob(token, data.decode(errors="replace"), logprob, best)

    found: list[TokenLogprob] = []
    for start in range(0, len(tokens) + 1, _ROWS_AT_ONCE):
        part = tokens[start : start + _ROWS_AT_ONCE]
        query = along([*prompt, *tokens[:start]], part[: _ROWS_AT_ONCE - 1])
        yield from ask([query], stats)
        rows = query.rows()
        for token, logits in zip(part, rows, strict=False):
            row = logits.log_softmax(-1)
            values, ids = row.topk(min(top, len(row)))
            found.append(
                entry(token, float(row[token]), *map(entry, ids.tolist(), values.tolist()))
            )
    return found, float(rows[-1].log_softmax(-1)[list(encoder.vocab.eos_ids)].logsumexp(-1))
