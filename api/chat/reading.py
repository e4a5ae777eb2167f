"""Reads calls back from a reply that its grammar has allowed, at the end or as it grows."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..sampler.tool_calls import ToolCall
from .formats import CallFormat
from .partial_values import GrowingJson, GrowingText, GrowingValue, View
from .tools import Tool


class WrittenCall(NamedTuple):
    name: str
    start: int
    """Of the arguments, in the text."""
    arguments: str


def read_calls(form: CallFormat, tools: Sequence[Tool], text: str) -> list[ToolCall]:
    """A tool's own validators may raise `ValueError`."""
    by_name = {tool.name: tool for tool in tools}
    return [by_name[name].call(arguments) for name, _, arguments in written_calls(form, text)]


def written_calls(form: CallFormat, text: str, start: int = 0) -> Iterator[WrittenCall]:
    """The reply begins at `start`. After any prose, a brace outside a call opens the next one."""
    decoder, end = json.JSONDecoder(), text.index(form.marker, start)
    while (start := text.find("{", end)) >= 0:
        call, end = decoder.raw_decode(text, start)
        start += len(form.head(call["name"]))
        yield WrittenCall(call["name"], start, text[start : end - 1])


class GrowingReply:
    """The answer so far, or, once the reply is seen to make calls, those so far."""

    def __init__(self, form: CallFormat, leads: Sequence[str], answer: GrowingValue) -> None:
        """A reply that starts with one of `leads` makes calls, as does prose with the marker."""
        self._form = form
        self._leads = leads
        self._answer = answer
        self._marker = form.marker if isinstance(answer, GrowingText) else ""
        self._held = ""
        """Text that may yet prove to be the start of a call."""
        self._calls: list[GrowingJson] | None = None

    def feed(self, text: str, is_last: bool = False) -> None:
        if self._calls is None:
            text = self._after_answer(self._held + text, is_last)
        while self._calls is not None and text:
            if not self._calls or self._calls[-1].is_done:
                if "{" not in text:
                    break
                text = text[text.index("{") :]
                self._calls.append(GrowingJson())
            text = self._calls[-1].feed(text)

    def view(self) -> View:
        if self._calls is None:
            return self._answer.view()
        last = [self._calls[-1].view()] if self._calls else []
        return partial(self._calls_so_far, self._calls, len(self._calls) - len(last), last)

    def _after_answer(self, text: str, is_last: bool) -> str:
        """Passes on what belongs to the answer, and returns what belongs to calls."""
        start, marker = text.lstrip(" \n"), self._marker
        if marker in text if marker else start.startswith(tuple(self._leads)):
            self._calls = []
            return text[text.index(marker) :]
        if marker:
            sizes = range(len(marker) - 1, -1, -1)
            kept = len(text) - next(size for size in sizes if text.endswith(marker[:size]))
        else:
            self._leads = [lead for lead in self._leads if lead.startswith(start)]
            kept = 0 if self._leads else len(text)
        self._answer.feed(text if is_last else text[:kept], is_last)
        self._held = text[kept:]
        return ""

    def _calls_so_far(
        self, calls: list[GrowingJson], whole: int, last: list[Callable[[], Any]]
    ) -> list[ToolCall]:
        key = self._form.arguments_key
        values = [view() for view in (*(call.view() for call in calls[:whole]), *last)]
        return [ToolCall(value["name"], value[key]) for value in values if key in value]
