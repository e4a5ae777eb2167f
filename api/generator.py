"""Generation as users call it. Input is checked in full before any weights are read."""

from __future__ import annotations

from collections import abc
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, cast

import numpy as np

from .accel.drafters.speculation import DraftLike, Speculation
from .accel.models.loading import ModelLike, resolve_model
from .calls.answers import all_answers, own_answer
from .calls.batches import BatchOptions, Row, RowConstraint, naming, read_rows, run_rows
from .calls.constraints import Constraint, ConstraintKeywords, resolve_constraint
from .calls.denoising import Denoising, PolicyLike
from .calls.probabilities import choice_probabilities
from .calls.writer import Request, Writer
from .chat.reasoning import ReasoningLike
from .chat.tools import ToolChoice, ToolsLike
from .constraints.sources import GrammarSource
from .grammar import Limits
from .sampler.checking.check import CheckLike
from .sampler.methods.named import RewardLike, SamplerName, Sampling
from .sampler.options import CallOptions, Options, require_integer
from .sampler.prompts import Prompt, PromptLike
from .sampler.protocols import Scorer
from .sampler.results import Pieces, Result, Stream
from .sampler.scoring import weighted


class GeneratorOptions(ConstraintKeywords, total=False):
    """The keywords of `Generator`."""

    sampler: SamplerName
    particles: int | None
    reward: RewardLike | None
    diversity: float
    policy: PolicyLike
    draft: DraftLike
    corpus: abc.Iterable[str] | None
    prefix_cache: bool
    fast_forward: bool
    chat: bool
    show_schema: bool | None


class AllOptions(GeneratorOptions, CallOptions, total=False):
    pass


class Generator:
    """A model and a constraint, ready for many prompts. Threads may share one.

    Give one of `schema`, `regex`, `choices` and `grammar`, or none for free text.
    `refs` maps the URIs of a schema's `$ref`s to other schemas.
    `check` is a function that says whether a text can still become valid, and whether it is now.
    `tools` lets the model call functions, and a `schema` beside them is for the answer.
    `reasoning` lets it think freely, up to a marker or a budget, before the constraint starts.
    `sampler` names the method of decoding; `particles`, `reward` and `diversity` are its options.
    `policy` sets how many tokens a diffusion model commits in a pass.
    `fast_forward` writes forced text without a model pass. `chat=False` skips the chat template.
    `draft` names what guesses ahead, to save passes; `corpus` holds more texts to copy from.
    `prefix_cache` lets a call reuse the start of a prompt that the model has just read.
    `show_schema` adds an outline of the schema to the prompt. By default, that is done in a
    chat, for a schema with descriptions, or with optional keys of which the prompt shows none.

    Every call takes `max_tokens` (512), `temperature` (0, but 1 for samplers that must draw),
    `top_p`, `top_k`, `min_p`, `top_h` and `seed`. A constrained answer that does not fit, or that
    validators refuse, raises `OutputError`. `retries` asks again first, with the error's message,
    and `best_effort=True` returns some valid text instead.
    A prompt is text or chat messages; a last message from the assistant starts the answer.
    """

    def __init__(
        self,
        model: ModelLike = None,
        *,
        schema: Any = None,
        refs: abc.Mapping[str, Any] | None = None,
        regex: str | None = None,
        choices: abc.Iterable[str] | None = None,
        grammar: GrammarSource | None = None,
        check: CheckLike = None,
        limits: Limits | None = None,
        tools: ToolsLike | None = None,
        tool_choice: ToolChoice | None = None,
        parallel_tool_calls: bool | None = None,
        reasoning: ReasoningLike = None,
        sampler: SamplerName = "mask",
        particles: int | None = None,
        reward: RewardLike | None = None,
        diversity: float = 0,
        policy: PolicyLike = None,
        draft: DraftLike = "auto",
        corpus: abc.Iterable[str] | None = None,
        prefix_cache: bool = True,
        fast_forward: bool = True,
        chat: bool = True,
        show_schema: bool | None = None,
    ) -> None:
        speculation = Speculation(draft, corpus)
        given = resolve_constraint(
            schema,
            regex,
            choices,
            grammar,
            refs=refs,
            check=check,
            limits=limits,
            tools=tools,
            tool_choice=tool_choice,
            parallel_tool_calls=parallel_tool_calls,
            reasoning=reasoning,
        )
        self._sampling = Sampling(given, sampler, particles, reward, diversity, draft, corpus)
        self._denoising = Denoising(policy, fast_forward)
        self.model = resolve_model(model)
        self._denoising.require_fit(
            self.model,
            sampler=sampler != "mask",
            draft=draft not in ("auto", None, [], ()),
            corpus=corpus is not None,
            reasoning=given.reasoning is not None,
        )
        self._writer = Writer(
            model=self.model,
            given=given,
            speculation=speculation,
            prefix_cache=prefix_cache,
            fast_forward=fast_forward and sampler != "awrs",
            weighs=sampler == "awrs",
            chat=chat,
            show_schema=show_schema,
        )

    def __call__(self, prompt: PromptLike, **options: Unpack[CallOptions]) -> Result:
        return self.stream(prompt, **options).result

    def stream(self, prompt: PromptLike, **options: Unpack[CallOptions]) -> Stream:
        """The answer in pieces of text as it is written; `.result` has the rest."""
        settings = Options.from_call({**self._sampling.defaults, **options})
        request = self._writer.prepare(prompt, settings)
        return self._start(request, settings, np.random.default_rng(settings.seed))

    def batch(
        self,
        prompts: abc.Iterable[PromptLike],
        *,
        constraints: abc.Iterable[RowConstraint] | None = None,
        batch_size: int = 16,
        **options: Unpack[BatchOptions],
    ) -> list[Result]:
        """One result for each prompt, from passes that up to `batch_size` prompts share.

        `constraints` has for each prompt a `Grammar`, a dict such as `{"schema": Person}`, or None
        for the generator's own. Any option of a call may be a list, with a value for each prompt.
        """
        require_integer("batch_size", batch_size, least=1)
        given, rows = read_rows(prompts, constraints, {**self._sampling.defaults, **options}), []
        for row, (prompt, constraint, settings) in enumerate(given):
            own = self._under(constraint)
            with naming(f"prompts[{row}]"):
                rows.append(own._row(own._writer.prepare(prompt, settings), settings))
        return run_rows(self.model, rows, batch_size)

    def sample(self, prompt: PromptLike, n: int, **options: Unpack[CallOptions]) -> list[Result]:
        """`n` results whose weights sum to 1, at temperature 1 unless told otherwise."""
        require_integer("n", n, least=1)
        settings = Options.from_call({"temperature": 1, **options})
        request = self._writer.prepare(prompt, settings)
        rng = np.random.default_rng(settings.seed)
        if self._sampling.searches:
            found = self._sampling.sample(self._writer, request, settings, rng, n)
            streams = (self._start(request, settings, rng, first=each) for each in found)
        else:
            scorer = None if self.model.is_diffusion else self._writer.scorer(request, settings)
            streams = (self._start(request, settings, each, scorer) for each in rng.spawn(n))
        return weighted(all_answers(streams, "samples"))

    def probabilities(self, prompt: PromptLike) -> dict[str, float]:
        """The model's probability of each of `choices`, given that it answers with one of them."""
        return choice_probabilities(self._writer, prompt)

    def _under(self, constraint: Constraint | None) -> Generator:
        """The same generator with another constraint, if one is given."""
        twin = copy(self)
        if constraint is not None:
            twin._writer = replace(self._writer, given=constraint.under(self._writer.given))
        return twin

    def _row(self, request: Request, options: Options) -> Row:
        rng = np.random.default_rng(options.seed)
        return Row(len(request.prompt_ids), partial(self._start, request, options, rng))

    def _start(
        self,
        request: Request,
        options: Options,
        rng: np.random.Generator,
        shared: Scorer | None = None,
        first: Result | None = None,
    ) -> Stream:
        """`first` is the outcome of the first try, if a search has found it already."""
        writer = self._writer

        def decode(asked: Request) -> Pieces:
            if first is not None and asked is request:
                return first
            if self._sampling.searches:  # Its own branches share the passes, so it takes no seat.
                return self._sampling.sample(writer, asked, options, rng, 1)[0]
            if not self.model.is_diffusion:
                return (yield from writer.decode(asked, options, rng, shared))
            job = self._denoising.prepare_answer(
                self.model,
                asked.constraint,
                asked.prompt_ids,
                asked.prefill,
                asked.completion,
                options,
            )
            return (yield from job.pieces(rng))

        return Stream(writer.turn.present(own_answer(writer, request, options, decode)))


def generate(prompt: PromptLike, model: ModelLike = None, **options: Unpack[AllOptions]) -> Result:
    """One answer. It takes the keywords of `Generator` and those of a call."""
    return stream(prompt, model, **options).result


def stream(prompt: PromptLike, model: ModelLike = None, **options: Unpack[AllOptions]) -> Stream:
    """One answer, in pieces of text as it is written."""
    own = {
        name: value for name, value in options.items() if name in GeneratorOptions.__annotations__
    }
    call = cast(CallOptions, {name: value for name, value in options.items() if name not in own})
    # A mistake in these need not wait for the model.
    Options.from_call(call)
    Prompt.read(prompt)
    return Generator(model, **cast(GeneratorOptions, own)).stream(prompt, **call)
