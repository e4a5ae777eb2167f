"""Finds the start of the answer in a prompt: an open turn of a chat, or an open JSON value."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any

from ..calls.constraints import Constraint
from ..grammar import GramrailError
from ..sampler.content_parts import shaped
from ..sampler.encoding import TokenEncoder, shared_length
from ..sampler.errors import UsageError

_QUESTION = [{"role": "user", "content": "?"}]
_BRACKET = re.compile(rb"""(?<!["'])[{\[]""")
"""One in quotes is only being spoken of."""


def turn_openings(tokenizer: Any) -> list[str]:
    """The texts with which the template opens the assistant's turn, longest first."""
    found, question = set(), shaped(tokenizer, _QUESTION)
    for thinking in (False, True):
        with suppress(Exception):  # A template is a program, and may raise anything.
            closed, opened = (
                tokenizer.apply_chat_template(
                    question, tokenize=False, add_generation_prompt=opens, enable_thinking=thinking
                )
                for opens in (False, True)
            )
            shared = shared_length(closed, opened)
            # Some templates add nothing: what closes the user's turn opens the assistant's.
            found.add(opened[shared:] or opened.rpartition("?")[2].lstrip())
    return sorted(filter(str.strip, found), key=len, reverse=True)


def require_ending(prompt: list[int], prefill: str, encoder: TokenEncoder) -> None:
    if not encoder.bytes_of(_known(prompt, encoder)).endswith(prefill.encode()):
        raise UsageError(f"the prompt does not end with {prefill[-60:]!r}", "prefill")


def found_prefill(
    tokenizer: Any,
    openings: list[str],
    prompt: list[int],
    constraint: Constraint,
    encoder: TokenEncoder,
) -> str:
    """The end of the prompt if it begins the answer, and nothing if it only leads up to one."""
    if constraint.grammar is None:
        return ""
    known = _known(prompt, encoder)
    turn = open_turn(tokenizer, openings, known, encoder)
    if turn is None:
        plain = list(takewhile(encoder.vocab.tokens.__getitem__, reversed(known)))
        return _open_value(encoder.bytes_of(plain[::-1]), constraint, encoder)
    if not turn:
        return ""
    for text in (turn, turn.lstrip()):  # A template may put a blank before the answer.
        data = text.encode()
        state, taken = constraint.reach(encoder.vocab, data)
        if taken == len(data):
            return text
    is_closed = any(name.encode() in data[taken:] for name in encoder.vocab.special_tokens)
    if is_closed:
        return ""
    if state.is_complete or not taken:
        return _open_value(data, constraint, encoder)
    raise UsageError(
        f"the assistant's turn starts like an answer, but breaks the constraint: {turn[:60]!r};"
        ' if the answer comes after it, pass prefill=""',
        "prompt",
    )


def open_turn(
    tokenizer: Any, openings: list[str], prompt: list[int], encoder: TokenEncoder
) -> str | None:
    """What the assistant has written in a turn that the prompt leaves open, if it does."""
    prompt = _known(prompt, encoder)
    text: str = tokenizer.decode(prompt, clean_up_tokenization_spaces=False) if openings else ""
    start = max((text.rfind(each) + len(each) for each in openings if each in text), default=None)
    # An end of text has no bytes, so a turn that it has closed is not the prompt's last bytes.
    if start is None or not encoder.bytes_of(prompt).endswith(text[start:].encode()):
        return None
    return text[start:]


def _open_value(data: bytes, constraint: Constraint, encoder: TokenEncoder) -> str:
    """The longest end of `data` that is an unfinished object or array of the schema."""
    if constraint.grammar is None or not constraint.grammar._is_json_schema:
        return ""
    if constraint.loosened is not None:
        constraint = replace(constraint, loosened=cache(constraint.loosened))
    for bracket in _BRACKET.finditer(data):
        with suppress(GramrailError, UnicodeDecodeError):  # Then it is no start of an answer.
            rest = data[bracket.start() :]
            state, taken = constraint.reach(encoder.vocab, rest)
            if taken == len(rest) and not state.is_complete:
                return rest.decode()
    return ""


def _known(prompt: list[int], encoder: TokenEncoder) -> list[int]:
    size = len(encoder.vocab)
    return [token for token in prompt if 0 <= token < size]
