"""Makes the model's choices, several to a pass where drafts come true.

Each choice is made from the model's scores under the mask of its own place, just as without
drafts; a tree only has the scores ready. So the distribution of the text does not change, and with
deterministic drafts, nor does the use of the random generator.
"""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING

from ..budget.sequence import TokenSequence
from ..protocols import Mask, Pick
from ..results import Origin
from ..sampling import Sampler
from .acceptance import accept_or_redraw
from .drafter import Drafter
from .growing import Bounds, Growth, Means
from .sizing import FixedSize
from .tree import ROOT

if TYPE_CHECKING:
    from ...accel.runners.tree_context import TreeContext

_WORTH_A_HEAD_ROW = 0.15


class Verifier:
    """Serves one call."""

    def __init__(
        self, context: TreeContext, sampler: Sampler, means: Means, sizing: FixedSize
    ) -> None:
        self._context = context
        self._sampler = sampler
        self._pick: Pick = sampler.choose
        self._needs_whole_rows = False
        self._means = means
        self._sizing = sizing
        self._growth: Growth | None = None
        self.draft_seconds = 0.0
        self.reused_tokens = 0
        self._drafting = self._running = 0.0
        self._choices = self._depth = 0

    def defer_to(self, pick: Pick, needs_whole_rows: bool, drafter: Drafter | None) -> None:
        """Leaves each choice to `pick`. Its distribution is not known, so no draft is drawn at
        random."""
        drafters = self._means.drafters
        if drafters and drafter is not None:
            drafters = [*drafters, drafter]
        self._means = replace(self._means, drafters=drafters, rng=None)
        self._pick, self._needs_whole_rows = pick, needs_whole_rows

    def launch(self, sequence: TokenSequence) -> None:
        """Starts a pass that needs no mask, so that a GPU can run while the mask is filled."""
        if not self._means.drafters and self._place(sequence) is None:
            self._pass(sequence)

    def choose(self, sequence: TokenSequence, mask: Mask) -> tuple[int, Origin] | None:
        """The token after the sequence, where `mask` holds."""
        ids, context = sequence.ids, self._context
        growth, node = self._place(sequence) or (self._pass(sequence), ROOT)
        started, tree, means = perf_counter(), growth.tree, self._means
        wanted = None if self._needs_whole_rows else mask
        logits = context.scores.row(node, wanted, _ahead(growth, node))
        # Draws serve once: after a retreat, they are no longer independent of the text.
        draws = tree.draws.pop(node, None)
        token: int | None
        if draws is not None and draws.tokens and means.rng is not None:
            token = accept_or_redraw(*self._sampler.distribution(logits, mask), draws, means.rng)
        else:
            token = self._pick(logits, mask)
        if token is None:
            return None
        chosen = perf_counter()
        self._running += chosen - started
        self._choices, self._depth = self._choices + 1, tree.depths[node]
        means.odds.learn(growth.candidates.pop(node, ()), token)
        for drafter in means.drafters:
            drafter.accept([*ids, token])
        self.draft_seconds += perf_counter() - chosen
        return token, "drafted" if (node, token) in tree.children else "sampled"

    def _place(self, sequence: TokenSequence) -> tuple[Growth, int] | None:
        """The choice in the last tree at which the sequence stands."""
        growth, node = self._growth, self._context.find(sequence.ids)
        if growth is None or growth.tree is not self._context.tree:
            return None
        return (growth, node) if node is not None and node in growth.chances else None

    def _pass(self, sequence: TokenSequence) -> Growth:
        context, ids = self._context, sequence.ids
        last = self._growth
        if last is not None and context.tree is last.tree:
            kept = context.width - (len(last.tree) - 1 - self._depth)
            self._sizing.record(context.width, kept, self._choices, self._running, self._drafting)
        started = perf_counter()
        growth = self._growth = Growth(self._means, ids)
        bounds = self._bounds(sequence)
        if self._means.drafters and min(bounds.nodes, bounds.depth) > 0 and bounds.least_chance < 1:
            growth.grow(sequence.state, bounds)
            self._sizing.trim(growth, context.unseen(ids))
        grown = perf_counter()
        context.score_tree(ids, growth.tree)
        if last is None:
            self.reused_tokens = context.reused
        for drafter in self._means.drafters:
            if drafter.reads_logits:
                drafter.observe(growth.tree, context.scores.all())
        self._choices, self._running = 0, perf_counter() - grown
        self._drafting = grown - started if growth.candidates else 0
        self.draft_seconds += grown - started
        return growth

    def _bounds(self, sequence: TokenSequence) -> Bounds:
        abilities, sizing = self._context.abilities, self._sizing
        return Bounds(
            nodes=min(sizing.nodes, abilities.window - 1 - len(sequence.ids)),
            depth=sequence.room,
            branches=abilities.drafting == "tree",
            deadline=perf_counter() + sizing.seconds,
            least_chance=sizing.least_chance(),
            insists=sizing.insists * max((one.window for one in self._means.drafters), default=0),
        )


def _ahead(growth: Growth, node: int) -> list[int]:
    """The choices below `node` that are likely to be reached from it."""
    tree, below = growth.tree, {node}
    for other in range(node + 1, len(tree)):
        if tree.parents[other] in below:
            below.add(other)
    least = _WORTH_A_HEAD_ROW * growth.chances[node]
    below.remove(node)
    return [other for other in tree.choices if other in below and growth.chances[other] >= least]
