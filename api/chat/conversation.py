"""Puts tools, earlier calls and their results into a prompt.

A template that knows them gets them as they are. For any other they are written out as the text
of user and assistant messages, since it would drop them in silence, or refuse them.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from ..sampler.control_tokens import as_markup
from ..sampler.prompts import Prompt
from .formats import CallFormat, Llama
from .templates import ToolTemplate
from .tools import Toolset

Message = dict[str, Any]

_RESULT_ROLES = ("tool", "function", "ipython")


def has_tool_messages(prompt: Prompt) -> bool:
    return any(each.get("tool_calls") or each["role"] == "tool" for each in prompt.messages)


def with_tools(prompt: Prompt, template: ToolTemplate, toolset: Toolset | None) -> Prompt:
    messages = list(prompt.messages)
    if not template.shows_calls:
        messages = _written_out(messages, template.format)
    elif isinstance(template.format, Llama):
        messages = [single for message in messages for single in _one_call_each(message)]
    if toolset is None or not toolset.offered:
        return replace(prompt, messages=tuple(messages))
    if template.lists_tools:
        tools = [{"type": "function", "function": tool.definition} for tool in toolset.offered]
        return replace(prompt, messages=tuple(messages), tools=tools)
    return replace(prompt, messages=_introduced(messages, _description(toolset, template.format)))


def _one_call_each(message: Message) -> list[Message]:
    """Llama's templates refuse a message with no call in its `tool_calls`, or with several."""
    return [message | {"tool_calls": [call]} for call in message.get("tool_calls", ())] or [message]


def _written_out(messages: list[Message], form: CallFormat) -> list[Message]:
    written: list[Message] = []
    names: dict[object, str] = {}
    after_result = False
    for message in messages:
        role, content = message["role"], message["content"]
        if calls := message.get("tool_calls"):
            names |= {call["id"]: call["function"]["name"] for call in calls if "id" in call}
            text = _reply(form, [form.written(**call["function"]) for call in calls])
            message = {"role": role, "content": f"{content}\n{text}" if content else text}
        elif role in _RESULT_ROLES:
            name = message.get("name") or names.get(message.get("tool_call_id")) or "the tool"
            message = {"role": "user", "content": f"Result of {name}: {content}"}
        if after_result and message["role"] == "user":  # Many templates insist on taking turns.
            message = message | {"content": f"{written.pop()['content']}\n\n{message['content']}"}
        written.append(message)
        after_result = role in _RESULT_ROLES
    return written


def _reply(form: CallFormat, calls: list[str]) -> str:
    """The format's tags may be control tokens, while the calls between them stay text."""
    around = form.write(["\0"] * len(calls)).split("\0")
    return "".join(as_markup(tags) + call for tags, call in zip(around, [*calls, ""], strict=True))


def _introduced(messages: list[Message], words: str) -> tuple[Message, ...]:
    """Not every template has a system role, so the words open the user's first message."""
    for number, message in enumerate(messages):
        if message["role"] == "user":
            opened = message | {"content": f"{words}\n\n{message['content']}"}
            return (*messages[:number], opened, *messages[number + 1 :])
    return (*messages, {"role": "user", "content": words})


def _description(toolset: Toolset, form: CallFormat) -> str:
    example = _reply(form, [form.head("<the tool's name>") + "<a JSON object>}"])
    lines = [
        "You can call these tools:",
        *(json.dumps(tool.definition, ensure_ascii=False) for tool in toolset.offered),
        f"To call one, reply with only this{f' ({form.several})' * toolset.parallel}:",
        example,
    ]
    return "\n".join(lines if toolset.must_call else [*lines, "If none is needed, just answer."])
