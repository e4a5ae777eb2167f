"""Runs the denoising loop for a call that has passed its checks, and reports on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from ...calls.constraints import Constraint
from ...grammar import LimitError
from ...grammar_object import Grammar
from ...sampler.checking.checker import Checker
from ...sampler.encoding import unfinished_bytes
from ...sampler.options import Options
from ...sampler.results import Origin, Pieces, Result, Stats, Stream
from ...sampler.sampling import Sampler
from ..models.model import Model

if TYPE_CHECKING:  # The loop's modules import torch.
    from .canvas import Canvas
    from .policies.base import Policy

Watcher: TypeAlias = "Callable[[Canvas, Model, Stats], None]"

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Shows `watcher` every canvas that this thread reaches meanwhile."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@dataclass(frozen=True)
class Job:
    """A call that has passed its checks. It can be started any number of times."""

    model: Model
    constraint: Constraint
    prompt_ids: list[int]
    canvas: Canvas
    budget: int
    options: Options
    policy: Policy
    fast_forward: bool
    layout_seconds: float
    lends_spaces: bool = True

    def start(self, rng: np.random.Generator) -> Stream:
        return Stream(self.pieces(rng))

    def pieces(self, rng: np.random.Generator) -> Pieces:
        """The text before the first gap, while it is the model's own and no check can refuse it."""
        stats = Stats(prompt_tokens=len(self.prompt_ids))
        stats.seconds = stats.mask_seconds = self.layout_seconds
        checks = self.constraint.checks
        checker = Checker(checks, self.model.encoder, "", self.prompt_ids) if checks else None
        run = partial(self._checked_canvas, checker) if checker else self._canvases
        canvas, shown = self.canvas, 0
        for canvas in run(self.options, rng, stats):
            text = canvas.fragments[0].text
            if (whole := len(text) - unfinished_bytes(text)) > shown and not canvas.is_cut_short:
                yield text[shown:whole].decode()
                shown = whole
        origins = [cast(Origin, cell.origin) for cell in canvas.written]
        stats.tokens, stats.forced_tokens = len(origins), origins.count("forced")
        stats.undecided_checks = canvas.undecided
        stats.first_token_seconds = stats.first_token_seconds or stats.seconds
        parse = self.constraint.parse
        return Result(
            text=canvas.completion.decode(),
            tokens=[cell.token for cell in canvas.written],
            finish_reason="closed" if canvas.is_cut_short else "stop",
            stats=stats,
            origins=origins,
            guarantee="valid",
            _parse=checker.parser(canvas.completion, parse) if checker else parse,
        )

    def _checked_canvas(
        self, checker: Checker, options: Options, rng: np.random.Generator, stats: Stats
    ) -> Iterator[Canvas]:
        """A check cannot judge a text with gaps, so whole texts are drawn until one passes."""
        limits = self.constraint.limits
        if options.temperature == 0 and options.seed is None:
            rng = np.random.default_rng(0)
        for _ in range(limits.check_attempts):
            *_, canvas = self._canvases(options, rng, stats)
            is_valid = checker.fault(canvas.completion, has_filler=canvas.is_cut_short) is None
            stats.checks = checker.calls
            if is_valid:
                yield canvas
                return
            stats.dead_ends += 1
            options = replace(options, temperature=options.temperature or 1)
        error = limits.exceeded("check_attempts", "the number of refused texts", checker.refuser)
        raise LimitError(f"{error.cause}; {checker.last_words(canvas.completion)}", error.place)

    def _canvases(
        self, options: Options, rng: np.random.Generator, stats: Stats
    ) -> Iterator[Canvas]:
        from .. import apply_mask
        from ..drawing import draw_token
        from .completions import Completions
        from .layout import with_spaces_lent
        from .loop import Guesser, Loop
        from .sizing import Habits
        from .stepping import Stepper

        model, grammar = self.model, cast(Grammar, self.constraint.grammar)
        habits = Habits(
            ends_text=model.ends_gaps or model.family != "masked",
            ends_gaps=model.ends_gaps,
            gap_slots=model.gap_slots,
            tail_slots=getattr(model._source.config, "canvas_length", self.budget),
        )

        def stepper() -> Stepper:
            completions = Completions(grammar, model.encoder, self.budget)
            room = model.canvas_room(len(self.prompt_ids))
            return Stepper(completions, habits, room, self.fast_forward)

        guesser = None
        if self.policy.lookahead:
            guesser = Guesser(stepper(), Sampler(Options(), rng, apply_mask))
        score = partial(model.denoiser.logits, self.prompt_ids)
        sampler = Sampler(options, rng, apply_mask, draw_token)
        loop, first = (
            Loop(score, stepper(), self.policy.start(), sampler, guesser, stats),
            self.canvas,
        )
        if self.lends_spaces:
            first = with_spaces_lent(first, Completions(grammar, model.encoder, self.budget))
        for canvas in loop.run(first):
            if watcher := _watcher.get():
                watcher(canvas, model, stats)
            yield canvas
