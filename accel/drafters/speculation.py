"""Reads `draft=`. Drafters are imported when a call starts, since they load torch."""

from __future__ import annotations

import warnings
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from ...sampler.errors import UsageError
from ...sampler.free_text import FreeText
from ...sampler.options import Options
from ...sampler.protocols import State
from ...sampler.sampling import Sampler
from ...sampler.speculation.drafter import Drafter
from ...sampler.speculation.growing import Means
from ...sampler.speculation.odds import Odds
from ...sampler.speculation.sizing import FixedSize, MeasuredSize
from ...sampler.speculation.verifier import DraftShape, Verifier
from ...sampler.stats import Stats
from ..engine.protocols import Layers
from ..models.model import Model
from .setting import DrafterMaker, Setting

if TYPE_CHECKING:
    from ..models.deployment import Deployment

DraftLike: TypeAlias = str | Model | DrafterMaker | Sequence[str | Model | DrafterMaker] | None

DRAFTERS: dict[str, str] = {
    "grammar": "grammar.Continuations",
    "copy": "copy.Copy",
    "ngram": "ngram.Ngrams",
    "recycle": "recycle.Recycle",
    "jacobi": "jacobi.Jacobi",
    "skip": "skip.Skip",
}
"""Each name's class, as `module.Class` within `accel.drafters`."""

AUTO = ("grammar", "copy", "ngram")
_SMALLER_MODEL = "smaller.SmallerModel"
_DIFFUSION_MODEL = "diffusion.DiffusionModel"


class Speculation:
    """A generator's drafters, and the verifier that they get for each call."""

    def __init__(self, draft: DraftLike, corpus: Iterable[str] | None) -> None:
        self._makers = resolve_draft(draft)
        self.is_named = draft not in ("auto", None, [], ())
        self._is_auto = isinstance(draft, str) and draft == "auto"
        self._texts = _read_corpus(corpus)
        self._corpus: bytes | None = None

    def verifier(
        self,
        model: Model,
        deployment: Deployment,
        cached: Callable[[Sequence[int]], Layers],
        prompt: Sequence[int],
        state: State,
        sampler: Sampler,
        forces: bool,
        stats: Stats,
    ) -> Verifier:
        options, abilities, kind = sampler.options, deployment.abilities, type(state)
        memory = {} if self.is_alone(model, options) else model.memory
        setting = Setting(
            model, model.encoder, prompt, options, memory, cached, self._packed(model)
        )
        if self._makers:
            stats.drafting = abilities.drafting
            self._warn_of(model, deployment)
        means = Means(
            [make(setting) for make in self._makers if abilities.drafting != "plain"],
            Odds(memory.setdefault(f"odds under {kind.__name__}", {}), kind is FreeText),
            model.encoder,
            forces,
            None if sampler.is_greedy else sampler.rng,
        )
        is_timed = self._is_auto and not must_repeat(model, options)
        sizing = MeasuredSize(deployment.engine.costs) if is_timed else FixedSize()
        shape = DraftShape(
            abilities.drafting == "tree", abilities.draft_window, abilities.is_on_device
        )
        return Verifier(sampler, means, sizing, shape, len(prompt), stats)

    def is_alone(self, model: Model, options: Options) -> bool:
        """Whether a call must take nothing from earlier ones: what they taught or left in the
        cache would change which tokens its seed draws as drafts."""
        may_draw = bool(self._makers) and not self._is_auto and options.temperature != 0
        return must_repeat(model, options) or (may_draw and options.seed is not None)

    def _warn_of(self, model: Model, deployment: Deployment) -> None:
        abilities = deployment.abilities
        if abilities.cause and (
            hasattr(weights := model.weights(), "generate") or not self._is_auto
        ):
            instead = "drafts are chains" if abilities.drafting == "chain" else "nothing is drafted"
            cause = f"cannot score trees or share passes, as {abilities.cause}"
            warnings.warn(f"{type(weights).__name__} {cause}: {instead}", stacklevel=1)

    def _packed(self, model: Model) -> bytes:
        if self._corpus is None:
            tokens = array("i")
            for text in self._texts:
                tokens.extend(model.prompt_encoder.encode_plain(text))
                tokens.append(model.vocabulary.eos_ids[0])
            self._corpus = tokens.tobytes()
        return self._corpus


def must_repeat(model: Model, options: Options) -> bool:
    """In half precision or int8, a pass's shape changes its scores enough to change a choice. So a
    call with a seed must not depend on a clock or on earlier calls."""
    is_coarse = model.is_quantized or getattr(model.dtype, "itemsize", 4) < 4
    return options.seed is not None and is_coarse


def _read_corpus(corpus: Iterable[str] | None) -> list[str]:
    texts = (
        [corpus]
        if isinstance(corpus, str) or not isinstance(corpus, Iterable | None)
        else list(corpus or ())
    )
    for text in texts:
        if not isinstance(text, str):
            raise UsageError(f"must be a list of texts, but holds {text!r:.60}", "corpus")
    return [text.encode(errors="replace").decode() for text in texts]


def resolve_draft(draft: DraftLike) -> list[DrafterMaker]:
    if draft is None:
        return []
    if isinstance(draft, list | tuple):
        return [maker for part in draft for maker in resolve_draft(part)]
    if isinstance(draft, Model):
        return [
            partial(_make, _DIFFUSION_MODEL if draft.is_diffusion else _SMALLER_MODEL, small=draft)
        ]
    if isinstance(draft, str) and draft == "auto":
        return resolve_draft(AUTO)
    if isinstance(draft, str) and draft in DRAFTERS:
        return [partial(_make, DRAFTERS[draft])]
    kind = draft.func if isinstance(draft, partial) else draft
    if callable(draft) and isinstance(kind, type) and issubclass(kind, Drafter):
        return [draft]
    names = ", ".join(f'"{name}"' for name in ("auto", *DRAFTERS))
    cause = f"must be {names}, a smaller Model, a list of these, or None, not {draft!r:.60}"
    raise UsageError(cause, "draft")


def _make(path: str, setting: Setting, **keywords: Any) -> Drafter:
    module, _, name = path.partition(".")
    kind = getattr(import_module(f".{module}", __package__), name)
    drafter: Drafter = kind(setting, **keywords)
    return drafter
