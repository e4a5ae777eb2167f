"""Answers queries with llama.cpp, whose cache is addressed by sequence and not by block.

Each leaf of a query's tree gets a sequence. That shares the cells of the longest start that any
other sequence holds, so a draft that came true, a fork and a common prompt all cost no copy.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ....sampler.draft_tree import DraftTree
from ....sampler.encoding import shared_length
from ....sampler.queries import Query
from ...engine.protocols import Layers
from ...engine.request import Request
from ..logits import Logits
from .library import PASS_TOKENS, SEQUENCES, Entry, LlamaContext, LlamaModel

_FIRST_CELLS = 4096
_FINISHED_TEXTS = 8
"""Few are kept, since attention looks at every cell in use, even if only to skip it."""
_WORTH_A_PASS = 32
"""A query waits for a pass that reads so many of its tokens for another."""


@dataclass(eq=False, slots=True)
class _Text:
    root: int
    request: Request | None
    """None once that is over."""
    tokens: list[int]
    branches: dict[int, list[int]]
    """Its sequences, each with the drafts that it holds after `tokens`."""


class _OutOfCells(Exception):
    pass


class GgufRunner:
    def __init__(self, model: LlamaModel, cache_bytes: int) -> None:
        self._model = model
        self.token_limit = max(cache_bytes // model.bytes_per_token, PASS_TOKENS)
        self._open(min(self.token_limit, _FIRST_CELLS))

    def answer(self, request: Request, queries: Sequence[Query]) -> None:
        self._answer([(request, queries)])

    def answer_together(self, requests: Sequence[Request]) -> None:
        self._answer([(request, request.queries) for request in requests])

    def unread(self, request: Request, query: Query) -> int:
        return len(query.tokens) - self._longest_start(request, query)[0] + query.nodes - 1

    def release(self, request: Request) -> None:
        if own := [text for text in self._texts if text.request is request]:
            self._drop(own[:-1])
            self._drop_drafts(own[-1])
            own[-1].request = None
            self._drop(self._finished()[:-_FINISHED_TEXTS])
            if self._context.cells > self.token_limit and self._finished() == self._texts:
                self._open(self.token_limit)

    def forget(self, root: int) -> None:
        self._drop([text for text in self._finished() if text.root == root])

    def cached(self, request: Request, tokens: Sequence[int]) -> Layers:
        return []

    def _open(self, cells: int) -> None:
        """A context cannot be resized, so its texts are read again."""
        self._context = LlamaContext(self._model, cells, torch.get_num_threads())
        self._clear()

    def _clear(self) -> None:
        self._texts: list[_Text] = []
        """Those in the cache, oldest first."""
        self._planned: list[tuple[Query, _Text]] = []
        self._entries: list[Entry] = []
        self._free = list(range(SEQUENCES))
        self._context.clear()

    def _answer(self, asked: Sequence[tuple[Request, Sequence[Query]]]) -> None:
        if any(request.must_repeat for request, _ in asked) and self._finished() == self._texts:
            self._clear()  # Rounding depends on which cells a text lies in.
        while True:
            try:
                for request, queries in asked:
                    earlier = {text for text in self._texts if text.request is request}
                    for query in (each for each in queries if each.first < 0):
                        self._plan(request, query)
                    self._drop([text for text in self._texts if text in earlier])
                return self._run()
            except _OutOfCells:
                self._clear()
                cells = self._context.cells
                is_allowed = cells < self.token_limit
                self._open(min(2 * cells, self.token_limit) if is_allowed else 2 * cells)
            except BaseException:  # The cache may be half written.
                self._clear()
                raise

    def _plan(self, request: Request, query: Query) -> None:
        tokens, tree = query.tokens, query.tree or DraftTree(len(query.tokens), query.tokens[-1:])
        if len(tokens) + query.nodes - 1 > self._context.cells:
            raise _OutOfCells  # Now, and not after reading most of it.
        leaves = sorted(set(range(len(tree))) - set(tree.parents))
        self._free_sequences(len(leaves))
        known, source = self._longest_start(request, query)
        if any(
            text.root == request.root and shared_length(text.tokens, tokens) > known + _WORTH_A_PASS
            for _, text in self._planned
        ):
            self._run()
            known, source = self._longest_start(request, query)
        text = _Text(request.root, request, tokens, {})
        through: list[list[int]] = [[] for _ in tree.tokens]
        for leaf in leaves:
            sequence, path = self._free.pop(), tree.path(leaf)
            text.branches[sequence] = [tree.tokens[node] for node in path]
            if known:
                self._context.share(source, sequence, known)
            for node in (0, *path):
                through[node].append(sequence)
        last = len(tokens) - 1
        self._entries += [
            Entry(tokens[place], place, through[0], place >= last - query.behind)
            for place in range(known, len(tokens))
        ] + [
            Entry(tree.tokens[node], last + tree.depths[node], through[node], True)
            for node in range(1, len(tree))
        ]
        query.reused = known
        query.passes = int(all(other.request is not request for _, other in self._planned))
        self._planned.append((query, text))

    def _longest_start(self, request: Request, query: Query) -> tuple[int, int]:
        """How many of the query's tokens need not be read, and the sequence that has them."""
        wanted, best = query.tokens[: len(query.tokens) - 1 - query.behind], (0, 0)
        for text in (each for each in self._texts if each.root == request.root):
            shared = shared_length(text.tokens, wanted)
            rest = wanted[shared:] if shared == len(text.tokens) else []
            for sequence, drafts in text.branches.items():
                length = shared + shared_length(drafts, rest)
                if length > best[0] and self._context.can_resume(sequence, length):
                    best = length, sequence
        return best

    def _run(self) -> None:
        starts = range(0, len(self._entries), PASS_TOKENS)
        parts = [self._decode(self._entries[start : start + PASS_TOKENS]) for start in starts]
        scores, place = Logits([row for part in parts for row in torch.from_numpy(part)]), 0
        for query, text in self._planned:
            query.scores, query.first = scores, place + query.behind
            place += query.behind + query.nodes
            self._texts.append(text)
        self._planned, self._entries = [], []

    def _decode(self, entries: Sequence[Entry]) -> np.ndarray:
        while (rows := self._context.decode(entries)) is None:
            may_grow = self._context.cells < self.token_limit
            if not (spare := self._finished() or ([] if may_grow else self._texts)):
                raise _OutOfCells
            self._drop(spare[:1])
        return rows

    def _free_sequences(self, count: int) -> None:
        if len(self._free) < count:
            self._run()
        while len(self._free) < count:
            if drafted := next((text for text in self._texts if len(text.branches) > 1), None):
                self._drop_drafts(drafted)
            else:
                self._drop([(self._finished() or self._texts)[0]])

    def _finished(self) -> list[_Text]:
        return [text for text in self._texts if text.request is None]

    def _drop_drafts(self, text: _Text) -> None:
        kept, *others = text.branches
        self._empty(others)
        self._context.cut(kept, len(text.tokens))
        text.branches = {kept: []}

    def _drop(self, texts: Sequence[_Text]) -> None:
        for text in texts:
            self._texts.remove(text)
            self._empty(list(text.branches))

    def _empty(self, sequences: list[int]) -> None:
        for sequence in sequences:
            self._context.cut(sequence, 0)
        self._free += sequences
