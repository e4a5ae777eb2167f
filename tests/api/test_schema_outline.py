import datetime
from typing import Literal

from pydantic import BaseModel, Field

from gramrail.schema_outline import schema_note


class Part(BaseModel):
    made: datetime.date = Field(description="Day of\n  manufacture")
    size: Literal["S", "L"] | None
    prices: dict[str, float]
    parts: list["Part"]


def outline(schema):
    return schema_note(schema).partition("\n")[2]


def test_an_outline_has_keys_types_and_descriptions_but_no_choices():
    assert outline(Part.model_json_schema()) == (
        '{"made": string (date) /* Day of manufacture */, "size": string | null,'
        ' "prices": {string: number, ...}, "parts": [..., ...]}'
    )


def test_deep_levels_go_first_when_a_schema_is_large():
    wide = {"type": "object", "properties": {f"key{n}": {"type": "string"} for n in range(2000)}}
    assert outline({"properties": {"inner": wide}}) == '{"inner": object}'
    assert schema_note(wide) is None


def test_references_that_multiply_are_cut_short():
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 9} for n in range(500)}
    assert schema_note({"$ref": "#/$defs/d0", "$defs": levels}) is None
