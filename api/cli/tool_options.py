"""The options for tool calls and reasoning, and how such a reply is printed."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ..sampler.errors import UsageError

if TYPE_CHECKING:
    from ..sampler.results import Result

_PANEL = "Tools and reasoning"
_SWITCH = {"on": True, "true": True, "off": False, "false": False}


@dataclass(frozen=True, kw_only=True)
class ToolFlags:
    tools: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="A JSON or YAML list of OpenAI-style tools. --schema is then for the answer.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    tool_choice: Annotated[
        str | None,
        Option(
            help="auto, required, none, or a tool's name.",
            show_default="auto",
            rich_help_panel=_PANEL,
        ),
    ] = None
    parallel_tool_calls: Annotated[
        bool | None,
        Option(
            help="Allow several calls in one reply.",
            show_default="unless a tool is named",
            rich_help_panel=_PANEL,
        ),
    ] = None
    reasoning: Annotated[
        list[str] | None,
        Option(
            metavar="on|TOKENS|MARKER",
            help="Let the model think first. Give it twice for a budget and a marker.",
            rich_help_panel=_PANEL,
        ),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Those that were given, for `resolve_constraint` to check."""
        given = {**vars(self), "reasoning": _read_reasoning(self.reasoning or [])}
        return {name: value for name, value in given.items() if value is not None}


def _read_reasoning(words: list[str]) -> bool | dict[str, Any] | None:
    if len(words) == 1 and words[0].lower() in _SWITCH:
        return _SWITCH[words[0].lower()]
    read: dict[str, Any] = {}
    for word in words:
        is_count = word.removeprefix("-").isdecimal()
        name = "max_tokens" if is_count else "until"
        if name in read or word.lower() in _SWITCH:
            raise UsageError("takes on or off, or else one budget and one marker", "--reasoning")
        read[name] = int(word) if is_count else word
    return read or None


def printed_reply(result: "Result") -> str:
    """The answer's text, or the calls as a JSON array, in whatever format they were written."""
    calls = [
        f'{{"name": {json.dumps(call.name, ensure_ascii=False)}, "arguments": {call._text}}}'
        for call in result.tool_calls
    ]
    return f"[{', '.join(calls)}]" if calls else result.text
