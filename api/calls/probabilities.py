"""The probability of each value of a finite list, given that the model answers with one of them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..accel.serving import Begin, Serving
from ..grammar_object import Grammar
from ..sampler.backend import Backend
from ..sampler.checking.awrs import log_sum
from ..sampler.checking.check import Fault
from ..sampler.errors import UsageError
from ..sampler.first_space import Spacing
from ..sampler.methods.choices import score_texts
from ..sampler.methods.search import Search
from ..sampler.options import Options
from ..sampler.prompts import PromptLike
from ..sampler.queries import Task
from .answers import all_answers
from .batches import naming
from .constraints import Constraint
from .listed_values import listed_texts
from .writer import Prepared, Writer

Shares = dict[Any, float]


def value_probabilities(
    serving: Serving, writer: Writer, prompts: PromptLike | Iterable[PromptLike], at_once: int
) -> Shares | list[Shares]:
    scoring = _Scoring(writer)
    given: Any = prompts
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping):
        given = list(given)
        if not any(isinstance(each, Mapping) for each in given[:1]):
            tasks = []
            for row, prompt in enumerate(given):
                with naming(f"prompts[{row}]"):
                    tasks.append((scoring.options, scoring.task(prompt)))
            return all_answers(serving.run(tasks, at_once), "prompts")
    return serving.one(scoring.options, scoring.task(given))


class _Scoring:
    def __init__(self, writer: Writer) -> None:
        writer.model.require_causal()
        constraint, self._writer = writer.constraint, writer
        is_plain = constraint.toolset is None and writer.given.reasoning is None
        texts = listed_texts(constraint.grammar) if constraint.grammar and is_plain else None
        if texts is None:
            raise UsageError(
                "needs a generator with choices=, or with a schema that lists all of its values"
                " (a Literal, an Enum, bool, enum or const), and no reasoning= or tools=",
                "probabilities",
            )
        self._texts, self._values = texts, _values(constraint, texts)
        # A schema also allows blanks and other spellings, of which there is no end.
        self._only_these = Constraint(Grammar.from_choices(texts, limits=constraint.limits))
        self.options = Options(max_tokens=max(len(each.encode()) for each in texts), temperature=1)

    def task(self, prompt: PromptLike) -> Begin[Shares]:
        start = self._writer.prepare(prompt, self.options)
        spacing: Spacing = "dropped" if start.drops_space else "kept"
        state, drops = self._only_these.start(self._writer.model.vocabulary, start.prefill, spacing)
        return partial(self._score, replace(start, state=state, drops_space=drops))

    def _score(self, start: Prepared, backend: Backend) -> Task[Shares]:
        prefill = start.prefill
        written = {text[len(prefill) :]: text for text in self._texts if text.startswith(prefill)}
        if start.drops_space:
            written = {rest: text for rest, text in written.items() if not rest.startswith(" ")}
            written |= {f" {text}": text for text in self._texts}
        whole = [written[rest] for rest in sorted(written)]
        rests = [rest.encode() for rest in sorted(written)]
        search = Search(backend, start, self.options, self.options.rng(), fast_forward=True)
        logs = yield from score_texts(search.problem, rests)
        for place, (text, rest) in enumerate(zip(whole, rests, strict=True)):
            if text not in self._values or (search.checker and not search.checker.accepts(rest)):
                logs[place] = -np.inf
        if (total := log_sum(logs)) == -math.inf:
            raise UsageError("the model or the check rules out every value", "probabilities")
        found = dict.fromkeys(self._values.values(), 0.0)
        for text, share in zip(whole, np.exp(logs - total).tolist(), strict=True):
            if text in self._values:
                found[self._values[text]] += share
        return found


def _values(constraint: Constraint, texts: list[str]) -> dict[str, Any]:
    """By text, as `.value` gives them. A text that validators refuse has none."""
    values, keys, validators = {}, dict[Any, Any](), constraint.validators
    for text in texts:
        built = validators and validators.examine(text)
        if isinstance(built, Fault):
            continue
        value = values[text] = built.value if built else constraint.parse(text)
        try:
            first = keys.setdefault(value, value)
        except TypeError:
            cause = f"the value {text:.60} is unhashable, so it cannot be a key of the result"
            raise UsageError(f"{cause}; give its text in choices=", "probabilities") from None
        if type(first) is not type(value):
            cause = f"the values {first!r} and {value!r} are equal in Python, so they are one key"
            raise UsageError(f"{cause}; give their texts in choices=", "probabilities")
    return values
