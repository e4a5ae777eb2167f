"""Sets the denoising loop up for a call. Input is checked in full before any weights are read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from time import perf_counter
from types import EllipsisType
from typing import TYPE_CHECKING, TypeAlias, cast

from ..accel.diffusion.task import DenoisingTask
from ..accel.models.model import Model
from ..constraints.templates import fragments_between_gaps
from ..grammar import GrammarError, LimitError
from ..grammar_object import Grammar
from ..sampler.errors import UsageError
from ..sampler.options import ADJUSTMENTS, Options
from ..sampler.prompts import Prompt
from ..sampler.queries import Task
from ..sampler.results import Result
from .constraints import Constraint

if TYPE_CHECKING:  # The loop's modules import torch.
    from ..accel.diffusion.canvas import Canvas
    from ..accel.diffusion.policies.base import Policy

PolicyLike: TypeAlias = "str | Policy | None"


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
        if not model.is_diffusion and self.policy_given:
            raise UsageError("is for diffusion models, and this model is causal", "policy")
        for name, is_given in causal_options.items():
            if is_given and model.is_diffusion:
                cause = "needs a causal model; a diffusion model's pace is set by its policy"
                raise UsageError(cause, name)

    @staticmethod
    def require_options(model: Model, options: Options) -> None:
        if model.is_diffusion:
            reason = "a diffusion model, which does not write from left to right"
            options.refuse(["stop", "logprobs", *ADJUSTMENTS], reason)

    def prepare_answer(
        self,
        model: Model,
        constraint: Constraint,
        prompt_ids: list[int],
        prefill: str,
        completion: bytes,
        options: Options,
    ) -> DenoisingTask:
        """The prompt ends with `prefill`, and `completion` finishes that within the budget."""
        from ..accel.diffusion.canvas import Fragment
        from ..accel.diffusion.layout import template_canvas

        grammar, start = constraint.grammar or _any_text(), prefill.encode()
        if constraint.loosened is not None and not grammar.accepts(start + completion):
            grammar = constraint.loosened()
        plain = template_canvas([Fragment(start), Fragment()], [completion])
        return self._task(model, replace(constraint, grammar=grammar), prompt_ids, plain, options)

    def prepare(
        self,
        model: Model,
        constraint: Constraint,
        prompt_ids: list[int],
        parts: Sequence[str | EllipsisType],
        options: Options,
        context_tokens: int | None = None,
    ) -> DenoisingTask:
        """Of the outer fragments, the model sees about `context_tokens`, nearest the gaps."""
        from ..accel.diffusion.canvas import Cell, Fragment
        from ..accel.diffusion.completions import Completions
        from ..accel.diffusion.layout import template_canvas

        texts = fragments_between_gaps(parts)
        grammar, encoder = constraint.grammar or _any_text(), model.encoder
        fillings = Completions(grammar, encoder, 0).fill(texts)
        if fillings is None:
            raise GrammarError("no valid text fits them", "parts")
        spellings = (encoder.canonical([], text) or encoder.fewest(text) or () for text in texts)
        given = [
            Fragment(text, tuple(Cell(token, "given") for token in tokens))
            for text, tokens in zip(texts, spellings, strict=True)
        ]
        if context_tokens is not None:
            after = given[-1].cells[: context_tokens // 4]
            before = given[0].cells[max(len(given[0].cells) + len(after) - context_tokens, 0) :]
            given[0], given[-1] = Fragment(texts[0], before), Fragment(texts[-1], after)
        plain = template_canvas(given, fillings)
        return self._task(model, replace(constraint, grammar=grammar), prompt_ids, plain, options)

    def complete(
        self,
        model: Model,
        constraint: Constraint,
        prefix: str,
        suffix: str,
        options: Options,
        context_tokens: int,
    ) -> Task[Result]:
        """A result whose text is the middle, but whose parser is for the whole."""
        ids = model.encode_prompt(Prompt.read(""), chat=False)
        if (room := model.canvas_room(len(ids))) is not None:
            context_tokens = min(context_tokens, room // 2)
        task = self.prepare(model, constraint, ids, [prefix, ..., suffix], options, context_tokens)
        middle = yield from _middle(task, prefix, suffix)
        if len(middle.tokens) > options.max_tokens:  # A word can cost more without its space.
            middle = yield from _middle(replace(task, lends_spaces=False), prefix, suffix)
        return middle

    def _task(
        self,
        model: Model,
        constraint: Constraint,
        prompt_ids: list[int],
        plain: Canvas,
        options: Options,
    ) -> DenoisingTask:
        from ..accel.diffusion.completions import Completions
        from ..accel.diffusion.layout import with_skeleton

        started, grammar = perf_counter(), cast(Grammar, constraint.grammar)
        budget, name = int(options.max_tokens), f"max_tokens={options.max_tokens}"
        room = model.canvas_room(len(prompt_ids))
        if room is not None and (left := room - len(plain.ids)) < budget:
            if room < 0:
                raise LimitError(f"takes {-room:,} more tokens than the model can read", "prompt")
            if left < 0:
                cause = f"with the prompt, they take {-left:,} more tokens than the model can read"
                raise LimitError(cause, "parts")
            budget, name = left, f"the room that the model has left ({left:,} tokens)"
        completions = Completions(grammar, model.encoder, budget)
        if (spare := completions.spare(plain)) == -math.inf:
            raise GrammarError("found no valid output that this model's tokens can write")
        if spare < 0:
            found = f"the shortest filling found takes {budget - spare:,} tokens"
            raise LimitError(f"{name} is too small: {found}")
        canvas = (
            with_skeleton(plain, grammar._language, completions) if self.fast_forward else plain
        )
        policy, seconds = self._policy or _resolved(None), perf_counter() - started
        return DenoisingTask(
            model,
            grammar,
            constraint.checks,
            constraint.limits,
            constraint.parse,
            prompt_ids,
            canvas,
            budget,
            options,
            policy,
            self.fast_forward,
            seconds,
        )


def _middle(task: DenoisingTask, prefix: str, suffix: str) -> Task[Result]:
    """The first token may have taken in a space of the prefix, and is then spelled again."""
    whole, encoder = (yield from task.run(task.options.rng())), task.model.encoder
    text, tokens, origins = (
        whole.text[len(prefix) :].removesuffix(suffix),
        whole.tokens,
        whole.origins,
    )
    if encoder.bytes_of(tokens) != text.encode():
        first = encoder.fewest(encoder.bytes_of(tokens[:1])[1:]) or []
        tokens, origins = [*first, *tokens[1:]], origins[:1] * len(first) + origins[1:]
    stats = replace(whole.stats, tokens=len(tokens), forced_tokens=origins.count("forced"))
    return replace(whole, text=text, tokens=tokens, origins=origins, stats=stats)


def _resolved(policy: PolicyLike) -> Policy:
    from ..accel.diffusion.policies import resolve_policy

    return resolve_policy(policy)
