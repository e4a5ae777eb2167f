"""A smaller model drafts, with one pass of its own for each node that the tree expands.

Its head is trimmed (VocabTrim, Goel et al., 2025). Under a narrow mask, it scores the allowed rows.
Otherwise it scores the lowest ids, which tokenizers give to the commonest tokens, and those of the
prompt and the answer. A trimmed token keeps its rate, since the verifier can always sample it.
"""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray

from ...sampler.speculation.drafter import Drafter, Guess, Place, Weights
from ..models.model import Model
from ..runners.cached_text import CachedText
from ..runners.views import with_modules
from .distributions import allowed_bits, tempered
from .setting import Setting
from .translation import NONE, translation_between

_COMMON_ROWS = 8192
_NARROW_ROWS = 2048


class SmallerModel(Drafter):
    def __init__(self, setting: Setting, small: Model) -> None:
        self._translation = translation_between(setting.model, small)
        self._prompt = self._translation.prompt(setting.prompt)
        self._answer_start = len(setting.prompt)
        self._temperature = setting.options.temperature
        self._window = small.context_length
        self._eos_ids = small.vocabulary.eos_ids
        head = small.weights().get_output_embeddings()
        self._head = _TrimmedHead(head)
        self._text = CachedText(with_modules(small.weights(), {head: self._head}))

    def propose(self, place: Place) -> list[Guess] | Weights:
        tokens = self._prompt + self._translation.answer(place.sequence[self._answer_start :])
        to_target = self._translation.to_target
        if (self._window and len(tokens) > self._window) or max(tokens) >= len(to_target):
            return []
        allowed = allowed_bits(place.mask)[to_target] & (to_target != NONE)
        rows = self._head.trim(allowed, [*tokens, *self._eos_ids])
        if not len(rows):
            return []
        scores = self._text.logits(tokens)[0].cpu().numpy()
        rows = rows[allowed[rows]]
        return tempered(to_target[rows], scores[rows], self._temperature)


class _TrimmedHead(torch.nn.Module):
    """Leaves the scores of trimmed rows at minus infinity."""

    def __init__(self, head: torch.nn.Module) -> None:
        super().__init__()
        self.whole = head
        self._common = 0
        self._others: NDArray[np.intp] = np.arange(0)

    def trim(self, allowed: NDArray[np.bool_], seen: list[int]) -> NDArray[np.intp]:
        """Chooses the rows of the next pass, and returns them."""
        if np.count_nonzero(allowed) <= _NARROW_ROWS:
            self._common, self._others = 0, np.flatnonzero(allowed)
        else:
            self._common, others = min(_COMMON_ROWS, len(allowed)), np.unique(seen)
            self._others = others[others >= self._common]
        return np.concatenate([np.arange(self._common), self._others])

    @property
    def weight(self) -> object:
        """Some models ask their head for its dtype."""
        return self.whole.weight

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        head = self.whole
        if type(head) is not torch.nn.Linear:  # The rows of a quantised head cannot be picked.
            return torch.as_tensor(head(hidden))
        logits = hidden.new_full((*hidden.shape[:-1], head.out_features), -torch.inf)
        for rows in (slice(self._common), torch.from_numpy(self._others).to(hidden.device)):
            bias = None if head.bias is None else head.bias[rows]
            logits[..., rows] = torch.nn.functional.linear(hidden, head.weight[rows], bias)
        return logits
