"""`reasoning=`: a block of free text, up to a marker or a budget, before the constraint starts."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..grammar import GrammarError
from ..sampler.options import require_integer
from ..sampler.prompts import checked_text
from .thoughts import Thought

ReasoningLike = bool | int | str | Mapping[str, Any] | None

_ANSWER_TOKENS = 256
"""Without a budget of its own, reasoning leaves the answer this many tokens, or else half."""

_CLOSING_TAG = re.compile(r"([<\[]\|?)/(.+)")


@dataclass(frozen=True)
class Reasoning:
    until: str | None = None
    """None for the model's own marker."""
    max_tokens: int | None = None
    _thought: Thought | None = None

    @property
    def marker(self) -> str:
        return self.until or (self._thought.until if self._thought else "</think>")

    @property
    def is_native(self) -> bool:
        return self._thought is not None

    @property
    def opener(self) -> str:
        """What the model writes to start thinking, or else the tag that the marker closes."""
        if self._thought is not None and self.must_open:
            return self._thought.opener
        tag = _CLOSING_TAG.fullmatch(self.marker)
        return tag[1] + tag[2] if tag else self._thought.opener.strip() if self._thought else ""

    @property
    def must_open(self) -> bool:
        """An opener that names a channel could not be left out, or finished in another way."""
        return self._thought is not None and self._thought.names_a_channel

    def under(self, thought: Thought | None) -> Reasoning:
        """With the model's own way of thinking, unless another marker was asked for."""
        is_own = thought is not None and self.until in (None, thought.until)
        return replace(self, _thought=thought if is_own else None)

    def is_known(self, template: str, added_tokens: Container[str]) -> bool:
        """Whether a model seems to have been trained on the marker."""
        tags = [tag for tag in (self.opener, self.marker) if tag.startswith(("<", "["))]
        return any(tag in template or tag in added_tokens for tag in tags)

    def budget(self, total: int, shortest: int) -> int:
        """The block's share of `total` tokens. Closing it and answering take `shortest` or more."""
        if self.max_tokens is not None and self.max_tokens + shortest <= total:
            return self.max_tokens
        return max(total - max(min(total // 2, _ANSWER_TOKENS), shortest), 0)

    def request(self) -> str:
        """What a model is told if it was not trained on the marker."""
        return f"Think it through first. Then write {self.marker.strip() or 'a break'} and answer."


def read_reasoning(given: ReasoningLike) -> Reasoning | None:
    if given is None or isinstance(given, bool):
        return Reasoning() if given else None
    if not isinstance(given, Mapping):
        given = {"until" if isinstance(given, str) else "max_tokens": given}
    if not given.keys() <= {"until", "max_tokens"}:
        raise GrammarError(f'takes "until" and "max_tokens", not {list(given)!r:.60}', "reasoning")
    reasoning = Reasoning(**{name: value for name, value in given.items() if value is not None})
    if reasoning.until is not None and not checked_text(reasoning.until, "reasoning"):
        raise GrammarError("the marker that ends it must not be empty", "reasoning")
    if reasoning.max_tokens is not None:
        require_integer("reasoning", reasoning.max_tokens, least=0)
    return reasoning
