"""The ways in which models write calls. Each call is a JSON object with a name and arguments."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from ..grammar_object import Grammar
from ..sampler.encoding import shared_length
from .tools import Toolset

_FEW_TOOLS = 8
_BRANCHINGS = 6


@dataclass(frozen=True)
class CallFormat:
    """Plain JSON: one call, or an array of them. Any other reply is the answer."""

    arguments_key: str = "arguments"
    openers: tuple[str, ...] = ("", "[")
    """What may stand before the first call's object."""
    marker: str = ""
    """Where calls may follow prose, the text that ends the prose."""
    several = "several calls go in one JSON array"

    def head(self, name: str) -> str:
        """A call's object, up to its arguments."""
        return f'{{"name": {json.dumps(name, ensure_ascii=False)}, "{self.arguments_key}": '

    def write(self, calls: list[str]) -> str:
        """The reply that holds these objects."""
        return calls[0] if len(calls) == 1 else f"[{', '.join(calls)}]"

    def written(self, name: str, arguments: Any) -> str:
        return f"{self.head(name)}{json.dumps(arguments, ensure_ascii=False)}}}"

    def calls(self, toolset: Toolset, with_prose: bool) -> Grammar:
        """The replies that make calls. `with_prose` says that the others are free text."""
        options = {self.head(tool.name): tool.arguments for tool in toolset.callable}
        call = _branching(options, _BRANCHINGS) + "}"
        return self._reply(call, None if toolset.parallel else 0, with_prose)

    def prose(self) -> Grammar:
        """Free text that does not begin as calls do, so a faulty call cannot pass for prose."""
        openers = "|".join(map(re.escape, self.openers))
        return Grammar.from_regex(rf"(?s)(?![ \t\r\n]*(?:{openers})[ \t\r\n]*\{{).*")

    def _reply(self, call: Grammar, more: int | None, with_prose: bool) -> Grammar:
        listed = Grammar.sequence("[", call, (", " + call).repeat(0, more), "]")
        return _padded(call | listed, with_prose)


@dataclass(frozen=True)
class Llama(CallFormat):
    """Llama 3.1 to 3.3: bare objects, which a special token may announce."""

    arguments_key: str = "parameters"
    openers: tuple[str, ...] = ("", "<|python_tag|>")
    several = "several calls are joined by '; '"

    def write(self, calls: list[str]) -> str:
        return "; ".join(calls)

    def _reply(self, call: Grammar, more: int | None, with_prose: bool) -> Grammar:
        tag = Grammar.special_token(self.openers[1]).repeat(0, 1)
        return _padded(Grammar.sequence(tag, call, ("; " + call).repeat(0, more)), with_prose)


@dataclass(frozen=True)
class Hermes(CallFormat):
    """Hermes and Qwen: each object on a line of its own, between tags."""

    openers: tuple[str, ...] = ("<tool_call>\n",)
    marker: str = "<tool_call>"
    several = "each call has tags of its own"

    def write(self, calls: list[str]) -> str:
        return "\n".join(f"<tool_call>\n{call}\n</tool_call>" for call in calls)

    def prose(self) -> Grammar:
        return Grammar.free_text(without=self.marker)

    def _reply(self, call: Grammar, more: int | None, with_prose: bool) -> Grammar:
        opening = Grammar.special_token(self.marker)
        rest = Grammar.sequence("\n", call, "\n", Grammar.special_token("</tool_call>"))
        return Grammar.sequence(
            Grammar.free_text(until=self.marker) if with_prose else opening,
            rest,
            Grammar.sequence("\n", opening, rest).repeat(0, more),
            Grammar.from_choices(["", "\n"]),  # A last line break must not force another call.
        )


def _branching(options: dict[str, Grammar], depth: int) -> Grammar:
    """One of the texts, and then its grammar. No text may begin another.

    Each open option runs a matcher of its own, so texts that start alike share one.
    """
    first, last = min(options), max(options)
    start = first[: shared_length(first, last)]
    if len(options) == 1:
        return start + options[start]
    groups: dict[str, dict[str, Grammar]] = {}
    for text, grammar in options.items():
        rest = text.removeprefix(start)
        key = rest[0] if depth and len(options) > _FEW_TOOLS else rest
        groups.setdefault(key, {})[rest] = grammar
    return start + Grammar.choice(*(_branching(group, depth - 1) for group in groups.values()))


def _padded(calls: Grammar, with_prose: bool) -> Grammar:
    """Prose may begin with whitespace, which must not settle that there is no call."""
    return Grammar.from_regex("[ \n]{0,2}") + calls if with_prose else calls
