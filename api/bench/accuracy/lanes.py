"""The ways to answer an example. They share the weights, and no cache or drafter's memory."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from time import perf_counter
from typing import Any, NamedTuple, get_args

from ...accel.models.checkpoint import Checkpoint
from ...accel.models.model import Model
from ...generator import Generator
from ...grammar import LimitError
from ...sampler.errors import OutputError
from ...sampler.methods.named import SamplerName
from ...sampler.results import Result
from ..engines import ENGINES
from ..generation import FREE
from ..journal import Record
from ..plain_loop import greedy_tokens
from ..quality import json_part
from ..replay import EngineFault
from ..speed.lanes import XGRAMMAR
from ..tokenizer import from_transformers
from ..workers import describe
from .examples import Example

MASK = "mask"
_SAMPLERS = get_args(SamplerName)
KEYWORDS: dict[str, dict[str, Any]] = {
    **{name: {"sampler": name} for name in _SAMPLERS},
    "grounded": {"grounded": True},
    **{f"{name}-grounded": {"sampler": name, "grounded": True} for name in _SAMPLERS},
}
LANES = (FREE, XGRAMMAR, *KEYWORDS)
_CACHE_BYTES = 2**29
"""Less than usual, since a dozen lanes may each fill theirs."""


class LaneAnswer(NamedTuple):
    seconds: float
    text: str = ""
    value: Any = None
    error: str | None = None
    result: Result | None = None


def own_model(checkpoint: Checkpoint) -> Model:
    """Given the weights themselves, a `Model` would check them for changes at every call."""
    return Model(checkpoint, checkpoint.tokenizer, cache_bytes=_CACHE_BYTES)


class GramrailLane:
    def __init__(self, checkpoint: Checkpoint, keywords: Mapping[str, Any]) -> None:
        self._model, self._keywords = own_model(checkpoint), keywords
        # A seed holds drafts back in half precision, and a user of these would give none.
        self._is_seeded = keywords.get("sampler") not in (None, "auto", MASK)

    def __call__(self, example: Example, seed: int) -> LaneAnswer:
        start = perf_counter()
        try:
            generator = Generator(self._model, **example.constraint, **self._keywords)
            result = generator(example.prompt, seed=seed if self._is_seeded else None)
        except (OutputError, LimitError) as error:
            text = getattr(getattr(error, "result", None), "text", "")
            return LaneAnswer(perf_counter() - start, text, error=describe(error))
        seconds = perf_counter() - start
        calls = [{"name": call.name, "arguments": call.arguments} for call in result.tool_calls]
        return LaneAnswer(seconds, result.text, calls or result.value, result=result)


class PlainLane:
    """Free text or a peer's masks, after the prompt that gramrail renders."""

    def __init__(self, checkpoint: Checkpoint, name: str, max_tokens: int) -> None:
        from ...accel.runners.cached_text import CachedText  # imports torch

        self._model, self._max_tokens = own_model(checkpoint), max_tokens
        self._text = CachedText(checkpoint.weights())
        self._tokenizer = from_transformers(checkpoint.tokenizer, self._model.vocabulary)
        self._engine = None if name == FREE else ENGINES[name](self._tokenizer)

    def __call__(self, example: Example, seed: int) -> LaneAnswer:
        generator = Generator(self._model, **example.constraint, max_tokens=self._max_tokens)
        prompt, engine, start = generator.render(example.prompt), self._engine, perf_counter()
        ids = self._model.tokenizer.encode(prompt, add_special_tokens=False)
        faults: tuple[type[Exception], ...] = (EngineFault, *(engine.refusals if engine else ()))
        try:
            cursor = engine.start(engine.compile(json.dumps(example.schema))) if engine else None
            choices = greedy_tokens(self._text, self._tokenizer, ids, engine, cursor)
            tokens = list(islice(choices, self._max_tokens))
        except faults as error:
            return LaneAnswer(perf_counter() - start, error=describe(error))
        written = [token for token in tokens if token not in self._tokenizer.eos_ids]
        text = self._tokenizer.decode(written).decode(errors="replace")
        seconds = perf_counter() - start
        with suppress(ValueError, RecursionError):
            return LaneAnswer(seconds, text, json.loads(json_part(text)))
        return LaneAnswer(seconds, text, error="no JSON value")


def marked(example: Example, answer: LaneAnswer, with_probabilities: bool) -> Record:
    """A field that is a list or an object has the product of its leaves' probabilities."""
    marks = example.mark(answer.value)
    record = {
        "question": example.prompt[-1]["content"],
        "answer": example.answer,
        "text": answer.text,
        "error": answer.error,
        "seconds": answer.seconds,
        **marks._asdict(),
    }
    if with_probabilities:
        leaves = answer.result.fields if answer.result else {}
        record["probabilities"] = {
            pointer: math.prod(
                leaf.probability
                for place, leaf in leaves.items()
                if f"{place}/".startswith(f"{pointer}/")
            )
            for pointer in marks.fields
        }
    return record
