"""The probability of each of `choices=`, given that the model answers with one of them."""

from __future__ import annotations

import math

import numpy as np

from ..accel.serving import Serving
from ..automata.text import choices_language
from ..sampler.backend import Backend
from ..sampler.checking.awrs import log_sum
from ..sampler.errors import UsageError
from ..sampler.methods.choices import score_texts
from ..sampler.methods.distributions import Logs
from ..sampler.methods.search import Search
from ..sampler.options import Options
from ..sampler.prompts import PromptLike
from ..sampler.queries import Task
from .writer import Writer


def choice_probabilities(serving: Serving, writer: Writer, prompt: PromptLike) -> dict[str, float]:
    writer.model.require_causal()
    grammar = writer.constraint.grammar
    if grammar is None or grammar._recipe[0] is not choices_language:
        raise UsageError(
            "needs a generator with choices=, and no reasoning= or tools=", "probabilities"
        )
    choices: tuple[str, ...] = grammar._recipe[1][0]
    options = Options(max_tokens=max(len(choice.encode()) for choice in choices), temperature=1)
    start = writer.prepare(prompt, options)
    rests = {
        choice: choice.removeprefix(start.prefill).encode()
        for choice in choices
        if choice.startswith(start.prefill)
    }
    texts = sorted(rests.values())

    def score(backend: Backend) -> Task[Logs]:
        search = Search(backend, start, options, options.rng(), fast_forward=True)
        logs = yield from score_texts(search.problem, texts)
        if (checker := search.checker) is not None:
            logs[[not checker.accepts(text) for text in texts]] = -np.inf
        return logs

    logs = serving.one(options, score)
    if (total := log_sum(logs)) == -math.inf:
        raise UsageError("the model or the check rules out every one of them", "choices")
    shares = dict(zip(texts, np.exp(logs - total).tolist(), strict=True))
    return {choice: shares[rests[choice]] if choice in rests else 0.0 for choice in choices}
