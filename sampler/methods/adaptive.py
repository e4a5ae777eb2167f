"""ASAp (grammar-aligned decoding) and CARS (adaptive rejection), which walk one trie of bounds.

Both draw a token in proportion to its probability times its bound, and tighten the bounds after
each attempt. On arriving, a node's bound may prove lower than its parent had it.

CARS then goes on with the ratio of the two as its chance, and else starts again. That is the
unmasked draw at a new prefix, and makes every sample global. ASAp always goes on, and multiplies
the sample's weight by the ratio. So it is global in the limit, where all weights are equal.
"""

from __future__ import annotations

import math

import numpy as np

from ...grammar import Limits
from ..checking.awrs import drawing_order, log_sum
from ..checking.token_filter import TokenFilter
from ..queries import Task
from .distributions import pick
from .problem import NO_ANSWER, Answer, Expansion, Problem, Tokens
from .trie import REST, Edge, Memory, Trie, TrieNode, tighten

_OVERRUN_TOKENS = 512
_OVERRUNS = 3
"""An answer is wrapped up once this many tokens, and this many attempts, have not fitted."""


class Walker:
    """Draws answers for one call."""

    def __init__(
        self,
        problem: Problem,
        memory: Memory,
        trie: Trie,
        rejects: bool,
        limits: Limits,
        rng: np.random.Generator,
    ) -> None:
        self._problem, self._memory, self._trie = problem, memory, trie
        self._rejects, self._limits, self._rng = rejects, limits, rng
        self._scored = 0

    def draw(self) -> Task[Answer]:
        """Attempts that need no pass are not counted: each rules out some of what is known."""
        problem, limits, trie = self._problem, self._limits, self._trie
        attempts, overruns, most_refusals = 0, 0, problem.refusals + limits.check_attempts
        overrun = NO_ANSWER
        while trie.root is None or trie.root.bound > -math.inf:
            scored = self._scored
            answer = yield from self._attempt()
            if answer.logprob is not None:
                is_rare = trie.root is not None and trie.overrun > trie.root.bound
                return answer._replace(is_cut=answer.is_cut or is_rare)
            overrun = answer if answer.is_cut else overrun
            if self._scored > scored:
                attempts, overruns = attempts + 1, overruns + answer.is_cut
            if overruns >= _OVERRUNS and overruns * problem.budget >= _OVERRUN_TOKENS:
                break
            if (checker := problem.validator) and problem.refusals >= most_refusals:
                what = f"the number of refused answers ({checker.refusal})"
                raise limits.exceeded("check_attempts", what, checker.refuser)
            if problem.checker and not self._rejects and attempts >= limits.check_attempts:
                break  # ASAp fails only at dead ends, which the ordinary loop backs out of better.
            if attempts >= limits.attempts:
                if 2 * overruns > attempts:
                    break
                place = problem.checker.refuser if problem.checker else "sampler"
                error = limits.exceeded("attempts", "the search for one valid sample", place)
                raise type(error)(f'{error.cause}; "smc" suits unlikely constraints', error.place)
        return overrun

    def _attempt(self) -> Task[Answer]:
        trie = self._trie
        trie.is_whole = False
        trie.clock += 1
        path: list[Edge] = []
        root = trie.root or (yield from self._grow(trie, ()))
        answer = yield from self._walk(root, path)
        tighten(reversed(path))
        root.bound = log_sum(root.weights)
        self._memory.make_room(trie)
        trie.is_whole = True
        return answer

    def _walk(self, node: TrieNode, path: list[Edge]) -> Task[Answer]:
        """Once memory is full, the rest of the way goes through tries that are thrown away."""
        trie = self._trie
        tokens: Tokens = ()
        logprob, logp, log_weight, expected = 0.0, 0.0, 0.0, node.bound
        while True:
            node.visited = self._trie.clock
            fails = node.bound == -math.inf or (
                self._rejects and self._rng.random() >= math.exp(min(node.bound - expected, 0))
            )
            place, log_mass = (
                (None, 0.0) if fails else (yield from self._choose(trie, node, tokens))
            )
            if place is None:
                self._problem.stats.dead_ends += not node.overruns
                return Answer.overrun(tokens) if node.overruns else NO_ANSWER
            token, expected = int(node.distribution.ids[place]), float(node.bounds[place])
            log_weight += log_mass - expected
            if token in self._problem.eos_ids:
                logprob += node.distribution.end_logprob
                if self._rejects:  # The model has ended this text of its own accord.
                    return Answer(tokens, logprob)
                return Answer(tokens, logprob, log_weight, node.overruns)
            tokens, logprob = (*tokens, token), logprob + node.distribution.logprob(place)
            child, logp = node.children.get(place), logp + node.distribution.logps[place]
            if child is None and trie is self._trie and not self._memory.is_full(trie):
                child = yield from self._grow(trie, tokens, node, place, logp)
            elif child is None:
                child = yield from self._grow(trie := Trie(), tokens)
            if trie is self._trie:
                path.append(Edge(node, place, child))
            node = child

    def _choose(self, trie: Trie, node: TrieNode, tokens: Tokens) -> Task[tuple[int | None, float]]:
        """An index into the node's distribution, or None if the check refuses, and the mass drawn
        from."""
        checker, rng = self._problem.checker, self._rng
        if checker is not None:
            live = np.flatnonzero(node.bounds > -math.inf)
            text, weights = self._problem.encoder.bytes_of(tokens), node.weights[live]
            token_filter = TokenFilter(checker, text, node.distribution.ids[live], weights)
            drawn = token_filter.draw(drawing_order(weights, rng), weighs=not self._rejects)
            # CARS fails with the first refusal; the draws after it serve later attempts.
            refused = [place for place in drawn.refused if place != drawn.chosen]
            node.bounds[live[refused]] = -math.inf
            if drawn.chosen is None or (self._rejects and refused):
                return None, -math.inf
            return int(live[drawn.chosen]), drawn.log_weight
        place = int(pick(node.weights, rng.random(1))[0])
        if node.distribution.ids[place] == REST:
            size = node.size
            start = node.list_all((yield from self._score(tokens)).distribution)
            trie.size += node.size - size
            place = start + int(pick(node.weights[start:], rng.random(1))[0])
        return place, node.bound

    def _grow(
        self,
        trie: Trie,
        tokens: Tokens,
        parent: TrieNode | None = None,
        place: int = 0,
        logp: float = 0,
    ) -> Task[TrieNode]:
        """Adds a node, and below it the forced text that the same pass has scored."""
        problem, step = self._problem, (yield from self._score(tokens))
        is_sparse = problem.checker is None
        first = node = TrieNode(step.distribution, step.overruns, is_sparse)
        edges = []
        while step.rows_ahead and (token := step.prefix.ahead[0]) in node.distribution.ids:
            step = problem.step(problem.child(step, step.distribution.index(token)))
            child = TrieNode(step.distribution, step.overruns, is_sparse)
            edges.append(Edge(node, node.distribution.index(token), child))
            node, logp = child, logp + node.distribution.logps[edges[-1].place]
        if node.overruns:
            trie.overrun = float(np.logaddexp(trie.overrun, logp))
        tighten(reversed(edges))
        first.bound = log_sum(first.weights)
        trie.add(parent, place, first)
        for edge in edges:
            trie.add(*edge)
        return first

    def _score(self, tokens: Tokens) -> Task[Expansion]:
        self._scored += 1
        return (yield from self._problem.steps([self._problem.prefix(tokens)]))[0]
