"""Finds the `generate` call that is running, which transformers does not pass on.

Tokens alone cannot tell a second call, whose prompt extends the first one's, from a rejected
draft. Nor do they show which ids end a text. Both stand in the frame of `generate`.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, wraps
from inspect import unwrap
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, cast

from ..sampler.errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Call:
    config: Any
    """A copy that `generate` made for this call alone, so it serves as the call's identity."""
    prompts: Tensor
    """A row for each beam, or each sequence to return."""
    streamer: Any
    criteria: list[Any]
    """The stopping criteria that its loop asks after each step."""
    is_drafting: bool
    """Whether an assistant model is at work within the call."""

    @property
    def eos_ids(self) -> tuple[int, ...]:
        return eos_ids_of(self.config)

    @property
    def room(self) -> int:
        """How many new tokens the call allows."""
        return int(self.config.max_length - self.prompts.shape[1])

    @property
    def rows_per_prompt(self) -> int:
        return max(self.config.num_beams or 1, self.config.num_return_sequences or 1)


def running_call() -> Call | None:
    """None in a loop of the user's own."""
    is_drafting = False
    for names in _names_in_generate():
        config, prompts = names.get("generation_config"), names.get("input_ids")
        if getattr(config, "is_assistant", False):
            is_drafting = True
        elif config is not None and prompts is not None:
            criteria = names.get("prepared_stopping_criteria", [])
            return Call(config, prompts, names.get("streamer"), criteria, is_drafting)
    return None


@cache
def refuse_paged_calls(kind: type) -> None:
    """From now on, continuous batching raises if its call was given a constraint of this kind.

    It would drop that without a look at it, so the check has to stand in transformers' own way.
    """
    from transformers import ContinuousMixin

    unchecked = ContinuousMixin.generate_batch

    @wraps(unchecked)
    def generate_batch(*arguments: Any, **options: Any) -> Any:
        for names in (options, *_names_in_generate()):
            given = [*(names.get("logits_processor") or ()), names.get("custom_generate")]
            if any(isinstance(each, kind) for each in given):
                raise UsageError(
                    "transformers' continuous batching would ignore the constraint; use another"
                    " cache, or Generator.batch",
                    "generate_batch" if names is options else 'cache_implementation="paged"',
                )
        return unchecked(*arguments, **options)

    ContinuousMixin.generate_batch = generate_batch


def _names_in_generate() -> Iterator[Mapping[str, Any]]:
    """The local names of each running `generate`, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code is _generate_code():
            yield frame.f_locals
        frame = frame.f_back


def beam_scores() -> list[list[float]]:
    """For each prompt, those of the candidates that beam search is asking its criteria about."""
    frame = sys._getframe(1)
    while frame.f_code.co_name != "_beam_search":
        frame = cast(FrameType, frame.f_back)
    scores: list[list[float]] = frame.f_locals["topk_log_probs"].tolist()
    return scores


def eos_ids_of(config: Any) -> tuple[int, ...]:
    return listed_ids(getattr(config, "eos_token_id", None))


def listed_ids(ids: Any) -> tuple[int, ...]:
    """Configs hold no id, one, a list or a tensor."""
    ids = ids.tolist() if hasattr(ids, "tolist") else ids
    return () if ids is None else tuple(ids) if isinstance(ids, Iterable) else (ids,)


@cache
def _generate_code() -> CodeType:
    from transformers import GenerationMixin

    code: CodeType = unwrap(GenerationMixin.generate).__code__
    return code
