"""Sets the denoising loop up for a call. Input is checked in full before any weights are read."""

from __future__ import annotations

import math
from collections import abc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, partial
from time import perf_counter
from types import EllipsisType
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from .constraints import Constraint
from .grammar import GrammarError, LimitError
from .grammar_object import Grammar
from .sampler.checking.judge import Judge
from .sampler.choosing import Chooser
from .sampler.errors import UsageError
from .sampler.models.model import Model
from .sampler.options import Options
from .sampler.prompts import Prompt
from .sampler.results import Origin, Result, Stats, Stream
from .sampler.spelling import unfinished_bytes
from .templates import fragments_of

if TYPE_CHECKING:  # The loop's modules import torch.
    from .accel.diffusion.canvas import Canvas
    from .accel.diffusion.policies.base import Policy

PolicyLike: TypeAlias = "str | Policy | None"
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


@cache
def _any_text() -> Grammar:
    """Tokens that land out of order must still join into whole characters."""
    return Grammar.from_regex("(?s).*")


class Denoising:
    """The options of the loop that hold for many calls."""

    def __init__(self, policy: PolicyLike = None, fast_forward: bool = True) -> None:
        self.policy_given = policy is not None
        self.fast_forward = fast_forward
        self._policy = None if policy is None else _resolved(policy)

    def require_fit(self, model: Model, **causal_options: bool) -> None:
        """`causal_options` tells of each option that needs a causal model whether it was given."""
        if not model._is_diffusion and self.policy_given:
            raise UsageError("is for diffusion models, and this model is causal", "policy")
        for name, is_given in causal_options.items():
            if is_given and model._is_diffusion:
                cause = "needs a causal model; a diffusion model's pace is set by its policy"
                raise UsageError(cause, name)

    def prepare_answer(
        self,
        model: Model,
        constraint: Constraint,
        prompt_ids: list[int],
        prefill: str,
        plan: bytes,
        options: Options,
    ) -> Job:
        """The prompt ends with `prefill`, and `plan` finishes that within the budget."""
        from .accel.diffusion.canvas import Fragment
        from .accel.diffusion.layout import template_canvas

        grammar, start = constraint.grammar or _any_text(), prefill.encode()
        if constraint.loosened is not None and not grammar.accepts(start + plan):
            grammar = constraint.loosened()
        plain = template_canvas([Fragment(start), Fragment()], [plan])
        return self._job(model, replace(constraint, grammar=grammar), prompt_ids, plain, options)

    def prepare(
        self,
        model: Model,
        constraint: Constraint,
        prompt_ids: list[int],
        parts: Sequence[str | EllipsisType],
        options: Options,
        context_tokens: int | None = None,
    ) -> Job:
        """Of the outer fragments, the model sees about `context_tokens`, nearest the gaps."""
        from .accel.diffusion.canvas import Cell, Fragment
        from .accel.diffusion.layout import template_canvas
        from .accel.diffusion.witnesses import Witnesses

        first, *others = fragments_of(parts)
        texts = [first, *filter(None, others[:-1]), *others[-1:]]
        grammar, speller = constraint.grammar or _any_text(), model._speller
        fillings = Witnesses(grammar, speller, 0).fill(texts)
        if fillings is None:
            raise GrammarError("no valid text fits them", "parts")
        spellings = (speller.canonical([], text) or speller.fewest(text) or () for text in texts)
        given = [
            Fragment(text, tuple(Cell(token, "given") for token in tokens))
            for text, tokens in zip(texts, spellings, strict=True)
        ]
        if context_tokens is not None:
            after = given[-1].cells[: context_tokens // 4]
            before = given[0].cells[max(len(given[0].cells) + len(after) - context_tokens, 0) :]
            given[0], given[-1] = Fragment(texts[0], before), Fragment(texts[-1], after)
        plain = template_canvas(given, fillings)
        return self._job(model, replace(constraint, grammar=grammar), prompt_ids, plain, options)

    def complete(
        self,
        model: Model,
        constraint: Constraint,
        prefix: str,
        suffix: str,
        options: Options,
        context_tokens: int,
    ) -> Result:
        """A result whose text is the middle."""
        ids = model._encode_prompt(Prompt.read(""), chat=False)
        if (room := model._canvas_room(len(ids))) is not None:
            context_tokens = min(context_tokens, room // 2)
        job = self.prepare(model, constraint, ids, [prefix, ..., suffix], options, context_tokens)
        whole = job.start(np.random.default_rng(options.seed)).result
        return replace(whole, text=whole.text[len(prefix) : len(whole.text) - len(suffix)])

    def _job(
        self,
        model: Model,
        constraint: Constraint,
        prompt_ids: list[int],
        plain: Canvas,
        options: Options,
    ) -> Job:
        from .accel.diffusion.layout import first_canvas
        from .accel.diffusion.witnesses import Witnesses

        started, grammar = perf_counter(), cast(Grammar, constraint.grammar)
        budget, name = int(options.max_tokens), f"max_tokens={options.max_tokens}"
        room = model._canvas_room(len(prompt_ids))
        if room is not None and (left := room - len(plain.ids)) < budget:
            if left < 0:
                cause = f"with the prompt, they take {-left:,} more tokens than the model can read"
                raise LimitError(cause, "parts")
            budget, name = left, f"the room that the model has left ({left:,} tokens)"
        witnesses = Witnesses(grammar, model._speller, budget)
        if (spare := witnesses.spare(plain)) == -math.inf:
            raise GrammarError("found no valid output that this model's tokens can write")
        if spare < 0:
            found = f"the shortest filling found takes {budget - spare:,} tokens"
            raise LimitError(f"{name} is too small: {found}")
        canvas = first_canvas(plain, grammar._language if self.fast_forward else None, witnesses)
        policy, seconds = self._policy or _resolved(None), perf_counter() - started
        return Job(
            model,
            constraint,
            prompt_ids,
            canvas,
            budget,
            options,
            policy,
            self.fast_forward,
            seconds,
        )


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

    def start(self, rng: np.random.Generator) -> Stream:
        return Stream(self.pieces(rng))

    def pieces(self, rng: np.random.Generator) -> abc.Generator[str, None, Result]:
        """The text before the first gap is final, unless a check may yet refuse the whole."""
        stats = Stats(prompt_tokens=len(self.prompt_ids))
        stats.seconds = stats.mask_seconds = self.layout_seconds
        run = self._checked_canvas if self.constraint.checks else self._canvases
        canvas, shown = self.canvas, 0
        for canvas in run(self.options, rng, stats):
            text = canvas.fragments[0].text
            if (whole := len(text) - unfinished_bytes(text)) > shown:
                yield text[shown:whole].decode()
                shown = whole
        origins = [cast(Origin, cell.origin) for cell in canvas.written]
        stats.tokens, stats.forced_tokens = len(origins), origins.count("forced")
        stats.undecided_checks = canvas.undecided
        stats.first_token_seconds = stats.first_token_seconds or stats.seconds
        return Result(
            text=canvas.witness.decode(),
            tokens=[cell.token for cell in canvas.written],
            finish_reason="closed" if canvas.is_cut_short else "stop",
            stats=stats,
            origins=origins,
            guarantee="valid",
            _parse=self.constraint.parse,
        )

    def _checked_canvas(
        self, options: Options, rng: np.random.Generator, stats: Stats
    ) -> Iterator[Canvas]:
        """A check cannot judge a text with gaps, so whole texts are drawn until one passes."""
        judge = Judge(self.constraint.checks, self.model._speller, "", self.prompt_ids)
        limits = self.constraint.limits
        if options.temperature == 0 and options.seed is None:
            rng = np.random.default_rng(0)
        for _ in range(limits.check_attempts):
            *_, canvas = self._canvases(options, rng, stats)
            is_valid = judge.passes(canvas.witness, self.model.vocabulary.eos_ids[0])
            stats.checks = judge.calls
            if is_valid:
                yield canvas
                return
            stats.dead_ends += 1
            options = replace(options, temperature=options.temperature or 1)
        error = limits.exceeded("check_attempts", "the number of refused texts", judge.refuser)
        raise LimitError(f"{error.cause}; {judge.last_words(canvas.witness)}", error.place)

    def _canvases(
        self, options: Options, rng: np.random.Generator, stats: Stats
    ) -> Iterator[Canvas]:
        from .accel import apply_mask
        from .accel.diffusion.loop import Guesser, Loop
        from .accel.diffusion.sizing import Habits
        from .accel.diffusion.stepping import Stepper
        from .accel.diffusion.witnesses import Witnesses
        from .accel.drawing import draw_token

        model, grammar = self.model, cast(Grammar, self.constraint.grammar)
        habits = Habits(
            ends_text=model._ends_gaps or model._family != "masked",
            ends_gaps=model._ends_gaps,
            gap_slots=model._gap_slots,
            tail_slots=getattr(model._source.config, "canvas_length", self.budget),
        )

        def stepper() -> Stepper:
            witnesses = Witnesses(grammar, model._speller, self.budget)
            room = model._canvas_room(len(self.prompt_ids))
            return Stepper(witnesses, habits, room, self.fast_forward)

        guesser = None
        if self.policy.lookahead:
            guesser = Guesser(stepper(), Chooser(Options(), rng, apply_mask))
        score = partial(model._denoiser.logits, self.prompt_ids)
        chooser = Chooser(options, rng, apply_mask, draw_token)
        for canvas in Loop(score, stepper(), self.policy.start(), chooser, guesser, stats).run(
            self.canvas
        ):
            if watcher := _watcher.get():
                watcher(canvas, model, stats)
            yield canvas


def _resolved(policy: PolicyLike) -> Policy:
    from .accel.diffusion.policies import resolve_policy

    return resolve_policy(policy)
