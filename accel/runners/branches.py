"""Scores many continuations of one prompt. What they have in common is read once.

Where the model takes a tree's mask, all branches lie in one cache, each token once, and each
attends to its own ancestors. So forking a branch copies nothing. Other models get a row of a
batch for each branch, or else a cache for each.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import torch

from ...sampler.protocols import Scorer
from ...sampler.speculation.tree import DraftTree
from .batch_context import BatchContext, can_batch
from .context import Context
from .head import Scores
from .tree_context import TreeContext

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ..models.model import Model

    Logits = NDArray[np.float32]

Tokens = tuple[int, ...]

WIDEST = 128
"""Rows of logits from one pass."""
_FURTHEST = 32
"""Tokens scored ahead of one branch."""
_SLACK = 256
"""Dead entries that may stay in a tree, beyond as many as there are live ones."""


class Ask(NamedTuple):
    tokens: Tokens
    """What follows the prompt."""
    ahead: Tokens = ()
    """A guess at what follows them, to be scored in the same pass if the model can."""


class Branches(Protocol):
    passes: int
    reused: int
    """Tokens of the prompt that an earlier call had left in the cache."""

    def score(self, asks: Sequence[Ask], idle: Sequence[Tokens] = (), /) -> Iterator[list[Logits]]:
        """For each ask, the logits after its tokens, and then after some of those ahead.

        Branches that are neither asked about nor `idle` may be forgotten.
        """


def open_branches(model: Model, context: Scorer, prompt: list[int], budget: int) -> Branches:
    """`context` is on loan from the model. It is left holding the prompt, or nothing."""
    if not isinstance(context, TreeContext):
        return _Apart(Context(model.hf_model), prompt)
    abilities = context.abilities
    fits = len(prompt) + budget < abilities.window and not _has_fixed_mask(model.hf_model)
    if abilities.drafting == "tree" and fits:
        return _Tree(context, prompt)
    if can_batch(model.hf_model, abilities):
        return _Rows(model.hf_model, prompt)
    return _Apart(Context(model.hf_model), prompt)


def _has_fixed_mask(hf_model: Any) -> bool:
    """A causal mask that is stored, as in GPT-Neo, is too small for a tree of many branches."""
    return any(each.dtype == torch.bool and each.dim() == 4 for each in hf_model.buffers())


class _Tree:
    """Entry `i` of the tree is entry `len(prompt) - 1 + i` of the cache."""

    def __init__(self, context: TreeContext, prompt: list[int]) -> None:
        self._context, self._prompt = context, prompt
        self._tree = DraftTree(len(prompt), prompt[-1:])
        self._root: Logits | None = None
        self.passes = self.reused = 0

    def score(self, asks: Sequence[Ask], idle: Sequence[Tokens] = ()) -> Iterator[list[Logits]]:
        self._thin([*(ask.tokens for ask in asks), *idle])
        for start in range(0, len(asks), WIDEST):
            part = asks[start : start + WIDEST]
            most = min(WIDEST // len(part) - 1, _FURTHEST)
            yield from self._pass([Ask(ask.tokens, ask.ahead[:most]) for ask in part])

    def _pass(self, asks: Sequence[Ask]) -> list[list[Logits]]:
        if self._root is None and len(asks) > 1:
            self._pass([Ask(())])  # The lender's cache may have a window, with room for one branch.
        held = len(self._tree)
        wanted = [self._plant(ask, held) for ask in asks]
        nodes = sorted({node for each in wanted for node in each} - {0})
        found: dict[int, Logits] = {}
        if self._root is None:
            self._context.score_tree(self._prompt, self._tree)
            root, *others = self._context.scores.rows([0, *nodes]).numpy()
            found.update(zip(nodes, others, strict=True))
            self._root, self.reused = root.copy(), self._context.reused
            self._tree = deepcopy(self._tree)  # The lender's context keeps the first.
            self._context = self._context.sprout()
            self.passes += 1
        elif len(self._tree) > held:
            rows = self._grow(held).rows([node - held for node in nodes])
            found.update(zip(nodes, rows.numpy(), strict=True))
            self.passes += 1
        found[0] = self._root
        return [[found[node] for node in each] for each in wanted]

    def _plant(self, ask: Ask, held: int) -> list[int]:
        """The entries whose logits answer `ask`. None but the root is among the first `held`."""
        tree, node, wanted = self._tree, 0, [] if ask.tokens else [0]
        for depth, token in enumerate(ask.tokens + ask.ahead, start=1):
            parent, known = node, tree.children.get((node, token))
            node = tree.add(parent, token) if known is None else known
            if depth >= len(ask.tokens):
                # The logits of an old entry are gone, so a leaf beside it is read for them.
                wanted.append(node if node >= held else tree.add(parent, token))
                tree.children[parent, token] = node
        return wanted

    def _grow(self, held: int) -> Scores:
        tree, offset = self._tree, len(self._prompt) - 1
        sees = np.zeros((len(tree) - held, offset + len(tree)), np.bool_)
        sees[:, : offset + 1] = True
        branches = sees[:, offset:]
        for row, parent in enumerate(tree.parents[held:]):
            if parent >= held:
                branches[row] = branches[parent - held]
            else:
                branches[row, tree.path(parent)] = True
            branches[row, held + row] = True
        positions = [offset + depth for depth in tree.depths[held:]]
        return self._context.grow(tree.tokens[held:], torch.from_numpy(sees), positions)

    def _thin(self, live: Sequence[Tokens]) -> None:
        old = self._tree
        if len(old) <= _SLACK:
            return
        kept = sorted({node for tokens in live for node in old.follow(list(tokens))})
        if len(old) <= 2 * len(kept) + _SLACK:
            return
        self._tree, moved = DraftTree(old.start, old.tokens[:1]), {0: 0}
        for node in kept:
            moved[node] = self._tree.add(moved[old.parents[node]], old.tokens[node])
        self._context.thin([*range(old.start), *(old.start - 1 + node for node in kept)])


class _Rows:
    def __init__(self, hf_model: Any, prompt: list[int]) -> None:
        self._context, self._prompt = BatchContext(hf_model), prompt
        self.passes = self.reused = 0

    def score(self, asks: Sequence[Ask], idle: Sequence[Tokens] = ()) -> Iterator[list[Logits]]:
        for start in range(0, len(asks), WIDEST):
            part = asks[start : start + WIDEST]
            rows = {key: [*self._prompt, *ask.tokens] for key, ask in enumerate(part)}
            self._context.inherit(rows)
            found: dict[int, torch.Tensor] = {}
            while len(found) < len(rows):
                found |= self._context.logits(rows)
                self.passes += 1
            yield from ([found[key].float().cpu().numpy()] for key in rows)


class _Apart:
    def __init__(self, context: Context, prompt: list[int]) -> None:
        self._contexts, self._prompt = [context], prompt
        self.passes = self.reused = 0

    def score(self, asks: Sequence[Ask], idle: Sequence[Tokens] = ()) -> Iterator[list[Logits]]:
        earlier, self._contexts = self._contexts, []
        for ask in asks:
            tokens = [*self._prompt, *ask.tokens]
            context = max(earlier, key=lambda each: each.holds(tokens)).clone()
            context.passes = 0
            logits = context.logits(tokens)
            self.passes += context.passes
            if len(self._contexts) < WIDEST:
                self._contexts.append(context)
            yield [logits.cpu().numpy()]
        self._contexts = self._contexts or earlier
