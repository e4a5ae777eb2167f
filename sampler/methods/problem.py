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
from ..encoding import TokenEncoder, unfinished_bytes
from ..options import Options
from ..protocols import State, allowed_ids
from .distributions import Distribution, read_distribution

if TYPE_CHECKING:
    from ...accel.runners.branches import Branches, Logits
    from ..checking.checker import Checker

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
    distribution: Distribution
    rows_ahead: list[Logits]
    overruns: bool
    """Whether the budget ends here, and the model would rather go on."""


class Problem:
    def __init__(
        self,
        branches: Branches,
        encoder: TokenEncoder,
        start: State,
        budget: int,
        options: Options,
        checker: Checker | None,
        looks_ahead: bool,
    ) -> None:
        self.branches, self.encoder, self.budget = branches, encoder, budget
        self.eos_ids = encoder.vocab.eos_ids
        is_final_only = checker is not None and checker.is_final_only
        self.checker = None if is_final_only else checker
        """A check that the distributions leave out, since it must be asked token by token."""
        self.validator = checker if is_final_only else None
        self.refusals = 0
        """Finished texts that validators have refused."""
        self.overrun = -np.inf
        """The log of the weight with which particles have run out of tokens."""
        self.dead_ends = 0
        self.model_seconds = 0.0
        self._start, self._options, self._looks_ahead = start, options, looks_ahead
        self._mask = np.empty(encoder.vocab.mask_words, np.int32)

    def prefix(self, tokens: Tokens = (), logprob: float = 0.0) -> Prefix:
        state = self._start.fork()
        for token in tokens:
            state.advance(token)
        return Prefix(tokens, self.encoder.bytes_of(tokens), state, logprob)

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
        distribution, overruns = (
            read_distribution(logits, ids, self._options, self.encoder.vocab),
            False,
        )
        if len(prefix.tokens) >= self.budget:
            ends = np.isin(distribution.ids, self.eos_ids)
            distribution, overruns = (
                distribution.only(ends),
                log_sum(distribution.logps[~ends]) > log_sum(distribution.logps[ends]),
            )
        return Step(prefix, distribution, rows_ahead, overruns)

    def child(self, step: Step, index: int) -> Prefix:
        """The prefix after a token that is not an end of text."""
        parent, token = step.prefix, int(step.distribution.ids[index])
        child = Prefix(
            (*parent.tokens, token),
            parent.text + self.encoder.bytes_of([token]),
            parent.state.fork(),
            parent.logprob + step.distribution.logprob(index),
        )
        accepted = child.state.advance(token)
        assert accepted, "a token was chosen outside the mask"
        if step.rows_ahead and token == parent.ahead[0]:
            child.ahead, child.rows = parent.ahead[1:], step.rows_ahead
        return child

    def _forced(self, prefix: Prefix) -> Tokens:
        state, encoder = prefix.state, self.encoder
        forced = state.forced_bytes()
        if not forced and self.checker is not None:
            forced = self.checker.forced(prefix.text) or self.checker.expected(prefix.text)
        whole = forced[: len(forced) - unfinished_bytes(forced)]
        if not whole:
            return ()
        tokens = (
            encoder.canonical(prefix.tokens, whole, state) or encoder.fewest(whole, state) or []
        )
        return tuple(tokens[: self.budget - len(prefix.tokens)])


def ended(step: Step, log_weight: float = 0.0) -> Answer:
    """The answer that ends at this step."""
    logprob = step.prefix.logprob + step.distribution.end_logprob
    return Answer(step.prefix.tokens, logprob, log_weight, step.overruns)
