"""Completion between a prefix and a suffix. The text is checked before the model is looked for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, Unpack

from .accel.drafters.speculation import DraftLike, Speculation
from .accel.models.loading import ModelLike, resolve_model
from .accel.models.model import Model
from .accel.serving import Serving
from .automata import Matcher, byte_vocabulary
from .calls.answers import filled_gaps, options_for_gaps, require_fit_for_gaps
from .calls.constraints import Constraint, resolve_constraint
from .calls.denoising import Denoising, PolicyLike
from .calls.grammar_sources import GrammarSource
from .grammar import GrammarError, LimitError, Limits
from .grammar_object import Grammar
from .sampler.backend import Backend
from .sampler.budget.search import first_completion
from .sampler.checking.check import CheckLike
from .sampler.checking.picking import Picker
from .sampler.encoding import shared_length
from .sampler.errors import UsageError
from .sampler.gaps.checked import CheckedContinuation, CheckedGap, fill_checked
from .sampler.gaps.continuation import Continuation
from .sampler.gaps.cuts import Cuts
from .sampler.gaps.filling import Filling
from .sampler.gaps.framing import frame_gap
from .sampler.gaps.gap import Gap
from .sampler.options import CallOptions, Options, require_integer
from .sampler.prompts import checked_text
from .sampler.queries import Task
from .sampler.results import Result
from .sampler.sampling import Sampler
from .sampler.scoring import later_logprob, with_logprobs
from .sampler.stats import Stats

_MARKER_TOKENS = 4


def complete(
    prefix: str,
    suffix: str = "",
    grammar: GrammarSource | None = None,
    model: ModelLike = None,
    *,
    schema: Any = None,
    refs: Mapping[str, Any] | None = None,
    regex: str | None = None,
    choices: Iterable[str] | None = None,
    check: CheckLike = None,
    limits: Limits | None = None,
    context_tokens: int = 1024,
    fim: bool = True,
    policy: PolicyLike = None,
    draft: DraftLike = "auto",
    prefix_cache: bool = True,
    **options: Unpack[CallOptions],
) -> Result:
    """Writes the text between `prefix` and `suffix`, so that the three together are valid.

    `.text` is the middle and `.value` the whole. The grammar reads all of the text; the model
    reads `context_tokens` of it. `fim=False` leaves its fill-in-the-middle tokens unused.
    A `check` reads all of the text too. `policy` sets the pace of a diffusion model.
    `draft` and `prefix_cache` are as for `Generator`.
    """
    settings = options_for_gaps(options)
    require_integer("context_tokens", context_tokens, least=1)
    constraint = resolve_constraint(
        schema, regex, choices, grammar, refs=refs, check=check, limits=limits
    )
    cursor, denoising = Cursor(constraint, prefix, suffix), Denoising(policy)
    speculation = Speculation(draft, None)
    serving = Serving(resolve_model(model), speculation, prefix_cache)
    return cursor.complete(serving, settings, context_tokens, fim, denoising)


class Cursor:
    """A place in a text at which something valid can be written."""

    def __init__(
        self, constraint: Constraint, prefix: str, suffix: str, file: str | None = None
    ) -> None:
        if constraint.grammar is None and not constraint.checks:
            cause = "needs one of grammar=, schema=, regex= and choices=, or a check="
            raise UsageError(cause, "complete")
        grammar = constraint.loosened() if constraint.loosened else constraint.grammar
        grammar, limits = grammar or Grammar.free_text(), constraint.limits
        self._grammar = grammar
        self._constraint = replace(constraint, grammar=grammar, loosened=None)
        self._prefix = checked_text(prefix, "prefix")
        self._suffix = checked_text(suffix, "suffix")
        self._parse: Callable[[str], Any] = partial(_parse_whole, constraint.parse, prefix, suffix)
        data, matcher = prefix.encode(), Matcher(grammar, byte_vocabulary())
        if matcher.advance_bytes(data) < len(data):
            raise _prefix_error(grammar, data, file or "prefix")
        self._gap = Gap(matcher, data, suffix.encode(), limits, grammar._language)
        self._place = "suffix" if file is None else f"{file}, after the cursor"
        try:
            self._completion = self._gap.completion(b"", limits.search_steps)
            if self._completion is None:
                ended = Gap(matcher, data, suffix.encode() + b"\n", limits, grammar._language)
                raise GrammarError(_why_no_completion(ended), self._place)
        except LimitError:
            if not suffix:
                raise
            self._completion = None  # The model may yet find what the search did not.

    def complete(
        self,
        serving: Serving,
        options: Options,
        context_tokens: int,
        fim: bool,
        denoising: Denoising,
    ) -> Result:
        model, sides = serving.model, (self._prefix, self._suffix)
        require_fit_for_gaps(serving, options, denoising)
        fallback = None if model.is_diffusion else self._fallback(model, int(options.max_tokens))

        def task(backend: Backend) -> Task[Result]:
            if model.is_diffusion:
                fill = partial(self._denoise, model, options, context_tokens, denoising)
            else:
                fill = partial(self._write, backend, model, options, context_tokens, fim, fallback)
            return filled_gaps(self._constraint, options, fill, sides)

        return serving.one(options, task)

    def _write(
        self,
        backend: Backend,
        model: Model,
        options: Options,
        context_tokens: int,
        fim: bool,
        fallback: bytes | None,
        held: Constraint,
    ) -> Task[Result]:
        encoder, budget, window = model.encoder, int(options.max_tokens), model.context_length
        if window is not None:
            spare = window - min(budget, window // 2) - _MARKER_TOKENS
            context_tokens = max(min(context_tokens, spare), 1)

        stats, started, sides = Stats(), perf_counter(), (self._prefix, self._suffix)
        frame = frame_gap(self._grammar, *sides, model.tokenizer, encoder, context_tokens, fim)
        prefix = self._prefix.encode()
        sampler = Sampler(options, options.rng(), backend.draw_tokens)
        cuts, room, parse = Cuts(prefix, self._gap.suffix), window or math.inf, self._parse
        middle: bytes | None
        if checks := held.checks:
            gap = CheckedGap(self._gap, checks, frame, backend)
            picker = Picker(gap.checker, sampler, gap.may_end, frame.end_ids)
            middle, finish_reason, written = yield from fill_checked(
                gap,
                Filling(gap, cuts, encoder, budget, room),
                picker,
                lambda: CheckedContinuation(gap, frame, backend, sampler, stats, picker),
                fallback,
                stats,
            )
            parse = gap.checker.parser(gap.lead + middle + gap.suffix, parse)
        else:
            written = Continuation(self._gap, frame, backend, sampler, stats)
            filling = Filling(self._gap, cuts, encoder, budget, room)
            middle, finish_reason = yield from filling.run(written, fallback)
        if middle is None:
            raise LimitError(
                "it may be invalid: no text that joins it to the prefix was found, by the model or"
                f" within Limits.search_steps ({self._gap.limits.search_steps:,})",
                self._place,
            )

        tokens = encoder.fewest(middle) or []
        kept = shared_length(middle, written.text)
        stats.tokens, stats.drafted_tokens = len(tokens), min(stats.drafted_tokens, len(tokens))
        stats.forced_tokens = min(sum(end <= kept for end in written.forced_ends), len(tokens))
        stats.seconds = perf_counter() - started
        stats.mask_seconds = stats.seconds - stats.model_seconds - stats.draft_seconds
        before = frame.prompt_ids + (encoder.fewest(frame.healed) or [])
        result = Result(
            text=middle.decode(),
            tokens=tokens,
            finish_reason=finish_reason,
            stats=stats,
            _logprob=later_logprob(backend, before, tokens, ends=False),
            _parse=parse,
        )
        return (yield from with_logprobs(result, encoder, before, options))

    def _denoise(
        self,
        model: Model,
        options: Options,
        context_tokens: int,
        denoising: Denoising,
        held: Constraint,
    ) -> Task[Result]:
        prefix, suffix = self._prefix, self._suffix
        checks = tuple(check.around(prefix, suffix) for check in held.checks)
        constraint = replace(held, checks=checks)
        middle = yield from denoising.complete(
            model, constraint, prefix, suffix, options, context_tokens
        )
        return replace(middle, _parse=partial(_parse_whole, middle._parse, prefix, suffix))

    def _fallback(self, model: Model, budget: int) -> bytes | None:
        """A valid middle within the budget, if the search found any."""
        encoder, room = model.encoder, f"max_tokens={budget}"
        if self._completion is None or encoder.fits(self._completion, budget):
            return self._completion
        if not self._suffix:
            state = Matcher(self._grammar, model.vocabulary)
            state.advance_bytes(self._prefix.encode())
            return first_completion(state, encoder, budget, self._gap.limits, room)
        tokens = encoder.fewest(self._completion)
        if tokens is None:
            raise GrammarError("found no valid middle that this model's tokens can write")
        raise LimitError(
            f"{room} is too small: the shortest valid middle found takes {len(tokens):,} tokens"
        )


def _prefix_error(grammar: Grammar, prefix: bytes, name: str) -> GrammarError:
    from .diagnose import diagnose  # imports jsonschema

    fault = diagnose(grammar, prefix)
    assert fault is not None
    line, column = fault.position
    cause = f"found {fault.found}, expected {fault.expected}"
    return GrammarError(cause, f"{name}, line {line}, column {column}")


def _why_no_completion(with_line_break: Gap) -> str:
    with suppress(LimitError):
        if with_line_break.completion(b"", with_line_break.limits.search_steps) is not None:
            return "under this grammar the text must end with a line break; add one"
    return "no text can join it to the prefix"


def _parse_whole(parse: Callable[[str], Any], prefix: str, suffix: str, middle: str) -> Any:
    return parse(prefix + middle + suffix)
