"""Renders messages through a chat template, so that only its own text yields control tokens."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from .content_parts import shaped
from .control_tokens import PromptEncoder, shown
from .errors import UsageError, first_line

_LITERAL = r"""(?:"[^"]*"|'[^']*'|\[[^]]*\]|\([^)]*\)|\{[^}]*\})"""
_ABOUT_ROLES = re.compile(
    rf"""(?ix) role\w* ["'\])]* (?:\s*\|\s*\w+)* \s*  # as in `message['role'] | lower`
    (?: [=!]?= | (?:not\s+)?in | ,\s*["'](?:equalto|eq|==|in)["']\s*, ) \s* ({_LITERAL})
    | (["'][\w-]+["']) \s* [=!]= [\s\w.\["']*? role"""
)


def template_source(tokenizer: Any) -> str:
    """The text of every chat template that the tokenizer has."""
    source = getattr(tokenizer, "chat_template", None) or ""
    return "\n".join(source.values()) if isinstance(source, dict) else str(source)


def switches(source: str, thinking: bool) -> dict[str, Any]:
    """The variables that tell a template whether to let the model think."""
    found: dict[str, Any] = {"enable_thinking": thinking, "thinking": thinking}
    if thinking and "no_think" in source:
        found["reasoning_effort"] = "high"
    if not thinking and "thinking_budget" in source:
        found["thinking_budget"] = 0
    return found


class _NoContent(str):
    __slots__ = ()


NO_CONTENT: str = _NoContent()
"""An empty content that a template is to be given as None."""


def as_given(message: dict[str, Any]) -> dict[str, Any]:
    return message | {"content": None} if message["content"] is NO_CONTENT else message


class Lead(NamedTuple):
    """What a prompt with this ending lacks before an answer, such as the end of a thought."""

    ending: str = ""
    text: str = ""

    def after(self, prompt: str) -> str:
        return self.text if prompt.rstrip().endswith(self.ending) else ""


def knows_role(source: str, role: str) -> bool:
    """Whether a template names the role. One that prints any role knows none by that."""
    literals = " ".join(after or before for after, before in _ABOUT_ROLES.findall(source))
    return role in re.findall(r"""["']([\w-]+)["']""", literals)


@dataclass(frozen=True)
class Chat:
    tokenizer: Any
    encoder: PromptEncoder
    messages: Sequence[dict[str, Any]]
    tools: list[dict[str, Any]] | None
    thinking: bool

    def rendered(self) -> str:
        """The text for `TextEncoder.encode`, with the names in the user's text hidden."""
        parsed = self._parsed_tags()
        text = self._render(parsed)
        # A template may join texts, or cut a word out of one, and so put a name together.
        with suppress(UsageError):
            if shown(safer := self._render(parsed, with_parts=True)) == shown(text):
                return safer
        return text

    def _parsed_tags(self) -> set[str]:
        """The tags that the template looks for in earlier answers, such as `</think>`."""
        source = template_source(self.tokenizer)
        answers = (each["content"] for each in self.messages if each["role"] == "assistant")
        found = {name for answer in answers for name in self.encoder.names_in(answer)}
        tags = {name for name in found if name in source}
        try:
            whole = shown(self._render(tags)) if tags else ""
            for tag in sorted(tags):
                if shown(self._render(tags - {tag})) == whole:
                    tags.remove(tag)
        except UsageError:
            return set()
        return tags

    def _render(self, parsed: Container[str], with_parts: bool = False) -> str:
        hide = partial(self.encoder.hide, with_parts=with_parts)
        messages = []
        for message in self.messages:
            role, content = message["role"], message["content"]
            fields = {key: _hidden(value, hide) for key, value in message.items()}
            fields["role"] = role
            if role == "assistant":
                fields["content"] = content and hide(content, parsed)
            messages.append(as_given(fields))
        try:
            text: str = self.tokenizer.apply_chat_template(
                shaped(self.tokenizer, messages),
                tokenize=False,
                add_generation_prompt=True,
                **switches(template_source(self.tokenizer), self.thinking),
                **({"tools": _hidden(self.tools, hide)} if self.tools else {}),
            )
        except Exception as error:  # A template is a program, and may raise anything.
            cause = f"the model's chat template refused the messages: {shown(first_line(error))}"
            raise UsageError(cause, "prompt") from error
        return text


def _hidden(value: Any, hide: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return hide(value)
    if isinstance(value, Mapping):
        return {_hidden(key, hide): _hidden(item, hide) for key, item in value.items()}
    return [_hidden(item, hide) for item in value] if isinstance(value, list | tuple) else value
