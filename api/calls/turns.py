"""Lays out the model's turn for one tokenizer: any reasoning, and then calls or the answer.

The whole turn is one grammar, so every loop writes it as it would any other text. The text is
taken apart afterwards, which is exact, since the grammar has allowed it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

from ..automata import Matcher, byte_vocabulary
from ..automata.text import choices_language, regex_language
from ..chat.conversation import has_tool_messages, with_tools
from ..chat.formats import CallFormat
from ..chat.partial_values import GrowingJson, GrowingText, GrowingValue, with_values
from ..chat.reading import GrowingReply, WrittenCall, read_calls, written_calls
from ..chat.templates import ToolTemplate, read_template, template_source
from ..chat.validating import CallValidators
from ..constraints.composition import is_free_text
from ..grammar_object import Grammar
from ..sampler.budget.completions import shortest_completion
from ..sampler.checking.check import Check
from ..sampler.checking.json_values import pointer_of, values_of
from ..sampler.checking.parts import OfAnswer
from ..sampler.checking.quoted_fields import GroundedStrings, require_keys
from ..sampler.checking.quotes import Quote
from ..sampler.closers import Kind
from ..sampler.encoding import TokenEncoder
from ..sampler.errors import UsageError
from ..sampler.fields import Part
from ..sampler.prompts import Prompt
from ..sampler.protocols import State
from ..sampler.queries import Task, relayed
from ..sampler.results import Result
from ..sampler.thinking import Thinking
from ..sampler.trimming import Trimmed
from ..sampler.turn_shape import TurnShape
from .constraints import Constraint

_BLANKS = " \n"


class Turn:
    """Without tools and reasoning, `constraint` is the one given, and only streams change."""

    def __init__(self, given: Constraint, tokenizer: Any, chat: bool = True) -> None:
        self._answer, self._toolset, self._reasoning = given, given.toolset, given.reasoning
        self._tokenizer, self._chat = tokenizer, chat
        self.is_json = given.grammar is not None and given.grammar._is_json_schema
        self._calls: Grammar | None = None
        self.constraint = given
        """That of the whole turn."""
        if self._toolset is None and self._reasoning is None:
            return
        if self._toolset is not None and self._toolset.callable:
            with_prose = given.grammar is None and not self._toolset.must_call
            self._calls = self._template.format.calls(self._toolset, with_prose)
        loosened = given.loosened
        self.constraint = replace(
            given,
            grammar=self._whole(given.grammar),
            parse=self._value,
            loosened=(lambda: self._whole(loosened())) if loosened else None,
            checks=self._checks(given.checks),
            toolset=None,
            reasoning=None,
        )

    def framed(self, prompt: Prompt) -> Prompt:
        """The prompt with the tools, earlier calls, and leave to reason."""
        prompt = replace(prompt, grammar=self.constraint.grammar)
        if self._toolset is not None or has_tool_messages(prompt):
            prompt = with_tools(prompt, self._template, self._toolset)
        if self._reasoning is None:
            return prompt
        source = template_source(self._tokenizer)
        if self._reasoning.is_known(source, getattr(self._tokenizer, "added_tokens_encoder", ())):
            return replace(prompt, thinking=True)
        return prompt.with_note(self._reasoning.request()) if source and self._chat else prompt

    def note(self, outline: str) -> str | None:
        """What to say of the schema, given what would be said if there were no tools."""
        if self._calls is None:
            return outline
        assert self._toolset is not None
        return None if self._toolset.must_call else f"If you call no tool: {outline}"

    def budgeted(
        self, state: State, encoder: TokenEncoder, prefill: bytes, total: int | None
    ) -> State:
        """`state`, after `prefill`, with no more of `total` tokens spent on reasoning than its
        share, and none on whitespace after a JSON answer."""
        state = self._thinking(state, encoder, prefill, total)
        return Trimmed(state, encoder.vocab) if self.is_json else state

    def _thinking(
        self, state: State, encoder: TokenEncoder, prefill: bytes, total: int | None
    ) -> State:
        if self._reasoning is None:
            return state
        tokens = self._reasoning.max_tokens
        if total is not None:
            shortest = encoder.fewest(shortest_completion(state) or b"", state) or ()
            tokens = self._reasoning.budget(total, len(shortest))
        if tokens is None:
            return state
        return Thinking(state, encoder, self._reasoning.until.encode(), tokens, prefill)

    def answer_in(self, start: str) -> str | None:
        """The answer so far. None during reasoning, and in a reply that may be making calls."""
        if self._reasoning is not None and self._reasoning.until not in start:
            return None
        text = self.split(start)[1]
        if self._calls is not None and (self._template.format.marker or "{") in text:
            return None if _can_start(self._calls, text.encode()) else text
        return text

    @cached_property
    def shape(self) -> TurnShape | None:
        """None if the turn has no values that a mask could bend."""
        grammar, calls = self._answer.grammar, None
        is_text = grammar is not None and grammar._recipe[0] in (regex_language, choices_language)
        if self._calls is not None:
            form = self._template.format
            openers = "|".join(map(re.escape, form.openers))
            start = (
                f"(?s:.*?){re.escape(form.marker)}"
                if form.marker
                else rf"(?=\s*(?:{openers})\s*\{{)"
            )
            calls = re.compile(start.encode())
        elif not (self.is_json or is_text):
            return None
        after = self._reasoning.until.encode() if self._reasoning else b""
        return TurnShape("json" if self.is_json else "text" if is_text else None, after, calls)

    def grounding(self, source: str, fields: bool | tuple[str, ...]) -> tuple[Check, ...]:
        """Holds the turn's free strings, or those under these keys, to spans of `source`."""
        quote, grammar, whole = Quote(source, "word"), self._answer.grammar, self.constraint.grammar
        names = fields if isinstance(fields, tuple) else ()
        if self.shape is None or self.shape.answer == "text":
            if names:
                raise UsageError("can name keys only beside a schema or tools", "grounded")
            is_listed = grammar is not None and grammar._recipe[0] is choices_language
            return () if is_listed else (OfAnswer(quote, self.answer_in),)
        assert whole is not None
        tools = [each.arguments for each in self._toolset.callable] if self._toolset else []
        require_keys(names, [each.json_schema for each in (grammar, *tools) if each], "grounded")
        return (GroundedStrings(quote, names, whole, self.shape.origin),)

    def parts(self, whole: str) -> list[Part]:
        """The values of a finished turn, in order. An answer that is no JSON is one."""
        start = len(whole) - len(self.split(whole)[1])
        documents = [
            (f"/{number}/arguments", call.start, call.arguments)
            for number, call in enumerate(self._calls_in(whole))
        ]
        if not documents and not self.is_json:
            return [Part("", len(whole[:start].encode()), len(whole.encode()), "text")]
        sizes, parts = [0, *accumulate(len(each.encode()) for each in whole)], []
        for root, offset, text in documents or [("", start, whole[start:])]:
            for value in values_of(text):
                written, pointer = text[value.start : value.end], root + pointer_of(value.path)
                is_full = written[0] in "[{" and bool(written[1:-1].strip())
                kind: Kind | None = None if is_full else "string" if written[0] == '"' else "bare"
                first = offset + value.start
                parts.append(Part(pointer, sizes[first], sizes[first + len(written)], kind))
        return parts

    def may_be_cut(self, start: str) -> bool:
        """Whether `start` is free text, for which the budget is an ordinary ending."""
        grammar = self._answer.grammar
        is_free = not self._answer.checks and (grammar is None or is_free_text(grammar._recipe))
        if self._toolset is None:
            return is_free
        return is_free and not self._toolset.must_call and self.answer_in(start) is not None

    def finish(self, whole: Result) -> Result:
        """The result of the whole turn, as users see it."""
        if self.constraint is self._answer:
            return whole
        reasoning, text = self.split(whole.text)
        calls = self._calls_reader(text)
        # A loop that has validated the value hands it over in a parser of its own.
        parse = (calls or self._answer.parse) if whole._parse == self._value else whole._parse
        return replace(whole, text=text, reasoning=reasoning, _parse=parse, _has_calls=bool(calls))

    def present(self, whole: Task[Result], is_streamed: bool) -> Task[Result]:
        """The answer's pieces, each with its value."""
        if is_streamed:
            if self._reasoning is not None:
                whole = relayed(whole, self._reasoning.skipper(self._gap))
            whole = with_values(whole, self._growth, self.is_json)
        return self.finish((yield from whole))

    @cached_property
    def _template(self) -> ToolTemplate:
        if self._chat and template_source(self._tokenizer):
            return read_template(self._tokenizer, with_tools=self._toolset is not None)
        return ToolTemplate(CallFormat())

    @cached_property
    def _gap(self) -> str:
        """The blanks that may part the reasoning from the answer without being the answer's."""
        if self._answer.grammar is None or self.is_json:
            return _BLANKS
        first = Matcher(self._answer.grammar, byte_vocabulary()).next_bytes()
        return "".join(blank for blank in _BLANKS if ord(blank) not in first)

    def _whole(self, answer: Grammar | None) -> Grammar:
        toolset, calls = self._toolset, self._calls
        if answer is None:
            answer = Grammar.free_text() if toolset is None else self._template.format.prose()
        limits = answer._limits
        if toolset is not None and calls is not None:
            answer = calls if toolset.must_call else Grammar.choice(calls, answer, limits=limits)
        return answer if self._reasoning is None else self._reasoning.before(answer, self._gap)

    def _checks(self, given: Sequence[Check]) -> tuple[Check, ...]:
        """The checks of the whole turn: those `given` for the answer, and the tools' validators."""
        stepwise = tuple(OfAnswer(each, self.answer_in) for each in given if not each.is_final)
        final: Check | None = next(
            (OfAnswer(each, self.answer_in) for each in given if each.is_final), None
        )
        if (toolset := self._toolset) is not None:
            if stepwise and toolset.must_call:
                raise UsageError(
                    "holds the answer, but this tool_choice allows only calls", "check"
                )
            if any(tool.validators for tool in toolset.callable):
                final = CallValidators(toolset.callable, self._calls_in, final)
        return (*stepwise, final) if final else stepwise

    def split(self, whole: str) -> tuple[str | None, str]:
        return (None, whole) if self._reasoning is None else self._reasoning.split(whole, self._gap)

    def _calls_reader(self, text: str) -> Callable[[str], Any] | None:
        """None if the reply is an answer. One that could be either makes calls."""
        if self._toolset is None or self._calls is None or not self._calls.accepts(text):
            return None
        return partial(read_calls, self._template.format, self._toolset.callable)

    def _calls_in(self, whole: str) -> list[WrittenCall]:
        text = self.split(whole)[1]
        if self._calls_reader(text) is None:
            return []
        return list(written_calls(self._template.format, whole, len(whole) - len(text)))

    def _value(self, whole: str) -> Any:
        text = self.split(whole)[1]
        return (self._calls_reader(text) or self._answer.parse)(text)

    def _growth(self) -> GrowingValue:
        answer = GrowingJson() if self.is_json else GrowingText()
        if self._toolset is None or self._calls is None:
            return answer
        form, schema = self._template.format, self._answer.grammar
        leads = [
            opener + form.head(tool.name)
            for opener in form.openers
            for tool in self._toolset.callable
        ]
        if schema is not None and not self._toolset.must_call:
            leads = [lead for lead in leads if not _can_start(schema, lead.encode())]
        return GrowingReply(form, leads, answer)


def _can_start(grammar: Grammar, data: bytes) -> bool:
    return Matcher(grammar, byte_vocabulary()).advance_bytes(data) == len(data)
