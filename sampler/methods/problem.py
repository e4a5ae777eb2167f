"""One prompt under one constraint, as a tree of prefixes that a sampler explores.

Forced text is never skipped, since that would drop its other spellings and its probability.
Its usual spelling is scored ahead, in the pass of the choice before it. A sampler then draws it
token by token like any other text, and needs a new pass only if it strays.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..backend import Backend, Start
from ..checking.awrs import log_sum
from ..checking.checker import Checker
from ..encoding import unfinished_bytes
from ..options import Options
from ..protocols import State, allowed_ids
from ..queries import Task, along, ask
from ..sampling import adjusted
from ..stats import Stats
from .distributions import Distribution, read_distribution

if TYPE_CHECKING:
    from torch import Tensor

WIDEST = 128
"""Rows of logits that are asked for at once."""
_FURTHEST = 32
"""Tokens scored ahead of one prefix."""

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
    rows: list[Tensor] = field(default_factory=list)
    """The logits after it, and after each token ahead, as far as a pass has given them."""


@dataclass(eq=False)
class Expansion:
    """A prefix, and the tokens that the grammar, the validators and the budget let follow it."""

    prefix: Prefix
    distribution: Distribution
    rows_ahead: list[Tensor]
    overruns: bool
    """Whether the budget ends here, and the model would rather go on."""


class Problem:
    def __init__(
        self,
        backend: Backend,
        start: Start,
        options: Options,
        checker: Checker | None,
        looks_ahead: bool,
    ) -> None:
        self.encoder = encoder = backend.encoder
        self.budget, self.eos_ids = start.budget, encoder.vocab.eos_ids
        is_final_only = checker is not None and checker.is_final_only
        self.checker = None if is_final_only else checker
        """A check that the distributions leave out, since it must be asked token by token."""
        self.validator = checker if is_final_only else None
        self.refusals = 0
        """Finished texts that validators have refused."""
        self.overrun = -np.inf
        """The log of the weight with which particles have run out of tokens."""
        self.stats = Stats(prompt_tokens=len(start.prompt_ids))
        self._start, self._prompt, self._options = start.state, start.prompt_ids, options
        self._looks_ahead = looks_ahead and backend.scores_ahead
        self._mask = np.empty(encoder.vocab.mask_words, np.int32)

    def prefix(self, tokens: Tokens = (), logprob: float = 0.0) -> Prefix:
        state = self._start.fork()
        for token in tokens:
            state.advance(token)
        return Prefix(tokens, self.encoder.bytes_of(tokens), state, logprob)

    def steps(self, prefixes: Sequence[Prefix]) -> Task[list[Expansion]]:
        """A step for each prefix. Those that lack scores share a pass."""
        steps: list[Expansion] = []
        for first in range(0, len(prefixes), WIDEST):
            part = prefixes[first : first + WIDEST]
            if unscored := [prefix for prefix in part if not prefix.rows]:
                most = min(WIDEST // len(unscored) - 1, _FURTHEST)
                for prefix in unscored:
                    prefix.ahead = self._forced(prefix)[:most] if self._looks_ahead else ()
                queries = [along([*self._prompt, *each.tokens], each.ahead) for each in unscored]
                yield from ask(queries, self.stats)
                for prefix, query in zip(unscored, queries, strict=True):
                    prefix.rows = query.rows()
            steps += map(self.step, part)
        return steps

    def step(self, prefix: Prefix) -> Expansion:
        """For a prefix that has its scores, which this uses up."""
        (row, *rows_ahead), prefix.rows = prefix.rows, []
        sequence = [*self._prompt, *prefix.tokens]
        logits = adjusted(row, sequence, len(self._prompt), self._options).cpu().numpy()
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
        return Expansion(prefix, distribution, rows_ahead, overruns)

    def child(self, step: Expansion, index: int) -> Prefix:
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


def ended(step: Expansion, log_weight: float = 0.0) -> Answer:
    """The answer that ends at this step."""
    logprob = step.prefix.logprob + step.distribution.end_logprob
    return Answer(step.prefix.tokens, logprob, log_weight, step.overruns)
