"""`reasoning=`: a block of free text, up to a marker or a budget, before the constraint starts."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any

from ..grammar import GrammarError
from ..grammar_object import Grammar
from ..sampler.options import require_integer
from ..sampler.prompts import checked_text

ReasoningLike = bool | int | str | Mapping[str, Any] | None

_ANSWER_TOKENS = 256
"""Without a budget of its own, reasoning leaves the answer this many tokens, or else half."""

_CLOSING_TAG = re.compile(r"([<\[]\|?)/(.+)")


@dataclass(frozen=True)
class Reasoning:
    until: str = "</think>"
    max_tokens: int | None = None

    @property
    def opener(self) -> str:
        """The tag that the marker closes, if it is such a tag."""
        tag = _CLOSING_TAG.fullmatch(self.until)
        return tag[1] + tag[2] if tag else ""

    def is_known(self, template: str, added_tokens: Container[str]) -> bool:
        """Whether a model seems to have been trained on the marker."""
        tags = [tag for tag in (self.opener, self.until) if tag.startswith(("<", "["))]
        return any(tag in template or tag in added_tokens for tag in tags)

    def before(self, answer: Grammar, gap: str) -> Grammar:
        """The block, up to two characters of `gap`, and the answer.

        The template may have opened the block. If not, the model may do so, in a special token.
        """
        opening = Grammar.special_token(self.opener).repeat(0, 1) if self.opener else ""
        block = Grammar.free_text(until=self.until)
        padding = Grammar.from_regex(f"[{gap}]{{0,2}}") if gap else ""
        return Grammar.sequence(opening, block, padding, answer, limits=answer._limits)

    def split(self, text: str, gap: str) -> tuple[str, str]:
        """The thoughts and the answer."""
        thoughts, _, answer = text.partition(self.until)
        return thoughts.lstrip().removeprefix(self.opener).strip(), answer.lstrip(gap)

    def skipper(self, gap: str) -> Callable[[str], str]:
        """Takes each piece of a turn, and gives its part of the answer that `split` finds."""
        tail, is_open, has_begun = "", True, False

        def skip(text: str) -> str:
            nonlocal tail, is_open, has_begun
            if is_open:
                thoughts, marker, text = (tail + text).partition(self.until)
                tail, is_open = thoughts[-len(self.until) :], not marker
            text = text if has_begun else text.lstrip(gap)
            has_begun = has_begun or bool(text)
            return text

        return skip

    def budget(self, total: int, shortest: int) -> int:
        """The block's share of `total` tokens. Closing it and answering take `shortest` or more."""
        if self.max_tokens is not None and self.max_tokens + shortest <= total:
            return self.max_tokens
        return max(total - max(min(total // 2, _ANSWER_TOKENS), shortest), 0)

    def request(self) -> str:
        """What a model is told if it was not trained on the marker."""
        return f"Think it through first. Then write {self.until.strip() or 'a break'} and answer."


def read_reasoning(given: ReasoningLike) -> Reasoning | None:
    if given is None or isinstance(given, bool):
        return Reasoning() if given else None
    if not isinstance(given, Mapping):
        given = {"until" if isinstance(given, str) else "max_tokens": given}
    if not given.keys() <= {"until", "max_tokens"}:
        raise GrammarError(f'takes "until" and "max_tokens", not {list(given)!r:.60}', "reasoning")
    reasoning = Reasoning(**{name: value for name, value in given.items() if value is not None})
    if not checked_text(reasoning.until, "reasoning"):
        raise GrammarError("the marker that ends it must not be empty", "reasoning")
    if reasoning.max_tokens is not None:
        require_integer("reasoning", reasoning.max_tokens, least=0)
    return reasoning
