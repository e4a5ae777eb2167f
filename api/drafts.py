"""Reads `draft=`. Drafters are imported when a call starts, since they load torch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any, TypeAlias

from .sampler.errors import UsageError
from .sampler.models.model import Model
from .sampler.speculation.drafter import Drafter, DrafterMaker, Setting

DraftLike: TypeAlias = str | Model | DrafterMaker | Sequence[str | Model | DrafterMaker] | None

DRAFTERS: dict[str, str] = {}
"""Each name's class, as `module.Class` within `accel.drafters`."""

AUTO: tuple[str, ...] = ()
_SMALLER_MODEL = "smaller.SmallerModel"


def resolve_draft(draft: DraftLike) -> list[DrafterMaker]:
    if draft is None:
        return []
    if isinstance(draft, list | tuple):
        return [maker for part in draft for maker in resolve_draft(part)]
    if isinstance(draft, Model):
        return [partial(_make, _SMALLER_MODEL, small=draft)]
    if isinstance(draft, str) and draft == "auto":
        return resolve_draft(AUTO)
    if isinstance(draft, str) and draft in DRAFTERS:
        return [partial(_make, DRAFTERS[draft])]
    if callable(draft) and not hasattr(draft, "config"):
        return [draft]
    names = ", ".join(f'"{name}"' for name in ("auto", *DRAFTERS))
    cause = f"must be {names}, a smaller Model, a list of these, or None, not {draft!r:.60}"
    raise UsageError(cause, "draft")


def _make(path: str, setting: Setting, **keywords: Any) -> Drafter:
    module, _, name = path.partition(".")
    kind = getattr(import_module(f".accel.drafters.{module}", __package__), name)
    drafter: Drafter = kind(setting, **keywords)
    return drafter
