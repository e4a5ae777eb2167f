"""Chooses among the tokens that a mask allows.

Penalties and biases come first, then the mask, the temperature and truncation. A choice takes one
random number, whoever makes the draw, so drafts and shared passes leave a seed's text as it is.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .errors import ModelError
from .options import Options
from .protocols import Mask, allowed_ids
from .queries import Adjustment, Draw
from .scenes import plain_ids
from .truncation import best, truncate

if TYPE_CHECKING:
    from torch import Tensor

DrawTokens = Callable[[Sequence["Tensor"], Sequence[Draw]], list[int | None]]
"""A token for each row, or None where the best allowed logit is not finite."""

_AHEAD = 1e6


class Sampler:
    def __init__(self, options: Options, rng: np.random.Generator, draw_tokens: DrawTokens) -> None:
        self.options = options
        self.rng = rng
        self.is_greedy = options.temperature == 0
        self._draw_tokens = draw_tokens

    def next_points(self, count: int) -> list[float]:
        """Those that the next draws will have, unless something else takes a random number."""
        if self.is_greedy:
            return [0.0] * count
        state = self.rng.bit_generator.state
        points: list[float] = self.rng.random(count).tolist()
        self.rng.bit_generator.state = state
        return points

    def draw(self, mask: Mask) -> Draw:
        return Draw(mask, self.options, 0.0 if self.is_greedy else self.rng.random())

    def choose(self, logits: Tensor, mask: Mask) -> int:
        """One token from the truncated distribution; the mask must allow at least one."""
        return self.settle(logits, self.draw(mask))

    def settle(self, logits: Tensor, draw: Draw) -> int:
        (token,) = self._draw_tokens([logits], [draw])
        if token is not None:
            return token
        ids, chances = self.distribution(logits, draw.mask)
        return int(ids[np.searchsorted(chances[:-1].cumsum(), draw.point, "right")])

    def distribution(
        self, logits: Tensor, mask: Mask
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The tokens that `choose` can give, and their probabilities."""
        ids, scores = self.scores(logits, mask)
        if self.is_greedy:
            return ids[[scores.argmax()]], np.ones(1)
        kept = truncate(weights := np.exp(scores), self.options)
        return ids[kept], weights[kept] / weights[kept].sum()

    def rank(self, logits: Tensor, mask: Mask, count: int, also: Sequence[int] = ()) -> list[int]:
        """The first `count` allowed tokens, and any of `also`, best first or in the order of draws
        without replacement. What truncation leaves out comes last."""
        ids, keys = self.scores(logits, mask)
        if not self.is_greedy:
            kept, drawn = (
                truncate(np.exp(keys), self.options),
                keys + self.rng.gumbel(size=len(ids)),
            )
            keys[kept] = drawn[kept] + _AHEAD
        is_first = np.isin(ids, also)
        is_first[best(keys, count)] = True
        found: list[int] = ids[is_first][np.argsort(-keys[is_first], kind="stable")].tolist()
        return found

    def scores(self, logits: Tensor, mask: Mask) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The allowed ids and their tempered log weights, of which the largest is 0."""
        ids = allowed_ids(mask)
        scores = logits.cpu().numpy()[ids].astype(np.float64)
        peak = scores.max()
        if peak == -np.inf:  # The model rules out all that is allowed, so it has no preference.
            return ids, np.zeros(len(ids))
        if not np.isfinite(peak):
            raise ModelError(f"the model's logits hold {peak}; try dtype='float32'")
        with np.errstate(over="ignore"):
            return ids, (scores - peak) / (self.options.temperature or 1)


def adjustment(ids: Sequence[int], start: int, options: Options, width: int) -> Adjustment:
    """For the row after `ids`, of which the answer begins at `start`.

    The repetition penalty is transformers', and counts the prompt. The other two are OpenAI's.
    """
    shifts = dict(options.logit_bias)
    for token, count in Counter(ids[start:]).items():
        cost = options.presence_penalty + count * options.frequency_penalty
        shifts[token] = shifts.get(token, 0) - cost
    seen = set(plain_ids(ids)) if options.repetition_penalty != 1 else set()
    tokens = [each for each in seen | shifts.keys() if 0 <= each < width]
    return Adjustment(
        np.array(tokens, np.int32),
        np.array(
            [options.repetition_penalty if each in seen else 1 for each in tokens], np.float32
        ),
        np.array([shifts.get(each, 0) for each in tokens], np.float32),
    )


def adjusted(logits: Tensor, ids: Sequence[int], start: int, options: Options) -> Tensor:
    if not options.adjusts:
        return logits
    import torch

    parts = adjustment(ids, start, options, len(logits))
    return adjust(logits.clone(), *(torch.from_numpy(each).to(logits.device) for each in parts))


def adjust(logits: Tensor, places: Tensor, penalties: Tensor, shifts: Tensor) -> Tensor:
    """In place."""
    found = logits[places]
    logits[places] = (found * penalties).where(found < 0, found / penalties) + shifts
    return logits
