"""Finds out what a chat template knows of tools, by rendering a small conversation through it."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any, NamedTuple

from ..sampler.chat_template import template_source as template_source
from ..sampler.content_parts import shaped
from .formats import CallFormat, Hermes, Llama

_TOOL, _ARGUMENT, _RESULT = "probed_tool", "probed_argument", "probed_result"
_DEFINITION = {
    "name": _TOOL,
    "description": "A tool.",
    "parameters": {"type": "object", "properties": {"x": {"type": "string", "description": "X."}}},
}
_TOOLS = [{"type": "function", "function": _DEFINITION}]
_CALL = {"name": _TOOL, "arguments": {"x": _ARGUMENT}}
_QUESTION = [{"role": "user", "content": "Hello."}]
_HISTORY = [
    *_QUESTION,
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "abcde1234", "type": "function", "function": _CALL}],
    },
    {"role": "tool", "tool_call_id": "abcde1234", "name": _TOOL, "content": _RESULT},
]
_TAGGED_OBJECT = re.compile(r"""<tool_call>\s*\{\s*["'](?:name|arguments)""")


class ToolTemplate(NamedTuple):
    format: CallFormat
    lists_tools: bool = False
    """Whether it describes the tools to the model, asking for calls in `format`."""
    shows_calls: bool = False
    """Whether it writes earlier calls and their results."""


def read_template(tokenizer: Any, with_tools: bool) -> ToolTemplate:
    """`with_tools` says whether the prompt will come with tools, which some templates need."""
    tools = _TOOLS if with_tools else None
    listing, history = (
        _rendered(tokenizer, _QUESTION, _TOOLS),
        _rendered(tokenizer, _HISTORY, tools),
    )
    lists, shows = _TOOL in listing, _ARGUMENT in history and _RESULT in history
    found = _format(history if shows else listing, template_source(tokenizer), shows, lists)
    if found is None:  # With tools, its own format would contradict ours.
        return ToolTemplate(CallFormat(), shows_calls=shows and not with_tools)
    return ToolTemplate(found, lists and with_tools, shows)


def _format(rendered: str, source: str, shows: bool, lists: bool) -> CallFormat | None:
    if _TAGGED_OBJECT.search(rendered):
        return Hermes()
    if re.search(r'\{"name": [^{},]*, "parameters": ', rendered):
        return Llama()
    if lists and not shows:  # It gives no example, so its tags are all there is to go by.
        if "<tool_call>" in source and not re.search("<function=|<arg_key>", source):
            return Hermes()
        if "<|python_tag|>" in source or "<|start_header_id|>" in source:
            return Llama()
    return None


def _rendered(tokenizer: Any, messages: list[Any], tools: list[Any] | None) -> str:
    with suppress(Exception):  # A template is a program, and may raise anything.
        messages = shaped(tokenizer, messages)
        return str(tokenizer.apply_chat_template(messages, tools=tools, tokenize=False))
    return ""
