"""A small beam search over one value, as AdaDec and CNTP do where a model hesitates.

A text scores the model's probability before masking, with its forced tokens and its end. Each step
is one choice and the text that it forces, and all texts of a step share a pass.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..checking.awrs import drawing_order, log_sum
from ..checking.token_filter import TokenFilter
from ..closers import Kind, closers
from ..fast_forward import forced_tokens
from ..protocols import State, allowed_ids
from ..queries import Query, Task, ask
from ..speculation.verifier import Verifier
from .places import Leaf, Places
from .written import Rewrite, Written

if TYPE_CHECKING:
    from torch import Tensor

import os

_WIDTH = int(os.environ.get("X_WIDTH", 6))
_HORIZON = 24
"""Steps beyond what had been written."""
_HOPELESS = float(os.environ.get("X_HOPELESS", 10.0))
"""In log-probability, behind the best of a step."""
_MARGIN = float(os.environ.get("X_MARGIN", 1.0))
"""By which another value must beat the one that masking gives."""
_RUNNING_TEXT = 1000
"""Under a mask of more tokens than this, length does not count against a text."""
_EMPTY = re.compile(rb'(?<![^\s:\[,])""')


@dataclass(eq=False)
class _Text:
    tokens: list[int]
    text: bytes
    state: State
    score: float
    is_masked: bool
    """Whether plain masking writes this."""
    forced: list[int] = field(default_factory=list)
    """Its last tokens, which are yet to be scored."""
    is_whole: bool = False


class ValueSearch:
    """Keeps `length` tokens of the answer. `masked` are those that masking has put after them."""

    def __init__(
        self,
        written: Written,
        places: Places,
        verifier: Verifier,
        leaf: Leaf,
        length: int,
        masked: Sequence[int],
    ) -> None:
        self._written, self._places, self._verifier = written, places, verifier
        self._leaf, self._length, self._masked = leaf, length, masked
        self._encoder, self._sampler = written.encoder, verifier.sampler
        self._context = written.sequence.context_after(length)
        self._mask = np.empty(self._encoder.vocab.mask_words, np.int32)
        kept = written.size_after(length)
        self._root = _Text([], written.text[:kept], written.state_after(length), 0.0, True)
        self._before = written.text[: leaf.lead]
        self._best: _Text | None = None

    def run(self) -> Task[Rewrite | None]:
        """The likeliest text, unless masking writes that anyway."""
        beam = [self._root]
        for _ in range(len(self._masked) + _HORIZON):
            beam = [
                each
                for each in beam
                if len(self._context) + len(each.tokens) <= self._written.window
            ]
            if (
                all(each.is_masked for each in filter(None, (self._best, *beam)))
                and self._root not in beam
            ):
                return None
            if not beam:
                break
            queries = [
                Query([*self._context, *each.tokens], behind=len(each.forced)) for each in beam
            ]
            yield from ask(queries, self._verifier.stats)
            beam = self._step(beam, queries)
        best = max(filter(None, (self._best, *beam)), key=self._worth, default=None)
        if best is None or best.is_masked:
            return None
        ends = bool(best.tokens) and best.tokens[-1] in self._encoder.vocab.eos_ids
        return Rewrite(self._length, best.tokens[: -1 if ends else None], None, ends)

    def _step(self, beam: list[_Text], queries: list[Query]) -> list[_Text]:
        children: dict[bytes, _Text] = {}
        relief = None
        for text, query in zip(beam, queries, strict=True):
            for back in range(len(text.forced), 0, -1):
                text.score += float(self._logps(query, -back)[text.forced[-back]])
            if not self._may_win(text):
                continue
            logps = self._logps(query, 0)
            text.state.fill_mask(self._mask)
            ids = allowed_ids(self._mask)
            if relief is None:
                is_running = len(ids) > _RUNNING_TEXT and not self._written.is_guided
                relief = -float(logps.max()) * is_running
            for child in self._children(text, query.row(), logps + relief, ids):
                if child.is_whole:
                    self._best = max(self._best or child, child, key=self._worth)
                elif self._may_win(child):
                    settled = child.text + child.state.forced_bytes()
                    children[settled] = max(children.get(settled, child), child, key=self._worth)
        ranked = sorted(filter(self._may_win, children.values()), key=lambda each: -each.score)
        least = ranked[0].score - _HOPELESS if ranked else 0
        kept = [
            each
            for rank, each in enumerate(ranked)
            if each.is_masked or (rank < _WIDTH and each.score > least)
        ]
        for each in kept:
            self._force(each)
        return kept

    def _children(
        self, parent: _Text, row: Tensor, logps: NDArray[np.float64], ids: NDArray[np.intp]
    ) -> Iterator[_Text]:
        enders = self._closers(parent.text)
        # In a text, a mark that the grammar takes is no end.
        if self._places.shape.answer == "text":
            enders = np.union1d(np.setdiff1d(enders, ids), self._encoder.vocab.eos_ids)
        is_ender = np.isin(ids, enders)
        picks = self._likeliest(parent, ids[is_ender], logps, 1)
        bar = (
            self._worth(self._best) - parent.score
            if self._best and not parent.is_masked
            else -math.inf
        )
        others = ids[~is_ender & (logps[ids] > bar)]
        if not self._sampler.is_greedy and self._sampler.options.truncates:
            others = np.intersect1d(others, self._sampler.distribution(row, self._mask)[0])
        picks += self._likeliest(parent, others, logps, _WIDTH)
        masked = None
        if parent.is_masked and len(parent.tokens) < len(self._masked):
            masked = self._masked[len(parent.tokens)]
        elif parent.is_masked and picks:
            masked = max(picks, key=lambda token: logps[token])
        for token in dict.fromkeys([*picks, *([] if masked is None else [masked])]):
            gain = log_sum(logps[enders]) if token in enders else float(logps[token])
            state = parent.state.fork()
            state.advance(token)
            is_end = token in self._encoder.vocab.eos_ids
            text = parent.text + (b"" if is_end else self._encoder.bytes_of([token]))
            child = _Text(
                [*parent.tokens, token],
                text,
                state,
                parent.score + self._jittered(gain),
                token == masked,
            )
            child.is_whole = is_end or self._is_whole(text)
            if child.is_masked or self._is_wanted(child):
                yield child

    def _likeliest(
        self, parent: _Text, ids: NDArray[np.intp], logps: NDArray[np.float64], count: int
    ) -> list[int]:
        checker, scores = self._written.checker, logps[ids]
        if checker is None or checker.is_final_only:
            places = list(islice(drawing_order(scores, None), count))
        else:
            answer = parent.text[len(self._written.prefill) :]
            places = TokenFilter(checker, answer, ids, scores, checker.may_end).likeliest(count)
        return [int(ids[place]) for place in places]

    def _force(self, text: _Text) -> None:
        """Forced text after the value is left to the loop, since the value's end is scored."""
        for token in forced_tokens(text.state, self._encoder, [*self._context[-8:], *text.tokens]):
            longer = text.text + self._encoder.bytes_of([token])
            if self._is_whole(longer) or not self._written.passes_checks(longer):
                break
            text.state.advance(token)
            text.tokens.append(token)
            text.forced.append(token)
            text.text = longer

    def _is_whole(self, text: bytes) -> bool:
        place, lead = self._places.at(text), self._leaf.lead
        if self._places.shape.answer == "text" or self._open_leaf(text):
            return False
        return place.lead > lead or place.wants == "nothing"

    def _is_wanted(self, child: _Text) -> bool:
        """The value before stays as it is. An empty one would be likely enough to beat any."""
        lead = self._leaf.lead
        if not self._before.startswith(child.text[:lead]):
            return False
        if self._places.shape.answer == "text":
            return len(child.text) > lead or not child.is_whole
        lengthens = self._before[-1:].isdigit() and child.text[lead : lead + 1] not in b",]} \t\r\n"
        return not (lengthens or (child.is_whole and _EMPTY.search(child.text, lead)))

    def _open_leaf(self, text: bytes) -> Leaf | None:
        leaf = self._places.at(text).leaf
        return leaf if leaf and leaf.end is None and leaf.lead == self._leaf.lead else None

    def _closers(self, text: bytes) -> NDArray[np.intp]:
        if (leaf := self._open_leaf(text)) is None:
            return np.empty(0, np.intp)
        kind: Kind = "string" if text.startswith(b'"', leaf.start) else "bare"
        return closers(self._encoder.vocab, "text" if self._places.shape.answer == "text" else kind)

    def _logps(self, query: Query, node: int) -> NDArray[np.float64]:
        ids = query.tokens[: len(query.tokens) + node]
        row = self._verifier.adjusted(query.row(node), ids).log_softmax(-1)
        found: NDArray[np.float64] = row.cpu().double().numpy()
        return np.nan_to_num(found, nan=-1e9, neginf=-1e9)

    def _jittered(self, gain: float) -> float:
        """Under a temperature, the search draws among likely texts."""
        if self._sampler.is_greedy:
            return gain
        return gain + self._sampler.options.temperature * (
            self._sampler.rng.gumbel() - np.euler_gamma
        )

    def _worth(self, text: _Text) -> float:
        return text.score + _MARGIN * text.is_masked

    def _may_win(self, text: _Text) -> bool:
        return self._best is None or self._worth(text) > self._worth(self._best)
