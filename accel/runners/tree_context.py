"""Scores a text and a tree of drafts in one pass. The cache keeps the branch that is taken."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache

from ...sampler.encoding import shared_length
from ...sampler.speculation.tree import ROOT, DraftTree
from .abilities import Abilities, cache_of, tree_inputs
from .context import Context
from .head import Scores

_LONGEST_LEAD = 512
"""More new text than this gets a pass of its own, as a tree's mask grows with the square."""


class TreeContext(Context):
    """For models whose abilities are "tree" or "chain"."""

    def __init__(self, hf_model: Any, abilities: Abilities, weights: object = None) -> None:
        super().__init__(hf_model)
        self.abilities = abilities
        self.weights = weights
        """Tells which weights the cache was made with."""
        self.tree: DraftTree | None = None
        """The drafts that follow the text in the cache."""
        self.scores = Scores(torch.empty(0), None)
        self.width = 0
        """How many tokens the last pass took in."""
        self.reused = 0
        """How many it found in the cache."""

    def logits(self, tokens: Sequence[int]) -> torch.Tensor:
        node = self.find(tokens)
        if node is None:
            self.score_tree(tokens, DraftTree(len(tokens), [tokens[-1]]))
        return self.scores.row(node or ROOT)

    def find(self, tokens: Sequence[int]) -> int | None:
        """The node of the last pass at which `tokens` end, if there is one."""
        path = self._path(tokens)
        if path is None or len(self._tokens) + len(path) < len(tokens):
            return None
        return path[-1] if path else ROOT

    def unseen(self, tokens: Sequence[int]) -> int:
        """About how many of `tokens` the next pass must take in."""
        seen = shared_length(list(tokens), self._tokens) + len(self._path(tokens) or ())
        return max(len(tokens) - seen, 1)

    def shares(self, tokens: Sequence[int]) -> int:
        """How many of the first `tokens` a pass would find in the cache."""
        shared = min(shared_length(list(tokens), self._tokens), max(len(tokens) - 1, 0))
        return shared if shared == len(self._tokens) or self._can_crop() else 0

    def fork(self) -> TreeContext:
        """No tensor is copied: a pass makes new ones, and only those are ever written to."""
        assert self.tree is None
        twin = copy.copy(self)
        twin._cache = copy.copy(self._cache)
        twin._cache.layers = [copy.copy(layer) for layer in self._cache.layers]
        return twin

    @property
    def cache_bytes(self) -> int:
        layers = self._cache.layers if self._cache is not None else ()
        return sum(
            layer.keys.nbytes + layer.values.nbytes for layer in layers if layer.is_initialized
        )

    def cached(self, tokens: Sequence[int]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each layer's keys and values for the longest start of `tokens` at hand, to read only."""
        self.keep(tokens)
        length = shared_length(list(tokens), self._tokens)
        if self._cache is None or not length or not self._can_crop():
            return []
        layers = self._cache.layers
        return [(layer.keys[..., :length, :], layer.values[..., :length, :]) for layer in layers]

    def score_tree(self, tokens: Sequence[int], tree: DraftTree) -> None:
        tokens = list(tokens)
        self.keep(tokens)
        cached = self._cut_cache(min(shared_length(tokens, self._tokens), len(tokens) - 1))
        self._tokens = []  # An interrupted pass leaves the cache half written.
        self.reused, self.width = cached, len(tokens) - 1 - cached + len(tree)
        shape = {}
        if tree.depths[-1] < len(tree) - 1:
            if len(tokens) - cached > _LONGEST_LEAD:
                self._run(tokens[cached:-1], 1, {})
                cached = len(tokens) - 1
            shape = tree_inputs(tree, cached, self._model)
        self.scores = self._run(tokens[cached:-1] + tree.tokens, len(tree), shape)
        self._tokens, self.tree = tokens, tree

    def keep(self, tokens: Sequence[int]) -> None:
        """Drops the tree and its scores, but for the branch that `tokens` take."""
        tree, path, text = self.tree, self._path(tokens) or [], self._tokens
        if tree is None:
            return
        self.tree, self._tokens, self.scores = None, [], Scores(torch.empty(0), None)
        if path and path[-1] != len(path):
            places = torch.tensor(path) + tree.start - 1
            with torch.inference_mode():
                for layer in self._cache.layers:
                    for states in (layer.keys, layer.values) if layer.is_initialized else ():
                        taken = states.index_select(-2, places.to(states.device))
                        states.narrow(-2, tree.start, len(path)).copy_(taken)
        if excess := len(tree) - 1 - len(path):
            self._cache.crop(-excess)
        self._tokens = text + [tree.tokens[node] for node in path]

    def sprout(self) -> TreeContext:
        """A twin that holds the text and the whole tree, for `grow` and `thin` alone."""
        twin = copy.copy(self)
        # Without a configuration, a sliding layer does not drop entries by their count.
        twin._cache = DynamicCache()
        with torch.inference_mode():
            for index, layer in enumerate(self._cache.layers):
                if layer.is_initialized:
                    twin._cache.update(layer.keys, layer.values, index)
        return twin

    def grow(self, tokens: list[int], sees: torch.Tensor, positions: list[int]) -> Scores:
        """Appends entries to the cache. `sees[new, entry]` is true where one attends to another."""
        model = self._model
        mask = torch.zeros(sees.shape, dtype=model.dtype)
        mask.masked_fill_(~sees, torch.finfo(model.dtype).min)
        shape = {
            "attention_mask": mask[None, None].to(model.device),
            "position_ids": torch.tensor([positions], device=model.device),
        }
        return self._run(tokens, len(tokens), shape)

    def thin(self, entries: list[int]) -> None:
        """Keeps only these entries of the cache."""
        kept = torch.tensor(entries)
        with torch.inference_mode():
            for layer in self._cache.layers:
                if layer.is_initialized:
                    kept = kept.to(layer.keys.device)
                    layer.keys = layer.keys.index_select(-2, kept)
                    layer.values = layer.values.index_select(-2, kept)

    def _path(self, tokens: Sequence[int]) -> list[int] | None:
        tree = self.tree
        if tree is None or list(tokens[: tree.start]) != self._tokens:
            return None
        return tree.follow(list(tokens[tree.start :]))

    def _run(self, tokens: list[int], last: int, shape: dict[str, torch.Tensor]) -> Scores:
        model, splits = self._model, self.abilities.splits
        keywords: dict[str, Any] = dict(shape)
        if self._cache is not None:
            keywords[self._cache_name] = self._cache
        if self._keywords and not splits:
            keywords["logits_to_keep"] = last
        input_ids = torch.tensor([tokens], device=model.device)
        with torch.inference_mode():
            run = model.base_model if splits else model
            output = run(input_ids=input_ids, use_cache=True, **keywords)
        self._cache_name, self._cache = cache_of(output)
        self.passes += 1
        if splits:
            return Scores(output.last_hidden_state[0, -last:], model.get_output_embeddings())
        return Scores(output.logits[0, -last:], None)
