"""Gives the model's own answer, or raises.

The loops always finish a valid text, and stream only what the model wrote of it. Whether the rest
is handed over is decided here: an answer that was wrapped up, or that validators refuse, is asked
for again, or raised as an `OutputError`, unless the call takes a best effort.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterable
from dataclasses import fields, replace
from functools import partial
from typing import cast

from ..grammar import LimitError
from ..sampler.checking.check import Built, Fault, excerpt
from ..sampler.checking.checker import given_value
from ..sampler.checking.json_values import values_of
from ..sampler.errors import OutputError, UsageError
from ..sampler.options import Options
from ..sampler.results import Pieces, Result, Stats, Stream
from .constraints import Constraint
from .turns import Turn
from .writer import Request, Writer

Decode = Callable[[Request], Pieces]

_QUOTED_CHARACTERS = 400
_LINE_BREAKS = re.compile(r"\s*[\r\n]\s*")
_OF_THE_LAST_TRY = ("prompt_tokens", "reused_tokens", "tokens", "forced_tokens", "drafted_tokens")


def own_answer(writer: Writer, request: Request, options: Options, decode: Decode) -> Pieces:
    """The pieces of the whole turn. While a try may yet be refused, they are held back."""
    validators, earlier = writer.constraint.validators, None
    for left in range(options.retries, -1, -1):
        holds = left > 0 or not (validators is None or request.steers or validators.may_see_filler)
        whole, shown = yield from _relayed(decode(request), holds)
        whole = replace(whole, stats=_with_earlier(whole.stats, earlier))
        try:
            whole = whole if request.steers else _accepted(writer, request, whole)
            break
        except OutputError as error:
            error.result = writer.turn.finish(whole)
            if not left:
                raise
            written, earlier = whole._unfinished or whole.text, whole.stats
            try:
                again = replace(options, retries=left - 1)
                request = writer.ask_again(request, written, error.complaint, again)
            except LimitError:  # The longer prompt leaves no room.
                raise error from None
    if rest := whole.text[shown:]:
        yield rest
    return whole


def filled_gaps(
    constraint: Constraint,
    options: Options,
    fill: Callable[[Constraint], Result],
    around: tuple[str, str] = ("", ""),
) -> Result:
    """For `complete` and `infill`, whose budget is an ordinary ending. Validators steer only a
    best effort, or a text that the budget closed."""
    if options.retries:
        raise UsageError("needs a conversation to ask again in, which gaps do not have", "retries")
    result = fill(constraint.without_validators())
    try:
        return validated(constraint, result, result.text.join(around))
    except OutputError:
        if result.finish_reason == "stop" and not options.best_effort:
            raise
    return replace(fill(constraint), finish_reason="closed")


def validated(constraint: Constraint, result: Result, text: str) -> Result:
    """`result`, whose whole is `text`, with the value that any validators have built."""
    try:
        built = built_value(constraint, text)
    except OutputError as error:
        error.result = result
        raise
    return result if built is None else replace(result, _parse=partial(given_value, built.value))


def built_value(constraint: Constraint, text: str) -> Built | None:
    """Raises if validators refuse the text."""
    validators = constraint.validators
    found = None if validators is None else validators.examine(text)
    if not isinstance(found, Fault):
        return found
    quoted = text if len(text) <= _QUOTED_CHARACTERS else f"…{text[-_QUOTED_CHARACTERS:]}"
    raise OutputError(
        f"refused the answer ({found.reason}); the model wrote {_LINE_BREAKS.sub(' ', quoted)}",
        validators.name if validators else None,
        complaint=f"That answer was refused ({found.reason}). Correct it, and answer again.",
    )


def overrun(turn: Turn, written: str, room: str, remedy: str) -> OutputError:
    """`written` is the model's own text, which did not end within `room`."""
    answer = turn.answer_in(written) if turn.is_json else None
    values = values_of(answer or "")
    ends = (None, len(answer or ""))
    path = next((each.path for each in reversed(values) if each.end in ends), ())
    return OutputError(
        f"the answer does not fit {room}, and breaks off at {excerpt(written)}; {remedy}, or ask"
        " for a valid wrap-up with best_effort=True (--best-effort)",
        "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in path) or None,
        complaint=f"That answer was cut off, since it does not fit {room}. Give a shorter one.",
    )


def all_answers(streams: Iterable[Stream], name: str) -> list[Result]:
    """Every stream is run to its end before any failure is raised."""
    outcomes = [stream._outcome() for stream in streams]
    errors = {row: each for row, each in enumerate(outcomes) if isinstance(each, OutputError)}
    if not errors:
        return cast("list[Result]", outcomes)
    row, first = next(iter(errors.items()))
    others = f" ({len(errors):,} of {len(outcomes):,} failed)" if len(errors) > 1 else ""
    error = OutputError(
        first.cause + others,
        ", ".join(filter(None, (f"{name}[{row}]", first.place))),
        result=first.result,
    )
    error.results = [each.result if isinstance(each, OutputError) else each for each in outcomes]
    error.errors = errors
    raise error


def _accepted(writer: Writer, request: Request, whole: Result) -> Result:
    written = whole.text if whole._unfinished is None else whole._unfinished
    if whole.finish_reason == "closed" and not writer.turn.may_be_cut(written):
        raise overrun(writer.turn, written, request.room, request.remedy)
    return validated(writer.constraint, whole, whole.text)


def _relayed(pieces: Pieces, holds: bool) -> Generator[str, None, tuple[Result, int]]:
    """Also counts the characters passed on. Empty pieces, which mark a wait, always are."""
    shown = 0
    while True:
        try:
            piece = next(pieces)
        except StopIteration as end:
            return end.value, shown
        if not (holds and piece):
            shown += len(piece)
            yield piece


def _with_earlier(stats: Stats, earlier: Stats | None) -> Stats:
    if earlier is None:
        return stats
    summed = {
        each.name: getattr(stats, each.name) + getattr(earlier, each.name)
        for each in fields(Stats)
        if each.name not in (*_OF_THE_LAST_TRY, "drafting", "first_token_seconds")
    }
    summed["retries"] += 1
    return replace(stats, first_token_seconds=earlier.first_token_seconds, **summed)
