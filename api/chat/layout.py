"""One turn in one model's format: what the prompt must end in, and what the model may write."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from ..automata import Matcher, byte_vocabulary
from ..grammar_object import Grammar
from ..sampler.chat_template import Lead, template_source
from .framing import Framing
from .reading import Calls, WrittenCall
from .reasoning import Reasoning
from .templates import ChatTemplate
from .tools import Toolset

_BLANKS = " \n"


class TurnLayout:
    """`answer` is None for free text, and `tokenizer` for a prompt that is no chat."""

    def __init__(
        self,
        tokenizer: Any | None,
        eos_ids: Iterable[int],
        answer: Grammar | None,
        toolset: Toolset | None,
        reasoning: Reasoning | None,
        wants_tail: Callable[[], bool],
    ) -> None:
        source, with_tools = template_source(tokenizer), bool(toolset and toolset.offered)
        template = ChatTemplate(
            tokenizer if source else None, eos_ids, reasoning is not None, with_tools
        )
        self.thinks, self.request = False, None
        """Whether the template is told to think, or else what the model is told."""
        if reasoning is not None:
            reasoning = reasoning.under(template.frame.thought)
            self.thinks = reasoning.is_native or reasoning.is_known(source, template.tags.added)
            if source and not self.thinks:
                self.request = reasoning.request()
                template = ChatTemplate(tokenizer, eos_ids, False, with_tools)
        self.template, self._toolset, frame = template, toolset, template.frame
        self.is_bare = not (toolset or reasoning or (frame.tail and wants_tail()))
        """Whether the model writes the answer and nothing else."""
        head, tail = ("", "") if self.is_bare else (frame.head.lstrip(), frame.tail)
        gap = _gap(answer) if reasoning and not head else _BLANKS
        self.framing = Framing(reasoning, gap, head, tail, template.tags)
        ending = template.tags.from_last(frame.prompt).rstrip()
        self.lead = Lead(ending, frame.closer + frame.head * self.is_bare)
        self._has_prose = answer is None and not (toolset and toolset.must_call)
        self.calls: Calls | None = None
        if toolset is not None and toolset.callable:
            self.calls = Calls(template.tools.format, toolset, head if self._has_prose else None)
        if self.calls is not None and template.tools.is_foreign:
            warnings.warn(
                "the chat template's way of writing tool calls is not understood, so the model is"
                " asked for plain JSON, on which it may not have been trained",
                stacklevel=1,
            )

    def whole(self, answer: Grammar | None) -> Grammar:
        reply = self.framing.answer(answer or self.prose)
        if self.calls is not None and self._toolset is not None:
            calls, limits = self.calls.grammar, reply._limits
            reply = (
                calls if self._toolset.must_call else Grammar.choice(calls, reply, limits=limits)
            )
        return self.framing.turn(reply)

    @cached_property
    def prose(self) -> Grammar:
        """A free answer, for which no faulty call can pass."""
        form = self.template.tools.format if self._toolset else None
        if form is not None and not (form.marker or self.framing.head):
            return Grammar.from_regex(rf"(?s)(?!{form.start}).*")
        markers = (form and form.marker, self.template.tags.marker(self.framing.tail))
        return Grammar.free_text(without=filter(None, markers))

    @cached_property
    def call_start(self) -> re.Pattern[str] | None:
        """Matches a reply up to where it is seen to make calls."""
        if self.calls is None:
            return None
        form = self.calls.format
        after_prose = f"|(?s:.*?){re.escape(form.marker)}" * bool(self._has_prose and form.marker)
        return re.compile(form.start + after_prose)

    def begun(self, prefill: str) -> str:
        """A prefill with the markup that has to come before it."""
        reasoning, framing = self.framing.reasoning, self.framing
        lead = reasoning.opener * reasoning.must_open if reasoning else framing.head
        if not (prefill and lead) or prefill.lstrip().startswith(lead.strip()):
            return prefill
        is_call = not reasoning and self.calls and can_start(self.calls.grammar, prefill)
        return prefill if is_call and prefill.strip() else lead + prefill

    def warn_unless_ready(self, prompt: str) -> None:
        """Warns of a prompt, rendered by the caller, after which the model expects no answer."""
        frame = self.template.frame
        missing = self.lead.after(prompt)
        if frame.thought and frame.opened and prompt.rstrip().endswith(frame.opened):
            missing = missing or frame.thought.closer
        if missing and self.framing.reasoning is None:
            warnings.warn(
                f"the prompt ends where this model does not expect its answer: add {missing!r}"
                " to it, or pass reasoning=True",
                stacklevel=1,
            )

    def answer_in(self, text: str) -> str | None:
        """The answer so far. None before it begins, and in a reply that may be making calls."""
        if (start := self.framing.reply_start(text)) is None:
            return None
        reply, head, tail = text[start:], self.framing.head, self.framing.tail
        if not reply.lstrip(_BLANKS).startswith(head):
            return None
        has_begun = self.call_start and self.call_start.match(reply)
        is_ended = tail and reply.endswith(tail)
        if self.calls and has_begun and not is_ended and can_start(self.calls.grammar, reply):
            return None
        return self.framing.split(text)[1]

    def calls_in(self, whole: str) -> list[WrittenCall]:
        start = self.framing.reply_start(whole)
        return [] if self.calls is None or start is None else self.calls.whole(whole, start)


def can_start(grammar: Grammar, text: str) -> bool:
    return Matcher(grammar, byte_vocabulary()).advance_bytes(data := text.encode()) == len(data)


def _gap(answer: Grammar | None) -> str:
    """The blanks with which no answer has to be able to begin."""
    if answer is None or answer._is_json_schema:
        return _BLANKS
    first = Matcher(answer, byte_vocabulary()).next_bytes()
    return "".join(blank for blank in _BLANKS if ord(blank) not in first)
