"""A model under one constraint: it checks prompts, and runs the ordinary decode loop on them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..accel.drafters.speculation import Speculation
from ..accel.models.model import Model
from ..chat.outline import Outline, outline_of
from ..grammar import LimitError
from ..sampler.budget.search import first_completion
from ..sampler.budget.sequence import TokenSequence
from ..sampler.checking.starting import start_decoding
from ..sampler.loop import Decoding
from ..sampler.options import Options
from ..sampler.prompts import Prompt, PromptLike
from ..sampler.protocols import Scorer, State
from ..sampler.results import Pieces, Result
from ..sampler.sampling import Sampler
from ..sampler.scoring import LaterLogprob
from .constraints import Constraint
from .turns import Turn


@dataclass(frozen=True)
class Request:
    """A prompt that has passed its checks."""

    prompt_ids: list[int]
    prefill: str
    state: State
    budget: int
    completion: bytes
    room: str
    """The budget, by the name that the caller knows."""
    remedy: str
    constraint: Constraint
    """What the loop is held to."""
    steers: bool
    """Whether any valid text will do, so that the loop is held to validators too."""
    asked: Prompt | None = None


@dataclass(kw_only=True, eq=False)
class Writer:
    model: Model
    given: Constraint
    speculation: Speculation
    prefix_cache: bool
    fast_forward: bool
    weighs: bool
    """Whether each result gets an importance weight."""
    chat: bool
    show_schema: bool | None

    def __post_init__(self) -> None:
        given = self.given.on_a_canvas() if self.model.is_diffusion else self.given
        self.turn = Turn(given, self.model.tokenizer, self.chat)
        self.constraint = self.turn.constraint
        """That of the whole turn, with any reasoning and tool calls."""

    @cached_property
    def _outline(self) -> Outline | None:
        grammar, shown = self.given.grammar, self.show_schema
        is_wanted = self.chat if shown is None else shown
        return outline_of(grammar.json_schema, bool(shown)) if grammar and is_wanted else None

    def prepare(self, source: PromptLike, options: Options) -> Request:
        return self._prepare(Prompt.read(source), options)

    def ask_again(self, request: Request, written: str, words: str, options: Options) -> Request:
        """The conversation goes on with the answer that was `written`, and the user's `words`."""
        asked = request.asked
        assert asked is not None, "only a call with a prompt takes retries"
        answer = {"role": "assistant", "content": self.turn._split(written)[1]}
        messages = (*asked.messages, answer, {"role": "user", "content": words})
        return self._prepare(replace(asked, messages=messages), options)

    def _prepare(self, asked: Prompt, options: Options) -> Request:
        prompt = self.turn.framed(asked)
        ids = self._encode(prompt, options.max_tokens)
        return replace(self.prepare_ids(ids, prompt.prefill, options), asked=asked)

    def prepare_ids(
        self, prompt_ids: list[int], prefill: str, options: Options, option: str = "max_tokens"
    ) -> Request:
        budget, room = int(options.max_tokens), f"{option}={options.max_tokens}"
        remedy = f"raise {option}" + " (--max-tokens)" * (option == "max_tokens")
        window = self.model.context_length
        if window is not None and len(prompt_ids) >= window:
            raise LimitError(
                f"is too long: it takes {len(prompt_ids):,} tokens, and the model has"
                f" {window:,} for the prompt and the answer together",
                "prompt",
            )
        if window is not None and len(prompt_ids) + budget > window:
            budget = window - len(prompt_ids)
            room = f"the room after this long prompt ({budget:,} of the model's {window:,} tokens)"
            remedy = "shorten the prompt"
        state = self.constraint.state_after(self.model.vocabulary, prefill.encode())
        state = self.turn.budgeted(state, self.model.encoder, prefill.encode(), budget)
        completion = first_completion(
            state, self.model.encoder, budget, self.constraint.limits, room
        )
        held = self.constraint if options.steers else self.constraint.without_validators()
        return Request(
            prompt_ids, prefill, state, budget, completion, room, remedy, held, options.steers
        )

    def _encode(self, prompt: Prompt, max_tokens: int) -> list[int]:
        """The schema's outline is left out when it would take room that the answer may need."""
        encode, window = self.model.encode_prompt, self.model.context_length
        outline = self._outline
        is_shown = outline and (self.show_schema or outline.is_news_to(prompt))
        if outline and is_shown and (note := self.turn.note(outline.note)):
            ids = encode(prompt.with_note(note), self.chat)
            if window is None or len(ids) + min(max_tokens, window // 2) <= window:
                return ids
        return encode(prompt, self.chat)

    def scorer(self, request: Request, options: Options) -> Scorer:
        may_reuse = self.prefix_cache and not self.speculation.is_alone(self.model, options)
        return self.model._lender.lend(request.prompt_ids if may_reuse else ())

    def decode(
        self,
        request: Request,
        options: Options,
        rng: np.random.Generator,
        shared: Scorer | None = None,
    ) -> Pieces:
        """Without a `shared` scorer, the call borrows one from the model."""
        from ..accel import apply_mask  # imports torch
        from ..accel.drawing import draw_token

        encoder, scorer = self.model.encoder, shared or self.scorer(request, options)
        sequence = TokenSequence(
            request.state.fork(), encoder, request.prompt_ids, request.budget, request.completion
        )
        sampler = Sampler(options, rng, apply_mask, draw_token)
        verifier = self.speculation.verifier(
            self.model, scorer, sequence, sampler, options, self.fast_forward
        )
        decoding = start_decoding(
            sequence,
            scorer,
            sampler,
            encoder,
            self.fast_forward,
            verifier,
            checks=request.constraint.checks,
            prefill=request.prefill,
            limits=self.constraint.limits,
            weighs=self.weighs,
        )
        if verifier is not None or shared is None:
            decoding.stats.drafting = self.speculation.shape(self.model)
        borrowed = scorer if shared is None and self.prefix_cache else None
        return self._pieces(decoding, request, borrowed)

    def _pieces(self, decoding: Decoding, request: Request, borrowed: Scorer | None) -> Pieces:
        prefill = request.prefill
        if prefill:
            yield prefill
        yield from decoding.run()
        self.model._lender.take_back(borrowed, request.prompt_ids + decoding.tokens)
        cut = decoding.unfinished
        return Result(
            text=prefill + decoding.text.decode(errors="replace"),
            tokens=decoding.tokens,
            finish_reason=decoding.finish_reason,
            stats=decoding.stats,
            origins=decoding.origins,
            guarantee=decoding.guarantee,
            log_weight=decoding.log_weight,
            _logprob=LaterLogprob(self.model, request.prompt_ids, decoding.tokens),
            _unfinished=None if cut is None else prefill + cut.decode(errors="ignore"),
            _parse=decoding.parser(self.constraint.parse),
        )
