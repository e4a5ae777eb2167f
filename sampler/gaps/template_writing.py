"""Runs a causal model over a template: what it reads at each gap, and what checks add.

A check cannot judge a text with gaps. It steers each token by the text so far, and when it refuses
the whole, another is drawn.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

import numpy as np

from ...accel.models.model import Model
from ...automata import Matcher
from ...automata.matcher import HasLanguage
from ...grammar import LimitError, Limits
from ..checking.checker import Checker
from ..options import Options
from ..protocols import MaskStep
from ..results import Stats
from ..sampling import Sampler
from .cuts import Cuts
from .framing import frame_gap
from .infilling import Infilling
from .steering import SteeredContinuation
from .template_gap import TemplateGap

BLANK = "___"


def with_blanks(fragments: Sequence[bytes]) -> str:
    return BLANK.join(fragment.decode() for fragment in fragments)


@dataclass(frozen=True)
class Reading:
    """What the model reads at a gap: `lead`, and then `size` tokens of the text near it."""

    lead: list[int]
    size: int
    fim: bool
    has_blanks: bool
    """Whether it is shown blanks, which it must not copy."""
    by_layout: bool
    """Whether the end of a line or a block can end a gap."""


class TemplateWriter:
    def __init__(
        self, model: Model, grammar: HasLanguage, reading: Reading, apply_mask: MaskStep
    ) -> None:
        from ...accel.runners.context import Context  # imports torch

        self._model = model
        self._grammar = grammar
        self._reading = reading
        self._apply_mask = apply_mask
        self._scorer = Context(model.hf_model)

    def write(
        self, infilling: Infilling, options: Options, checker: Checker | None, limits: Limits
    ) -> Stats:
        """Leaves a text in `infilling` that the checker accepts."""
        stats, started = Stats(), perf_counter()
        is_greedy = options.temperature == 0 and options.seed is None
        rng = np.random.default_rng(0 if is_greedy else options.seed)
        while True:
            written = partial(self._continue, Sampler(options, rng, self._apply_mask))
            infilling.run(written, checker, self._model.context_length or math.inf, stats)
            if checker is None or checker.fault(infilling.text, has_filler=True) is None:
                break
            stats.dead_ends += 1
            if stats.dead_ends >= limits.check_attempts:
                error = limits.exceeded("check_attempts", "the number of refused texts")
                raise LimitError(
                    f"{error.cause}; {checker.last_words(infilling.text)}", checker.refuser
                )
            options = replace(options, temperature=options.temperature or 1)
        stats.tokens, stats.forced_tokens = len(infilling.tokens), infilling.origins.count("forced")
        stats.checks = 0 if checker is None else checker.calls
        stats.model_passes, stats.seconds = self._scorer.passes, perf_counter() - started
        stats.mask_seconds = stats.seconds - stats.model_seconds
        return stats

    def _continue(
        self, sampler: Sampler, gap: TemplateGap, text: bytes, following: Sequence[bytes]
    ) -> SteeredContinuation:
        model, reading, after = self._model, self._reading, with_blanks(following)
        encoder, tokenizer = model.encoder, model.tokenizer
        frame = frame_gap(
            text.decode(), after, tokenizer, encoder, reading.size, reading.fim, reading.lead
        )
        state = Matcher(self._grammar, model.vocabulary)
        state.advance_bytes(text.removesuffix(frame.healed))
        cuts = Cuts(text, gap.suffix) if reading.by_layout else None
        shunned = BLANK.encode() if reading.has_blanks else None
        return SteeredContinuation(gap, frame, state, self._scorer, sampler, encoder, cuts, shunned)
