"""Turns text or chat messages into the model's input, and finds any prefilled answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .errors import UsageError, first_line
from .tool_calls import json_text, message_call

PromptLike = str | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Prompt:
    messages: tuple[dict[str, Any], ...]
    prefill: str = ""
    """The start of the answer: the text of a last message from the assistant."""
    tools: list[dict[str, Any]] | None = None
    """Definitions for the chat template to list."""
    thinking: bool = False
    """Whether the template should let the model reason."""

    @classmethod
    def read(cls, prompt: PromptLike) -> Prompt:
        if isinstance(prompt, str):
            return cls(({"role": "user", "content": checked_text(prompt, "prompt")},))
        if not isinstance(prompt, list | tuple) or not prompt:
            found = "an empty list" if prompt in ([], ()) else type(prompt).__name__
            raise UsageError(f"must be text or a list of chat messages, not {found}", "prompt")
        messages = [_message(item, f"prompt[{index}]") for index, item in enumerate(prompt)]
        if messages[-1]["role"] == "assistant":
            if "tool_calls" in messages[-1]:
                cause = 'the calls of the last message need their results, in the role "tool"'
                raise UsageError(cause, f"prompt[{len(messages) - 1}]")
            return cls(tuple(messages[:-1]), messages[-1]["content"])
        return cls(tuple(messages))

    def with_note(self, note: str) -> Prompt:
        """The prompt with `note` after the user's last words."""
        messages = list(self.messages)
        if messages and messages[-1]["role"] == "user":
            last = messages[-1]
            messages[-1] = {**last, "content": f"{last['content']}\n\n{note}"}
        else:
            messages.append({"role": "user", "content": note})
        return replace(self, messages=tuple(messages))

    def encode(self, tokenizer: Any, chat: bool) -> list[int]:
        """The ids, with the prefill. They are plain text unless there is a template to use."""
        templated = bool(chat and self.messages and getattr(tokenizer, "chat_template", None))
        if templated:
            text = checked_text(self._through_template(tokenizer), "prompt")
        else:
            text = "\n\n".join(message["content"] for message in self.messages)
        # Templates write their own special tokens. Some trim the end of a message, so the
        # prefill stays out of them.
        ids = tokenizer.encode(text + self.prefill, add_special_tokens=not templated, verbose=False)
        if not templated and len(ids) > 1 and ids[-1] == tokenizer.eos_token_id:
            ids = ids if text.endswith(tokenizer.eos_token) else ids[:-1]
        return list(ids) or [opening_id(tokenizer)]

    def _through_template(self, tokenizer: Any) -> str:
        try:
            text: str = tokenizer.apply_chat_template(
                list(self.messages),
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=self.thinking,
                **({"thinking": True} if self.thinking else {}),
                **({"tools": self.tools} if self.tools else {}),
            )
        except Exception as error:  # A template is a program, and may raise anything.
            cause = f"the model's chat template refused the messages: {first_line(error)}"
            raise UsageError(cause, "prompt") from error
        return text


def _message(message: object, place: str) -> dict[str, Any]:
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise UsageError('a chat message is a dict with a "role" and a "content"', place)
    read = dict(message)
    content, calls = read.get("content"), read.pop("tool_calls", None)
    if calls:
        if not isinstance(calls, list | tuple):
            raise UsageError('"tool_calls" must be a list', place)
        read["tool_calls"] = [
            message_call(call, f"{place}, tool_calls[{number}]")
            for number, call in enumerate(calls)
        ]
        content = content or ""
    in_parts = isinstance(content, list) and all(_is_text_part(part) for part in content)
    if read["role"] == "tool" and "content" in read and not (in_parts and content):
        content = json_text(content, place)
    elif in_parts and content is not None:
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise UsageError('"content" must be text, or a list of text parts', place)
    return {**read, "content": checked_text(content, place)}


def _is_text_part(part: object) -> bool:
    return isinstance(part, Mapping) and isinstance(part.get("text"), str)


def checked_text(text: str, place: str) -> str:
    if not isinstance(text, str):
        raise UsageError(f"must be text, not {type(text).__name__}", place)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise UsageError(f"character {error.start} is not valid Unicode", place) from None
    return text


def opening_id(tokenizer: Any) -> int:
    for token in (tokenizer.bos_token_id, tokenizer.eos_token_id):
        if token is not None:
            return int(token)
    raise UsageError("is empty, and the model has no token to start a text with", "prompt")
