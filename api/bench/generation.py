"""Has a model answer one prompt under one engine, greedily, and judges the answer.

gramrail runs as users call it, through `Generator`. Peers and the free baseline share one plain
loop (mask, pass, argmax) over the same model, cache and prompt.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from time import perf_counter_ns
from typing import Literal, NamedTuple

from ..accel.models.loading import load, open_model
from ..grammar import GramrailError
from ..sampler.errors import OutputError
from ..sampler.prompts import Prompt
from .cases import BenchCase
from .engines import ENGINES, OURS, EngineCursor
from .optional import require
from .plain_loop import greedy_tokens
from .quality import (
    Chat,
    coverage_prompt,
    extraction_prompt,
    fields,
    json_part,
    reference,
    right_fields,
)
from .replay import WARM_UP, EngineFault, warm_up
from .tokenizer import from_transformers
from .validation import exactly, judge, parse_exactly
from .workers import TaskFailure, describe

FREE = "free"
Finish = Literal["stop", "closed", "length", "refused", "failed"]
"""Only stored records hold "closed": an answer that was wrapped up."""


class GenerationTask(NamedTuple):
    side: Literal["generation", "quality"]
    case: BenchCase

    @property
    def prompt(self) -> Chat:
        return (extraction_prompt if self.side == "quality" else coverage_prompt)(self.case)

    @property
    def fields(self) -> int:
        return len(list(fields(reference(self.case)))) if self.side == "quality" else 0


@dataclass(frozen=True)
class Generation:
    finish: Finish
    detail: str = ""
    compiled: bool = False
    text: str = ""
    judgement: str | None = None
    tokens: int = 0
    first_token_ns: int | None = None
    """From the schema to the model's first choice: compiling, the prompt's pass and one mask."""
    later_ns: int = 0
    fields: int = 0
    right_fields: int = 0

    @classmethod
    def of(cls, reply: Generation | TaskFailure, task: GenerationTask) -> Generation:
        result = cls("failed", str(reply)) if isinstance(reply, TaskFailure) else reply
        return replace(result, fields=task.fields)


Answerer = Callable[[Chat], Generation]


def open_window(model_name: str, trusted: bool) -> Callable[[int, GenerationTask], bool]:
    """Checks the model without reading its weights; returns whether a task fits its window."""
    require("regress", purpose="judging generated texts")
    model = open_model(model_name, trust_remote_code=trusted)
    model.require_causal()

    def fits(max_tokens: int, task: GenerationTask) -> bool:
        window = model.context_length
        length = len(Prompt.read(task.prompt).encode(model.tokenizer, chat=True))
        return window is None or length + max_tokens <= window

    return fits


class AnswerWriter:
    """The job of one engine's worker."""

    def __init__(
        self, engine_name: str, model_name: str, max_tokens: int, trusted: bool = False
    ) -> None:
        self._name = engine_name
        self._model = load(model_name, trust_remote_code=trusted)
        self._tokenizer = from_transformers(self._model.tokenizer, self._model.vocabulary)
        self._engine = None
        if engine_name not in (OURS, FREE):
            self._engine = warm_up(ENGINES[engine_name](self._tokenizer), self._tokenizer)
        # Just enough for the shortest document, even with one byte to a token.
        self._max_tokens = 48
        self._compile(WARM_UP)([{"role": "user", "content": "Write JSON."}])
        self._max_tokens = max_tokens

    def __call__(self, task: GenerationTask) -> Generation:
        case, prompt = task.case, task.prompt
        refusals = (GramrailError,) if self._engine is None else self._engine.refusals
        start = perf_counter_ns()
        try:
            answerer = self._compile(case)
        except refusals as error:
            return Generation("refused", describe(error))
        compile_ns = perf_counter_ns() - start
        breakdowns: tuple[type[Exception], ...] = (EngineFault, *refusals)
        try:
            answer = answerer(prompt)
        except breakdowns as error:
            return Generation("failed", describe(error), compiled=True)
        document = json_part(answer.text) if self._name == FREE else answer.text
        judgement = judge(case.schema, document)
        return replace(
            answer,
            compiled=True,
            detail=judgement.reason,
            judgement=judgement.verdict,
            first_token_ns=compile_ns + (answer.first_token_ns or 0),
            right_fields=score_fields(case, document) if task.side == "quality" else 0,
        )

    def _compile(self, case: BenchCase) -> Answerer:
        if self._name == OURS:
            return self._generator(case)
        engine = self._engine
        cursor = None if engine is None else engine.start(engine.compile(engine.prepare(case)))
        return partial(self._plain_loop, cursor)

    def _generator(self, case: BenchCase) -> Answerer:
        from ..generator import Generator

        generator = Generator(self._model, schema=case.path or case.schema, show_schema=False)

        def answer(prompt: Chat) -> Generation:
            start = perf_counter_ns()
            try:
                result = generator(prompt, max_tokens=self._max_tokens)
            except OutputError as error:  # Like a peer, it is judged by what the model wrote.
                assert error.result is not None
                result = error.result
            elapsed = perf_counter_ns() - start
            later_ns = round(1e9 * (result.stats.seconds - result.stats.first_token_seconds))
            return Generation(
                "stop" if result.finish_reason == "stop" else "length",
                text=result.text if result.finish_reason == "stop" else result._unfinished or "",
                tokens=len(result.tokens),
                first_token_ns=elapsed - later_ns,
                later_ns=later_ns,
            )

        return answer

    def _plain_loop(self, cursor: EngineCursor | None, prompt: Chat) -> Generation:
        from ..accel.runners.cached_text import CachedText  # imports torch

        start, first_token = perf_counter_ns(), 0
        prompt_ids = Prompt.read(prompt).encode(self._model.tokenizer, chat=True)
        text = CachedText(self._model.hf_model)
        tokens: list[int] = []
        finish: Finish = "length"
        choices = greedy_tokens(text, self._tokenizer, prompt_ids, self._engine, cursor)
        for token in islice(choices, self._max_tokens):
            first_token = first_token or perf_counter_ns()
            if token in self._tokenizer.eos_ids:
                finish = "stop"
            else:
                tokens.append(token)
        return Generation(
            finish,
            text=self._tokenizer.decode(tokens).decode(errors="replace"),
            tokens=len(tokens),
            first_token_ns=first_token - start,
            later_ns=perf_counter_ns() - first_token,
        )


def score_fields(case: BenchCase, document: str) -> int:
    try:
        answer = parse_exactly(document)
    except (ValueError, RecursionError):
        return 0
    return right_fields(exactly(reference(case)), answer)
