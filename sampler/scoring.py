"""The model's own log-probability of a finished text.

The decode loop never has it at hand: forced tokens are not scored, and under a narrow mask most
of the output head is skipped. So it costs one more pass, which is made only if someone asks.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from .errors import ModelError
from .results import Result

if TYPE_CHECKING:
    from torch import Tensor

    from ..accel.models.model import Model

_ROWS_AT_ONCE = 128


class LaterLogprob:
    """Holds on to the model until it is called or pickled."""

    def __init__(
        self, model: Model, prompt: Sequence[int], tokens: Sequence[int], ends: bool = True
    ) -> None:
        self._known: float | Callable[[], float] = partial(
            _unless_changed, model, _version(model), list(prompt), list(tokens), ends
        )

    def __call__(self) -> float:
        known = self._known
        found = self._known = known() if callable(known) else known
        return found

    def __reduce__(self) -> tuple[object, ...]:
        try:
            return partial, (float, self())
        except ModelError as error:
            return partial, (_refuse, error)


def weighted(results: Sequence[Result]) -> list[Result]:
    """With weights that sum to 1. They are equal if every one of them would be 0."""
    best = max(result.log_weight for result in results)
    shares = [math.exp(each.log_weight - best) if math.isfinite(best) else 1 for each in results]
    total = math.fsum(shares)
    return [
        replace(each, weight=share / total) for each, share in zip(results, shares, strict=True)
    ]


def logprob_of(model: Model, prompt: list[int], tokens: list[int], ends: bool = True) -> float:
    """Of `tokens` after `prompt`, and then of any end-of-text id if the text `ends`."""
    import torch

    if not tokens and not ends:
        return 0.0
    logits = _logits(model, prompt + tokens[: None if ends else -1], len(tokens) + ends)
    total = 0.0
    for start in range(0, len(tokens), _ROWS_AT_ONCE):
        taken = torch.tensor(tokens[start : start + _ROWS_AT_ONCE], device=logits.device)
        rows = logits[start : start + len(taken)].float().log_softmax(-1)
        total += float(rows.gather(-1, taken[:, None]).cpu().double().sum())
    if ends:
        last = logits[-1].float().log_softmax(-1)
        total += float(last[list(model.vocabulary.eos_ids)].logsumexp(-1))
    return total


def _logits(model: Model, sequence: list[int], count: int) -> Tensor:
    """The scores after each of the last `count` tokens."""
    import torch

    from ..accel.runners.context import Context

    hf_model = model.hf_model
    keeps = "logits_to_keep" in inspect.signature(hf_model.forward).parameters
    with torch.inference_mode():
        logits: Tensor = hf_model(
            input_ids=torch.tensor([sequence], device=hf_model.device),
            use_cache=False,
            **({"logits_to_keep": count} if keeps else {}),
        ).logits[0]
    if len(logits) >= count:
        return logits[-count:]
    context, first = Context(hf_model), len(sequence) - count + 1  # It scores only its last place.
    return torch.stack([context.logits(sequence[: first + step]) for step in range(count)])


def _version(model: Model) -> int:
    """Changes when the weights are trained, as far as that can be seen."""
    weights = model.hf_model.parameters()
    return sum(weight._version for weight in weights if not weight.is_inference())


def _unless_changed(
    model: Model, version: int, prompt: list[int], tokens: list[int], ends: bool
) -> float:
    if _version(model) != version:
        cause = "the model's weights have changed since it wrote this text; read it before training"
        raise ModelError(cause, "logprob")
    return logprob_of(model, prompt, tokens, ends)


def _refuse(error: ModelError) -> float:
    raise error
