"""Reads the arguments of `Generator.batch`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict, cast

from ..chat.tools import ToolChoice
from ..grammar import GramrailError
from ..grammar_object import Grammar
from ..sampler.errors import UsageError
from ..sampler.options import CallOptions, Options
from ..sampler.prompts import PromptLike
from .constraints import Constraint, ConstraintKeywords, resolve_constraint

RowConstraint = Grammar | Mapping[str, Any] | None

_KEYWORDS = tuple(ConstraintKeywords.__annotations__)


class BatchOptions(TypedDict, total=False):
    """The keywords of a call, each with one value for all prompts or a list of one for each."""

    max_tokens: int | Sequence[int]
    temperature: float | Sequence[float]
    top_p: float | Sequence[float | None] | None
    top_k: int | Sequence[int | None] | None
    min_p: float | Sequence[float | None] | None
    top_h: float | Sequence[float | None] | None
    seed: int | Sequence[int | None] | None
    best_effort: bool | Sequence[bool]
    retries: int | Sequence[int]
    stop: str | Sequence[str] | Sequence[Sequence[str]] | None
    """A list of texts holds for every prompt, and a list of such lists has one for each."""
    repetition_penalty: float | Sequence[float]
    presence_penalty: float | Sequence[float]
    frequency_penalty: float | Sequence[float]
    logit_bias: Mapping[int, float] | Sequence[Mapping[int, float] | None] | None
    logprobs: int | Sequence[int | None] | None
    timeout: float | Sequence[float | None] | None
    grounded: bool | str | Sequence[str] | Sequence[bool | Sequence[str]]
    tool_choice: ToolChoice | Sequence[ToolChoice | None] | None


def read_rows(
    prompts: Iterable[PromptLike],
    constraints: Iterable[RowConstraint] | None,
    options: BatchOptions,
) -> list[tuple[PromptLike, Constraint | None, ToolChoice | None, Options]]:
    sources = _listed("prompts", prompts)
    count = len(sources)
    resolved = row_constraints([None] * count if constraints is None else constraints, count)
    choice: Any = options.pop("tool_choice", None)
    choices = _listed("tool_choice", choice, count) if _is_list(choice) else [choice] * count
    return list(zip(sources, resolved, choices, _row_options(options, count), strict=True))


def row_constraints(
    constraints: Iterable[RowConstraint], count: int | None = None
) -> list[Constraint | None]:
    given = _listed("constraints", constraints, count)
    return [_row_constraint(each, f"constraints[{row}]") for row, each in enumerate(given)]


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Puts a row's place before that of any error."""
    try:
        yield
    except GramrailError as error:
        error.place = place if error.place in (None, "", "prompt") else f"{place}, {error.place}"
        raise


def _listed(name: str, values: Any, count: int | None = None) -> list[Any]:
    if not _is_list(values):
        raise UsageError(f"must be a list, not {type(values).__name__}", name)
    found = list(values)
    if count not in (None, len(found)):
        raise UsageError(f"needs one entry for each of {count} prompts, not {len(found)}", name)
    return found


def _row_options(options: BatchOptions, count: int) -> list[Options]:
    shared = {name: value for name, value in options.items() if not _is_per_row(name, value)}
    Options.from_call(cast(CallOptions, shared))
    own = {name: _listed(name, each, count) for name, each in options.items() if name not in shared}
    settings = []
    for row in range(count):
        values = shared | {name: own[name][row] for name in own}
        with naming(f"prompts[{row}]"):
            settings.append(Options.from_call(cast(CallOptions, values)))
    return settings


def _row_constraint(given: RowConstraint, place: str) -> Constraint | None:
    if given is None:
        return None
    if isinstance(given, Grammar):
        return resolve_constraint(grammar=given)
    if not isinstance(given, Mapping) or not set(given).issubset(_KEYWORDS):
        raise UsageError(
            f"must be a Grammar, None, or a dict with one of {', '.join(_KEYWORDS)},"
            f' as in {{"schema": ...}}, not {given!r:.60}',
            place,
        )
    with naming(place):
        return resolve_constraint(**given)


def _is_per_row(name: str, value: Any) -> bool:
    if name in ("stop", "grounded") and isinstance(value, Sequence):
        return not all(isinstance(each, str) for each in value)
    return _is_list(value)


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
