"""Reads JSON Lines. A line that is no JSON object is a faulty row that holds its text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

from .prompting import Prompting
from .rows import Fields, InputRow, JobError, listed, spellings, to_json

UNCONVERTED = json.JSONDecoder(parse_int=len, parse_float=len)
"""Checks and skips JSON, even with numbers that are too long for Python."""

_PUNCTUATION = re.compile(r"[\s,:]*")


def read_json_rows(
    lines: Iterable[str], name: str, prompting: Prompting, takes_schemas: bool
) -> Iterator[InputRow]:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if not line.isspace())
    for index, (number, line) in enumerate(numbered):
        if index == 0 and line.lstrip().startswith("["):
            raise JobError("holds a JSON array; write one object on each line instead", name)
        try:
            yield _row(index, number, members(line.strip()), prompting, takes_schemas)
        except (ValueError, RecursionError) as error:
            text = to_json(line.rstrip("\r\n"))
            yield InputRow(index, number, {"input_line": text}, fault=_explained(error))


def members(text: str) -> Fields:
    if not isinstance(UNCONVERTED.decode(text), dict):
        raise ValueError('a row is a JSON object, as in {"prompt": "…"}')
    fields: Fields = {}
    end = 1
    while text[start := _skip(text, end)] != "}":
        key, end = UNCONVERTED.raw_decode(text, start)
        if key in fields:
            raise ValueError(f"the field {key!r} appears twice")
        start = _skip(text, end)
        _, end = UNCONVERTED.raw_decode(text, start)
        fields[key] = text[start:end]
    return fields


def _skip(text: str, start: int) -> int:
    match = _PUNCTUATION.match(text, start)
    assert match is not None
    return match.end()


def _row(
    index: int, line: int, fields: Fields, prompting: Prompting, takes_schemas: bool
) -> InputRow:
    found = {column: spellings(column, fields) for column in prompting.columns}
    schemas = spellings("schema", fields) if takes_schemas else []
    for column, names in found.items():
        if not names:
            fault = f"there is no {to_json(column)} among the fields ({listed(fields)})"
            return InputRow(index, line, fields, fault=fault + prompting.advice(column))
    for names in (*found.values(), schemas):
        if len(names) > 1:
            return InputRow(index, line, fields, fault=f"only one of {listed(names)} can be used")
    schema = fields[schemas[0]] if schemas else "null"
    if schema.startswith('"'):
        schema = json.loads(schema).strip()
    texts = {column: fields[name] for column, (name,) in found.items()}
    if prompting.texts is None:
        prompt = json.loads(texts[prompting.columns[0]])
    else:
        prompt = prompting.filled({column: _as_cell(text) for column, text in texts.items()})
    return InputRow(index, line, fields, prompt, None if schema in ("", "null") else schema)


def _as_cell(text: str) -> str:
    return json.loads(text) if text.startswith('"') else "" if text == "null" else text


def _explained(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        cause = error.msg.removesuffix(" at")
        return (
            f"not valid JSON: {cause[0].lower()}{cause[1:]} at column {error.colno};"
            " each row is one object on one line"
        )
    return "the JSON nests too deeply" if isinstance(error, RecursionError) else str(error)
