"""Runners for the models that cannot be packed. Each query has a pass of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...sampler.queries import Query
from ..engine.protocols import Layers
from ..engine.request import Request
from .cached_text import CachedText
from .denoiser import Denoiser
from .linear import fast_layers
from .logits import Logits
from .views import with_attributes


class OwnCacheRunner:
    """A causal model with its own kind of cache, one for each text. Drafts must be chains.

    If it `reuses` prompts, the cache of the last request is kept for the next.
    """

    def __init__(self, hf_model: Any, reuses: bool) -> None:
        self._view, self._reuses = with_attributes(hf_model, fast_layers(hf_model)), reuses
        self._texts: dict[Request, list[CachedText]] = {}
        self._spare: dict[int, list[CachedText]] = {}

    def answer(self, request: Request, queries: Sequence[Query]) -> None:
        earlier = self._texts.get(request) or self._spare.pop(request.root, None)
        earlier, texts = earlier or [CachedText(self._view)], list[CachedText]()
        for query in queries:
            source = max(earlier, key=lambda each: each.holds(query.tokens))
            texts.append(text := source if query is queries[-1] else source.clone())
            passes, query.reused = text.passes, min(text.holds(query.tokens), len(query.tokens) - 1)
            ahead = query.tree.tokens[1:] if query.tree else []
            query.scores = Logits(text.logits(query.tokens + ahead, query.behind + query.nodes))
            query.passes = text.passes - passes
        self._texts[request] = texts
        for query in queries:
            query.first = query.behind

    def release(self, request: Request) -> None:
        if (texts := self._texts.pop(request, None)) and self._reuses:
            self._spare = {request.root: texts[-1:]}

    def forget(self, root: int) -> None:
        self._spare.pop(root, None)

    def cached(self, request: Request, tokens: Sequence[int]) -> Layers:
        return self._texts[request][-1].cached(tokens) if request in self._texts else []


class DenoisingRunner:
    """A diffusion model, which keeps nothing for a request. A row is the logits of a canvas."""

    def __init__(self, denoiser: Denoiser) -> None:
        self._denoiser = denoiser

    def answer(self, request: Request, queries: Sequence[Query]) -> None:
        for query in queries:
            query.scores = Logits(self._denoiser.logits(query.tokens, query.canvases))
            query.passes, query.first = 1, 0

    def release(self, request: Request) -> None: ...

    def forget(self, root: int) -> None: ...

    def cached(self, request: Request, tokens: Sequence[int]) -> Layers:
        return []
