"""One prompt under one constraint, as a tree of prefixes that a sampler explores.

Forced text is never skipped, since that would drop its other spellings and its probability.
Its usual spelling is scored ahead, in the pass of the choice before it. A sampler then draws it
token by token like any other text, and needs a new pass only if it strays.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..checking.awrs import log_sum
from ..encoding import Speller, unfinished_bytes
from ..options import Options
from ..protocols import State, allowed_ids
from .distributions import Law, read_law

if TYPE_CHECKING:
    from ...accel.runners.branches import Branches, Logits
    from ..checking.checker import Judge

Tokens = tuple[int, ...]


class Answer(NamedTuple):
    tokens: Tokens
    logprob: float | None
    """None if the text is not finished, and the ordinary loop must take over."""
    log_weight: float = 0.0
    is_cut: bool = False
    """Whether the budget ended it, or kept it from ending."""

    @classmethod
    def overrun(cls, tokens: Tokens) -> Answer:
        return cls(tokens, None, is_cut=True)


NO_ANSWER = Answer((), None)


@dataclass(eq=False)
class Prefix:
    tokens: Tokens
    text: bytes
    state: State
    logprob: float
    ahead: Tokens = ()
    rows: list[Logits] = field(default_factory=list)
    """The logits after it, and after each token ahead, as far as a pass has given them."""


@dataclass(eq=False)
class Step:
    """A prefix, and the tokens that the grammar, the validators and the budget let follow it."""

    prefix: Prefix
    law: Law
    rows_ahead: list[Logits]
    overruns: bool
    """Whether the budget ends here, and the model would rather go on."""


class Problem:
    def __init__(
        self,
        branches: Branches,
        speller: Speller,
        start: State,
        budget: int,
        options: Options,
        judge: Judge | None,
        looks_ahead: bool,
    ) -> None:
        self.branches, self.speller, self.budget = branches, speller, budget
        self.eos_ids = speller.vocab.eos_ids
        is_final_only = judge is not None and judge.is_final_only
        self.judge = None if is_final_only else judge
        """A check that the laws leave out, since it must be asked token by token."""
        self.validator = judge if is_final_only else None
        self.refusals = 0
        """Finished texts that validators have refused."""
        self.overrun = -np.inf
        """The log of the weight with which particles have run out of tokens."""
        self.dead_ends = 0
        self.model_seconds = 0.0
        self._start, self._options, self._looks_ahead = start, options, looks_ahead
        self._mask = np.empty(speller.vocab.mask_words, np.int32)

    def prefix(self, tokens: Tokens = (), logprob: float = 0.0) -> Prefix:
        state = self._start.fork()
        for token in tokens:
            state.advance(token)
        return Prefix(tokens, self.speller.bytes_of(tokens), state, logprob)

    def steps(self, prefixes: Sequence[Prefix]) -> Iterator[Step]:
        """A step for each prefix in turn. Those that lack scores share a pass."""
        from ...accel.runners.branches import Ask  # imports torch

        unscored = [prefix for prefix in prefixes if not prefix.rows]
        for prefix in unscored:
            prefix.ahead = self._forced(prefix) if self._looks_ahead else ()
        idle = [prefix.tokens + prefix.ahead for prefix in prefixes if prefix.rows]
        scores = self.branches.score([Ask(each.tokens, each.ahead) for each in unscored], idle)
        for prefix in prefixes:
            if not prefix.rows:
                started = perf_counter()
                prefix.rows = next(scores)
                self.model_seconds += perf_counter() - started
            yield self.step(prefix)

    def step(self, prefix: Prefix) -> Step:
        """For a prefix that has its scores, which this uses up."""
        (logits, *rows_ahead), prefix.rows = prefix.rows, []
        prefix.state.fill_mask(self._mask)
        ids = allowed_ids(self._mask)
        validator = self.validator
        if validator and prefix.state.is_complete and not validator.accepts(prefix.text):
            ids = ids[~np.isin(ids, self.eos_ids)]
            self.refusals += not len(ids)
        law, overruns = read_law(logits, ids, self._options, self.speller.vocab), False
        if len(prefix.tokens) >= self.budget:
            ends = np.isin(law.ids, self.eos_ids)
            law, overruns = law.only(ends), log_sum(law.logps[~ends]) > log_sum(law.logps[ends])
        return Step(prefix, law, rows_ahead, overruns)

    def child(self, step: Step, index: int) -> Prefix:
        """The prefix after a token that is not an end of text."""
        parent, token = step.prefix, int(step.law.ids[index])
        child = Prefix(
            (*parent.tokens, token),
            parent.text + self.speller.bytes_of([token]),
            parent.state.fork(),
            parent.logprob + step.law.logprob(index),
        )
        accepted = child.state.advance(token)
        assert accepted, "a token was chosen outside the mask"
        if step.rows_ahead and token == parent.ahead[0]:
            child.ahead, child.rows = parent.ahead[1:], step.rows_ahead
        return child

    def _forced(self, prefix: Prefix) -> Tokens:
        state, speller = prefix.state, self.speller
        forced = state.forced_bytes()
        if not forced and self.judge is not None:
            forced = self.judge.forced(prefix.text) or self.judge.expected(prefix.text)
        whole = forced[: len(forced) - unfinished_bytes(forced)]
        if not whole:
            return ()
        tokens = (
            speller.canonical(prefix.tokens, whole, state) or speller.fewest(whole, state) or []
        )
        return tuple(tokens[: self.budget - len(prefix.tokens)])


def ended(step: Step, log_weight: float = 0.0) -> Answer:
    """The answer that ends at this step."""
    logprob = step.prefix.logprob + step.law.end_logprob
    return Answer(step.prefix.tokens, logprob, log_weight, step.overruns)
