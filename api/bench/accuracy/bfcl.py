"""Single calls from the Berkeley Function Calling Leaderboard, judged like its AST check."""

from __future__ import annotations

import json
import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...grammar import GramrailError
from ...grammar.pointers import escape_step
from .examples import Example, Marks, closed_object, dealt

_QUESTIONS = "BFCL_v4_simple_python.json"
_ANSWERS = "possible_answer"
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_MAY_BE_ABSENT = ""


@dataclass(frozen=True)
class CallExample(Example):
    """Its `schema` is that of a whole call, and its `answer` lists each argument's right values."""

    tool: dict[str, Any]

    @property
    def constraint(self) -> dict[str, Any]:
        return {"tools": [self.tool], "tool_choice": "required", "parallel_tool_calls": False}

    def mark(self, value: Any) -> Marks:
        call = value[0] if isinstance(value, list) and len(value) == 1 else value
        if not isinstance(call, dict) or call.get("name") != self.tool["name"]:
            return Marks({}, False)
        arguments = call.get("arguments", call.get("parameters"))
        if not isinstance(arguments, dict):
            return Marks({}, False)
        fields = {
            f"/0/arguments/{escape_step(key)}": _is_among(given, self.answer.get(key, []))
            for key, given in arguments.items()
        }
        has_required = arguments.keys() >= set(self.tool["parameters"].get("required", ()))
        return Marks(fields, has_required and _fits(arguments, self.answer))


def bfcl_examples(folder: Path, seed: int) -> list[Example]:
    answers = min(folder.rglob(f"{_ANSWERS}/{_QUESTIONS}"), default=None)
    if answers is None:
        raise GramrailError(f"found no {_ANSWERS}/{_QUESTIONS} of BFCL", "PATH")
    try:
        truths = {record["id"]: record["ground_truth"][0] for record in _records(answers)}
        questions = _records(answers.parents[1] / _QUESTIONS)
        examples = [_example(question, truths[question["id"]]) for question in questions]
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise GramrailError(f"is not a file of BFCL: {error!r}", _QUESTIONS) from error
    return dealt([examples], random.Random(seed))


def _records(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _example(question: dict[str, Any], truth: dict[str, Any]) -> Example:
    (function,), (answer,) = question["function"], truth.values()
    parameters = _as_json_schema(function["parameters"])
    arguments = parameters | {"additionalProperties": False}
    members = {"name": {"const": function["name"]}, "arguments": arguments}
    schema, tool = closed_object(members, members), function | {"parameters": parameters}
    return CallExample(question["id"], "", question["question"][0], schema, answer, tool)


def _as_json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """BFCL names types as Python does."""
    schema = schema | {"type": _JSON_TYPES.get(schema["type"], schema["type"])}
    if "items" in schema:
        schema["items"] = _as_json_schema(schema["items"])
    if members := schema.get("properties"):
        schema["properties"] = {key: _as_json_schema(each) for key, each in members.items()}
    return schema


def _is_among(given: Any, possible: Any) -> bool:
    options = possible if isinstance(possible, list) else [possible]
    return any(_fits(given, option) for option in options)


def _fits(given: Any, option: Any) -> bool:
    match given, option:
        case dict(), dict():
            absent = [possible for key, possible in option.items() if key not in given]
            return all(_is_among(_MAY_BE_ABSENT, possible) for possible in absent) and all(
                _is_among(each, option.get(key, [])) for key, each in given.items()
            )
        case list(), list():
            return len(given) == len(option) and all(map(_fits, given, option))
        case str(), str():
            return _standardised(given) == _standardised(option)
        case list(), str():
            return not given and option == _MAY_BE_ABSENT
    # An integer may stand for a float, but not the reverse.
    is_typed = type(given) is type(option) or (type(given), type(option)) == (int, float)
    return is_typed and bool(given == option)


def _standardised(text: str) -> str:
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')
