"""Learns from a template how its model thinks, and what stands around an answer."""

from __future__ import annotations

from typing import Any, NamedTuple

from .samples import ANSWER, IDS, KEYS, THINKING, THOUGHT, TOOLS, Samples

_FUNCTION = {"name": TOOLS[0], "arguments": {KEYS[0]: 1}}
_TEXT = {"type": "text", "text": ANSWER}
_THOUGHTFUL: list[dict[str, Any]] = [
    {"content": ANSWER, **THINKING},
    {"content": [{"type": "thinking", "thinking": THOUGHT}, _TEXT]},
    {"content": {"blocks": [{"type": "thoughts", "text": THOUGHT}, _TEXT | {"type": "response"}]}},
    {
        "content": "",
        "tool_calls": [{"id": IDS[0], "type": "function", "function": _FUNCTION}],
        **THINKING,
    },
]


class Thought(NamedTuple):
    opener: str
    """Empty if the prompt always opens the thought, with no tag."""
    until: str
    closer: str
    """`until`, with the line breaks around it."""
    is_open: bool
    """Whether the prompt has opened it."""
    names_a_channel: bool = False
    """Whether the opener is more than one tag."""


class ReplyFrame(NamedTuple):
    """What stands between a prompt and an answer, and after that."""

    thought: Thought | None = None
    opened: str | None = None
    """How the template ends a prompt with an open thought, if it does."""
    prompt: str = ""
    """How the template ends a prompt."""
    closer: str = ""
    """What the prompt lacks for the model to have finished thinking."""
    head: str = ""
    tail: str = ""
    is_ended: bool = False
    """Whether the template writes the end of a turn."""


def learn_thought(samples: Samples) -> Thought | None:
    """The template has been told to think."""
    prompt, tags = samples.prompt, samples.tags
    for message in _THOUGHTFUL:
        before, found, after = samples.said(**message).partition(THOUGHT)
        until = tags.marker(after)
        # A template that knows no parts prints the list as it is.
        if found and until and not before.endswith(("'", '"')):
            opener = before[len(tags.shared_start(prompt, before)) :].strip(" \n")
            gap, _, rest = after.partition(until)
            closer = gap + until + rest[: len(rest) - len(rest.lstrip())]
            is_long = tags.marker(opener) != opener
            opener = opener and before[before.rindex(opener) :]
            return Thought(opener, until, closer, not opener, is_long)
    if any(tag in samples.source or tag in tags.added for tag in ("<think>", "</think>")):
        is_open = prompt.rstrip().endswith("<think>")
        return Thought("<think>", "</think>", "\n</think>\n\n", is_open)
    return None


def learn_frame(samples: Samples, thinking: Samples) -> ReplyFrame:
    """`thinking` is the same template when it has been told to think."""
    thought, prompt, closer = learn_thought(thinking), samples.prompt, ""
    until, tags = thought and thought.until, samples.tags
    ending = tags.from_last(prompt).rstrip()
    opened = thinking.prompt.rstrip() if thought and thought.is_open else None
    if thought and not samples.thinking and opened and prompt == thinking.prompt:
        closer = thought.closer
    thoughts = THINKING if samples.thinking else {}
    said = samples.said(content=ANSWER, **thoughts) or samples.said(content=ANSWER, reasoning="")
    head, found, tail = (samples.reply(said, prompt + closer, until) or "").partition(ANSWER)
    if not found:
        return ReplyFrame(thought, opened, prompt, closer)
    if until and until in head:  # An answer that no thought precedes has an empty one.
        empty, _, head = head.partition(until)
        closer = closer or (empty + until) * (not samples.thinking and until not in ending)
    is_ended = bool(tags.spans(tail)) and tags.from_last(tail) != until
    tail = samples.before_end(tail, is_ended).strip()
    return ReplyFrame(
        thought,
        opened,
        prompt,
        closer,
        head if head.strip() else "",
        tail if tags.marker(tail) else "",
        is_ended,
    )
