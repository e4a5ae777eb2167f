"""Answers batches of rows with one model. A row's failure becomes its `error`.

A row's seed comes from the job's seed and the row's index alone. Shared passes and the automatic
drafts take the same numbers from it as plain decoding, so a row's draw does not depend on its
company. Other drafts may take more, and run only on rows that are alone; see `batch_size_for`.
"""

from __future__ import annotations

import os
import re
from collections import abc
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..grammar import DEFAULT_LIMITS, GramrailError
from ..grammar_object import Grammar
from ..sampler.errors import ModelError, OutputError, UsageError, first_line
from ..sampler.options import CallOptions, Options, require_integer
from ..sampler.prompts import Prompt
from ..sampler.results import Result
from .row_schemas import RowSchemas
from .rows import Answered, Fields, JobError, lines_of, to_json
from .rows import InputRow as Row
from .source import InputFile as Source

if TYPE_CHECKING:
    from ..generator import Generator

_BATCH_SIZE = 16
_SEEDS_PER_JOB = 2**32
_NO_MEMORY = re.compile(r"MemoryError|out of memory|can't allocate memory|not enough memory")
"""torch has an error class for this only on some devices."""
_KEPT_SCHEMA_BYTES = DEFAULT_LIMITS.source_bytes // 64
"""A compiled schema takes some ten times as much memory as its text."""
_LEAST_SCHEMA_BYTES = 1024


@dataclass(frozen=True)
class Recipe:
    """All that a process needs to answer rows. It can be pickled."""

    open_generator: abc.Callable[[], Generator]
    options: CallOptions
    added: tuple[str, ...]
    schemas: RowSchemas


def added_fields(keywords: abc.Mapping[str, Any]) -> tuple[str, ...]:
    """Those that rows gain under these keywords of `Generator`."""
    optional = {"tool_calls": "tools", "reasoning": "reasoning"}
    asked = (name for name, key in optional.items() if keywords.get(key) not in (None, False))
    return ("value", *asked, "finish_reason", "error")


def batch_size_for(given: int | None, draft: str) -> int:
    """Shared passes take no drafts, so a draft that was asked for by name rules them out."""
    if given is not None:
        require_integer("--batch-size", given, least=1)
    if draft in ("auto", "none"):
        return given or _BATCH_SIZE
    if given not in (None, 1):
        cause = f"rows that share passes take no drafts; leave it out to use --draft {draft}"
        raise UsageError(cause, "--batch-size")
    return 1


class Answerer:
    def __init__(self, recipe: Recipe) -> None:
        """What would fail every row fails here, and if it can, before the weights are read."""
        self._recipe = recipe
        shared = recipe.open_generator()
        # Under a constraint of its own, no sampler carries what it learnt from row to row.
        self._generator = shared._under(shared._writer.given)
        self._generator._writer.prepare("", Options.from_call(recipe.options))
        _ = self._generator.model.hf_model
        self._grammars: dict[str, Grammar | None] = {}
        self._kept_bytes = 0

    def __call__(self, rows: list[Row]) -> Answered:
        answers: dict[int, Fields] = {}
        sound: list[tuple[Row, Grammar | None]] = []
        for row in rows:
            try:
                sound.append((row, self._checked_constraint(row)))
            except GramrailError as error:
                answers[row.index] = self._failure(error)
        if sound:
            answers.update(self._answer(sound))
        return [(row, answers[row.index]) for row in rows]

    def _answer(self, rows: list[tuple[Row, Grammar | None]]) -> dict[int, Fields]:
        """A batch that fails as a whole is halved until the row at fault stands alone.

        Other libraries' errors may be no fault of the row, so they never become its answer.
        """
        try:
            answers = self._answer_together(rows)
            return {row.index: answer for (row, _), answer in zip(rows, answers, strict=True)}
        except GramrailError as error:
            if isinstance(error, ModelError) and error.place:  # It names a model, not a row.
                raise
            if len(rows) == 1:
                return {rows[0][0].index: self._failure(error)}
        except Exception as error:
            gist = f"{type(error).__name__}: {first_line(error)}"
            if len(rows) == 1 or not _NO_MEMORY.search(gist):
                lines = lines_of([row for row, _ in rows])
                cause = f"cannot answer {lines} ({gist}); mend that, and run again to go on"
                raise JobError(cause) from error
        half = len(rows) // 2
        return self._answer(rows[:half]) | self._answer(rows[half:])

    def _answer_together(self, rows: list[tuple[Row, Grammar | None]]) -> list[Fields]:
        options: dict[str, Any] = dict(self._recipe.options)
        if (seed := options.get("seed")) is not None:
            options["seed"] = [seed * _SEEDS_PER_JOB + row.index for row, _ in rows]
        results: abc.Sequence[Result | None]
        errors: dict[int, OutputError] = {}
        try:
            results = self._generator.batch(
                [row.prompt for row, _ in rows],
                constraints=[constraint for _, constraint in rows],
                batch_size=len(rows),
                **options,
            )
        except OutputError as error:
            if not error.errors:
                raise
            results, errors = error.results, error.errors
        return [
            self._failure(errors[place])
            if result is None or place in errors
            else _fields(result, self._recipe.added)
            for place, result in enumerate(results)
        ]

    def _checked_constraint(self, row: Row) -> Grammar | None:
        if row.fault is not None:
            raise UsageError(row.fault)
        if row.prompt is None or (isinstance(row.prompt, str) and not row.prompt.strip()):
            raise UsageError("is empty", "prompt")
        Prompt.read(row.prompt)
        try:
            return None if row.schema is None else self._grammar(row.schema)
        except GramrailError as error:
            error.place = f"schema, {error.place}" if error.place else "schema"
            raise

    def _grammar(self, schema: str) -> Grammar | None:
        schemas = self._recipe.schemas
        if schema not in self._grammars:
            grammar, path = schemas.compile(schema), schemas.file_of(schema)
            size = max(path.stat().st_size if path else len(schema), _LEAST_SCHEMA_BYTES)
            if self._kept_bytes > _KEPT_SCHEMA_BYTES:
                self._grammars, self._kept_bytes = {}, 0
            self._grammars[schema] = grammar
            self._kept_bytes += size
        return self._grammars[schema]

    def _failure(self, error: GramrailError) -> Fields:
        """An output may be passed on, so it does not tell where our folders are."""
        message = re.sub(r"^(?:prompts|constraints)\[\d+\](?:, |(?=: ))", "", str(error))
        for folder in (self._recipe.schemas.folder, os.getcwd(), os.path.expanduser("~")):
            if len(Path(folder).parts) > 1:
                message = re.sub(rf"(?<![\w#]){re.escape(os.path.join(folder, ''))}", "", message)
        return {"error": to_json(f"prompt{message}" if message.startswith(":") else message)}


def answer_here(
    recipe: Recipe, source: Source, start: int, batch_size: int
) -> abc.Generator[Answered, None, None]:
    yield from map(Answerer(recipe), source.batches(start, batch_size))


def _fields(result: Result, names: tuple[str, ...]) -> Fields:
    """JSON is kept as the model wrote it, since a float would round its numbers."""
    calls = ", ".join(
        f'{{"name": {to_json(call.name)}, "arguments": {call._text}}}' for call in result.tool_calls
    )
    answer = to_json(result.value) if isinstance(result.value, str) else result.text.strip()
    known = {
        "value": f"[{calls}]" if calls else answer,
        "tool_calls": f"[{calls}]",
        "reasoning": to_json(result.reasoning),
        "finish_reason": to_json(result.finish_reason),
    }
    return {name: re.sub(r"[\r\n]", " ", text) for name, text in known.items() if name in names}
