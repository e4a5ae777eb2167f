"""Generation as users call it. Input is checked in full before any weights are read."""

from __future__ import annotations

from collections import abc
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack, cast

import numpy as np

from .batches import BatchOptions, Row, RowConstraint, naming, read_rows, run_rows
from .calling.tools import ToolChoice, ToolsLike
from .constraints import Constraint, ConstraintKeywords, resolve_constraint
from .denoising import Denoising, PolicyLike
from .drafts import DraftLike, Speculation
from .grammar import LimitError, Limits
from .grammar_sources import GrammarSource
from .reasoning import ReasoningLike
from .sampler.budget.search import first_plan
from .sampler.budget.transcript import Transcript
from .sampler.checking.check import CheckLike
from .sampler.checking.starting import start_decoding
from .sampler.choosing import Chooser
from .sampler.loop import Decoding
from .sampler.models.loading import ModelLike, resolve_model
from .sampler.options import CallOptions, Options, require_integer
from .sampler.prompts import Prompt, PromptLike
from .sampler.protocols import Scorer, State
from .sampler.results import Result, Stream
from .sampler.scoring import LaterLogprob, weighted
from .sampling import RewardLike, SamplerName, Sampling
from .schema_outline import schema_note
from .searching import choice_probabilities
from .turns import Turn


class GeneratorOptions(ConstraintKeywords, total=False):
    """The keywords of `Generator`."""

    sampler: SamplerName
    particles: int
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


@dataclass(frozen=True)
class _Request:
    """A prompt that has passed its checks."""

    prompt_ids: list[int]
    prefill: str
    state: State
    budget: int
    plan: bytes


class Generator:
    """A model and a constraint, ready for many prompts. Threads may share one.

    Give one of `schema`, `regex`, `choices` and `grammar`, or none for free text.
    `check` is a function that says whether a text can still become valid, and whether it is now.
    `tools` lets the model call functions, and a `schema` beside them is for the answer.
    `reasoning` lets it think freely, up to a marker or a budget, before the constraint starts.
    `sampler` names the method of decoding; `particles`, `reward` and `diversity` are its options.
    `policy` sets how many tokens a diffusion model commits in a pass.
    `fast_forward` writes forced text without a model pass. `chat=False` skips the chat template.
    `draft` names what guesses ahead, to save passes; `corpus` holds more texts to copy from.
    `prefix_cache` lets a call reuse the start of a prompt that the model has just read.
    `show_schema` adds an outline of the schema to the prompt. By default, that is done in a
    chat, for a schema that has descriptions.

    Every call takes `max_tokens` (512), `temperature` (0, but 1 for samplers that must draw),
    `top_p`, `top_k`, `min_p`, `top_h` and `seed`.
    A prompt is text or chat messages; a last message from the assistant starts the answer.
    """

    def __init__(
        self,
        model: ModelLike = None,
        *,
        schema: Any = None,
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
        particles: int = 8,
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
        self._speculation = Speculation(draft, corpus)
        self._prefix_cache = prefix_cache
        self._weighs = sampler == "awrs"
        self._fast_forward = fast_forward and not self._weighs
        self._chat = chat
        self._show_schema = show_schema
        given = resolve_constraint(
            schema,
            regex,
            choices,
            grammar,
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
        self._constrain(given)

    def _constrain(self, constraint: Constraint) -> None:
        self._given = constraint
        self._turn = Turn(constraint, self.model.tokenizer, self._chat)
        self._constraint, outline, shown = self._turn.constraint, None, self._show_schema
        if (self._chat if shown is None else shown) and constraint.grammar is not None:
            json_schema = constraint.grammar.json_schema
            outline = None if json_schema is None else schema_note(json_schema, not shown)
        self._note = self._turn.note(outline)

    def __call__(self, prompt: PromptLike, **options: Unpack[CallOptions]) -> Result:
        return self.stream(prompt, **options).result

    def stream(self, prompt: PromptLike, **options: Unpack[CallOptions]) -> Stream:
        """The answer in pieces of text as it is written; `.result` has the rest."""
        settings = Options.from_call({**self._sampling.defaults, **options})
        request = self._prepare(prompt, settings)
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
                rows.append(own._row(own._prepare(prompt, settings), settings))
        return run_rows(self.model, rows, batch_size)

    def sample(self, prompt: PromptLike, n: int, **options: Unpack[CallOptions]) -> list[Result]:
        """`n` results whose weights sum to 1, at temperature 1 unless told otherwise."""
        require_integer("n", n, least=1)
        settings = Options.from_call({"temperature": 1, **options})
        request = self._prepare(prompt, settings)
        if self._sampling.searches:
            rng = np.random.default_rng(settings.seed)
            return list(
                map(self._turn.finish, self._sampling.sample(self, request, settings, rng, n))
            )
        scorer = None if self.model._is_diffusion else self._scorer(request, settings)
        rngs = np.random.default_rng(settings.seed).spawn(n)
        return weighted([self._start(request, settings, rng, scorer).result for rng in rngs])

    def probabilities(self, prompt: PromptLike) -> dict[str, float]:
        """The model's probability of each of `choices`, given that it answers with one of them."""
        return choice_probabilities(self, prompt)

    def _under(self, constraint: Constraint | None) -> Generator:
        """The same generator with another constraint, if one is given."""
        twin = copy(self)
        if constraint is not None:
            twin._constrain(constraint.under(self._given))
        return twin

    def _row(self, request: _Request, options: Options) -> Row:
        rng = np.random.default_rng(options.seed)
        return Row(len(request.prompt_ids), partial(self._start, request, options, rng))

    def _prepare(self, source: PromptLike, options: Options) -> _Request:
        prompt = self._turn.framed(Prompt.read(source))
        return self._prepare_ids(self._encode(prompt, options.max_tokens), prompt.prefill, options)

    def _prepare_ids(self, prompt_ids: list[int], prefill: str, options: Options) -> _Request:
        budget, room = int(options.max_tokens), f"max_tokens={options.max_tokens}"
        window = self.model._context_length
        if window is not None and len(prompt_ids) >= window:
            raise LimitError(
                f"is too long: it takes {len(prompt_ids):,} tokens, and the model has"
                f" {window:,} for the prompt and the answer together",
                "prompt",
            )
        if window is not None and len(prompt_ids) + budget > window:
            budget = window - len(prompt_ids)
            room = f"the room after this long prompt ({budget:,} of the model's {window:,} tokens)"
        state = self._constraint.state_after(self.model.vocabulary, prefill.encode())
        state = self._turn.budgeted(state, self.model._speller, prefill.encode(), budget)
        plan = first_plan(state, self.model._speller, budget, self._constraint.limits, room)
        return _Request(prompt_ids, prefill, state, budget, plan)

    def _encode(self, prompt: Prompt, max_tokens: int) -> list[int]:
        """The schema's outline is left out when it would take room that the answer may need."""
        encode, window = self.model._encode_prompt, self.model._context_length
        if self._note is not None:
            ids = encode(prompt.with_note(self._note), self._chat)
            if window is None or len(ids) + min(max_tokens, window // 2) <= window:
                return ids
        return encode(prompt, self._chat)

    def _scorer(self, request: _Request, options: Options) -> Scorer:
        may_reuse = self._prefix_cache and not self._speculation.is_alone(self.model, options)
        return self.model._lender.lend(request.prompt_ids if may_reuse else ())

    def _start(
        self,
        request: _Request,
        options: Options,
        rng: np.random.Generator,
        shared: Scorer | None = None,
    ) -> Stream:
        if self.model._is_diffusion:
            whole = self._denoising.prepare_answer(
                self.model,
                self._constraint,
                request.prompt_ids,
                request.prefill,
                request.plan,
                options,
            ).start(rng)
        elif self._sampling.searches:  # Its own branches share the passes, so it takes no seat.
            whole = self._sampling.stream(self, request, options, rng)
        else:
            whole = self._decode(request, options, rng, shared)
        return Stream(self._turn.present(whole._pieces))

    def _decode(
        self,
        request: _Request,
        options: Options,
        rng: np.random.Generator,
        shared: Scorer | None = None,
    ) -> Stream:
        """Without a `shared` scorer, the call borrows one from the model."""
        from .accel import apply_mask  # imports torch
        from .accel.drawing import draw_token

        speller, scorer = self.model._speller, shared or self._scorer(request, options)
        transcript = Transcript(
            request.state.fork(), speller, request.prompt_ids, request.budget, request.plan
        )
        chooser = Chooser(options, rng, apply_mask, draw_token)
        verifier = self._speculation.verifier(
            self.model, scorer, transcript, chooser, options, self._fast_forward
        )
        decoding = start_decoding(
            transcript,
            scorer,
            chooser,
            speller,
            self._fast_forward,
            verifier,
            checks=self._constraint.checks,
            prefill=request.prefill,
            limits=self._constraint.limits,
            weighs=self._weighs,
        )
        if verifier is not None or shared is None:
            decoding.stats.drafting = self._speculation.shape(self.model)
        borrowed = scorer if shared is None and self._prefix_cache else None
        return Stream(self._pieces(decoding, request, borrowed))

    def _pieces(
        self, decoding: Decoding, request: _Request, borrowed: Scorer | None
    ) -> abc.Generator[str, None, Result]:
        prefill = request.prefill
        pieces = [prefill]
        if prefill:
            yield prefill
        for piece in decoding.run():
            pieces.append(piece)
            yield piece
        self.model._lender.take_back(borrowed, request.prompt_ids + decoding.tokens)
        return Result(
            text="".join(pieces),
            tokens=decoding.tokens,
            finish_reason=decoding.finish_reason,
            stats=decoding.stats,
            origins=decoding.origins,
            guarantee=decoding.guarantee,
            log_weight=decoding.log_weight,
            _logprob=LaterLogprob(self.model, request.prompt_ids, decoding.tokens),
            _parse=decoding.parser(self._constraint.parse),
        )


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
