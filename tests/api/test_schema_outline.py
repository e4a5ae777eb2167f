import datetime
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import gramrail
from gramrail.chat.outline import outline_of
from toy_models import reciting


class Part(BaseModel):
    made: datetime.date = Field(description="Day of\n  manufacture")
    size: Literal["S", "L"] | None
    prices: dict[str, float]
    parts: list["Part"]


def outline(schema):
    return outline_of(schema, lists_choices=True).note.partition("\n")[2]


def test_an_outline_has_keys_types_choices_and_descriptions():
    assert outline(Part.model_json_schema()) == (
        '{"made": string (date) /* Day of manufacture */, "size": "S" | "L" | null,'
        ' "prices": {string: number, ...}, "parts": [..., ...]}'
    )


def test_an_outline_marks_optional_keys_and_joins_what_all_of_holds():
    base = {"properties": {"id": {"type": "integer"}, "note": {"type": "string"}}}
    schema = {"allOf": [base, {"required": ["id"]}], "nullable": True}
    assert outline(schema) == '{"id": integer, "note"?: string} | null'


def test_deep_levels_go_first_when_a_schema_is_large():
    wide = {"type": "object", "properties": {f"key{n}": {"type": "string"} for n in range(2000)}}
    assert outline({"properties": {"inner": wide}}) == '{"inner"?: object}'
    assert outline_of(wide) is None


def test_references_that_multiply_are_cut_short():
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 9} for n in range(500)}
    assert outline_of({"$ref": "#/$defs/d0", "$defs": levels}) is None


@pytest.mark.parametrize(
    ("prompt", "show_schema", "expected"),
    [
        ("Is it red?", None, '{"hue"?: string}'),
        ('As in {"hue": "green"}: is it red?', None, ""),
        ("Is it red?", True, '{"hue"?: "red" | "green"}'),
    ],
)
def test_optional_keys_are_shown_without_examples_and_choices_on_request(
    prompt, show_schema, expected
):
    model, schema = reciting("{}"), {"properties": {"hue": {"enum": ["red", "green"]}}}
    gramrail.generate(prompt, model, schema=schema, show_schema=show_schema)
    shown = model.tokenizer.decode(model.hf_model.inputs[0])
    assert shown.partition("form:\n")[2].partition("<|turn|>")[0] == expected


class Move(BaseModel, populate_by_name=True):
    source: str = Field(alias="from")
    step_count: int = Field(1, alias="steps")


@pytest.mark.parametrize(
    ("python_type", "answer", "shown"),
    [
        (Decimal, "250.10", "number | string (decimal)"),
        (Annotated[Decimal, Field(gt=0, max_digits=5)], "250.10", "number | string (decimal)"),
        (datetime.datetime, '"2024-05-01T10:00"', "string (iso-date-time)"),
        (dict[Literal["a", "b"], int], '{"b": 1}', '{"a" | "b": integer, ...}'),
        (dict[int, bool], '{"1": true}', "{string (int-text): boolean, ...}"),
        (Move, '{"source": "a"}', '{"from": string, "steps"?: integer}'),
    ],
)
def test_a_python_type_is_shown_as_it_is_read(python_type, answer, shown):
    model = reciting(answer)
    assert gramrail.generate("Hi", model, schema=python_type, show_schema=True).text == answer
    assert f"form:\n{shown}" in model.tokenizer.decode(model.hf_model.inputs[0])
