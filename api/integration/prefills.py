"""Finds the start of the answer in a prompt that has been through a chat template."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ..constraints import Constraint
from ..sampler.errors import UsageError
from ..sampler.spelling import Speller, shared_length

_QUESTION = [{"role": "user", "content": "?"}]


def turn_openings(tokenizer: Any) -> list[str]:
    """The texts with which the template opens the assistant's turn, longest first."""
    found = set()
    for thinking in (False, True):
        with suppress(Exception):  # A template is a program, and may raise anything.
            closed, opened = (
                tokenizer.apply_chat_template(
                    _QUESTION, tokenize=False, add_generation_prompt=opens, enable_thinking=thinking
                )
                for opens in (False, True)
            )
            shared = shared_length([*map(ord, closed)], [*map(ord, opened)])
            found.add(opened[shared:])
    return sorted(filter(str.strip, found), key=len, reverse=True)


def open_turn(tokenizer: Any, openings: list[str], prompt: list[int], speller: Speller) -> str:
    """What the assistant has written in a turn that the prompt leaves open."""
    if not openings:
        return ""
    known = [token for token in prompt if 0 <= token < len(speller.vocab)]
    text: str = tokenizer.decode(known, clean_up_tokenization_spaces=False)
    start = max((text.rfind(each) + len(each) for each in openings if each in text), default=None)
    turn = "" if start is None else text[start:]
    # An end of text has no bytes, so a turn that it has closed is not the prompt's last bytes.
    return turn if speller.bytes_of(known).endswith(turn.encode()) else ""


def as_prefill(turn: str, constraint: Constraint, speller: Speller) -> str:
    """`turn` if it begins the answer, and nothing if it only leads up to one."""
    if not turn or constraint.grammar is None:
        return ""
    state, taken = constraint.reach(speller.vocab, turn.encode())
    if taken == len(turn.encode()):
        return turn
    is_closed = any(name.encode() in turn.encode()[taken:] for name in speller.vocab.special_tokens)
    if is_closed or state.is_complete or not turn.encode()[:taken].strip():
        return ""
    raise UsageError(
        f"the assistant's turn starts like an answer, but breaks the constraint: {turn[:60]!r};"
        ' if the answer comes after it, pass prefill=""',
        "prompt",
    )
