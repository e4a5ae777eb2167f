"""Fills the gaps of a template from left to right, with a causal model.

A plan is always at hand: texts for all the gaps still open, which are valid together and fit the
budget. What the model writes in a gap is kept only with a new plan for the rest, so the result is
always valid. A gap that the model does not end keeps its share of the budget, and is closed.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate

from ...automata.infilling import Filler
from ...grammar import GrammarError, LimitError
from ..checking.checker import Judge
from ..encoding import Speller, shared_length, unfinished_bytes
from ..results import FinishReason, Origin, Stats
from .steering import SteeredDraft
from .template_gap import TemplateGap

DraftMaker = Callable[[TemplateGap, bytes, Sequence[bytes]], SteeredDraft]
"""Takes a gap, the text before it and the fragments after it."""


class Infilling:
    """A template that can be filled. A budget that is too small is refused at once."""

    def __init__(
        self, filler: Filler, fragments: Sequence[bytes], speller: Speller, budget: int
    ) -> None:
        self._filler = filler
        self._fragments = fragments
        self._speller = speller
        self._budget = budget
        plan = filler.fill(fragments)
        assert plan is not None
        self._first_plan = self._plan = plan
        if (cost := self._cost(plan)) == math.inf:
            raise GrammarError("found no valid filling that this model's tokens can write")
        if cost > budget:
            raise LimitError(
                f"max_tokens={budget} is too small: the shortest valid filling found takes"
                f" {cost:,} tokens"
            )
        self.text = fragments[0]
        self.tokens: list[int] = []
        """Those of the gaps alone."""
        self.origins: list[Origin] = []
        self.finish_reason: FinishReason = "stop"

    def run(self, make_draft: DraftMaker, judge: Judge | None, window: float, stats: Stats) -> None:
        """Writes the text afresh, and adds the model's work to `stats`."""
        self.text, self._plan = self._fragments[0], self._first_plan
        self.tokens, self.origins, self.finish_reason = [], [], "stop"
        for index in range(1, len(self._fragments)):
            following = self._fragments[index:]
            gap = TemplateGap(self._filler, judge, self.text, following)
            draft = make_draft(gap, self.text, following)
            room = self._room if self.finish_reason == "stop" else self._share
            middle = draft.run(room, window)
            plan = None if middle is None else gap.plan_ending_at(middle)
            if plan is None or self._cost(plan) > self._room:
                self.finish_reason = "closed"
                plan = self._closing_plan(gap, draft, draft.text if middle is None else middle)
            self._keep(plan[0], draft)
            self.text += plan[0] + gap.suffix
            self._plan = plan[1:]
            stats.prompt_tokens = stats.prompt_tokens or draft.stats.prompt_tokens
            stats.first_token_seconds = stats.first_token_seconds or draft.stats.first_token_seconds
            stats.model_seconds += draft.stats.model_seconds

    @property
    def _room(self) -> int:
        return self._budget - len(self.tokens)

    @property
    def _share(self) -> int:
        """What this gap may take, if each open one is to get as much beyond its plan."""
        spare = self._room - self._cost(self._plan)
        return int(self._cost(self._plan[:1]) + math.ceil(spare / len(self._plan)))

    def _cost(self, texts: Sequence[bytes]) -> float:
        spellings = map(self._speller.fewest, texts)
        return sum(math.inf if tokens is None else len(tokens) for tokens in spellings)

    def _closing_plan(self, gap: TemplateGap, draft: SteeredDraft, wanted: bytes) -> list[bytes]:
        """Keeps as much of `wanted` as the budget allows, by bisection."""
        ends = [end for end in draft.token_ends[: self._share] if end <= len(wanted)]
        starts = [wanted[:end] for end in ends if not unfinished_bytes(wanted[:end])]
        best, low, high = self._plan, 0, len(starts)
        while low < high:
            index = (low + high) // 2
            plan = gap.plan_starting_with(starts[index])
            if plan is None or self._cost(plan) > self._room:
                high = index
            else:
                best, low = plan, index + 1
        return best

    def _keep(self, middle: bytes, draft: SteeredDraft) -> None:
        """A token counts as sampled if the model chose its last byte."""
        tokens, kept = self._speller.fewest(middle) or [], shared_length(middle, draft.text)
        self.tokens += tokens
        for end in accumulate(self._speller.lengths[tokens].tolist()):
            is_own = end <= kept and (
                draft.token_ends[bisect_left(draft.token_ends, end)] not in draft.forced_ends
            )
            self.origins.append("sampled" if is_own else "forced")
