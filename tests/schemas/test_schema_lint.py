import pytest

from gramrail.schemas.lint import lint_schema

DRAFT4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
STRING = {"type": "string"}


@pytest.mark.parametrize(
    ("schema", "place", "words"),
    [
        ({"items": {"max_length": 3}}, "#/items/max_length", '"maxLength"'),
        ({"items": {"tpye": "string"}}, "#/items/tpye", '"type"'),
        ({"type": "object", "requried": ["a"]}, "#/requried", '"required"'),
        ({"type": "object", "name": STRING}, "#/name", '"properties"'),
        ({"format": "datetime"}, "#/format", '"date-time"'),
        ({"format": "phone"}, "#/format", "not enforced"),
        ({"properties": {"name": {}}, "required": ["Name"]}, "#/required", '"name"'),
        ({**DRAFT4, "const": 1}, "#/const", "draft 4"),
        ({**DRAFT4, "$ref": "#/a", "minimum": 1}, "#/minimum", '"$ref"'),
        ({"type": "array", "maxLength": 3}, "#/maxLength", "strings"),
        ({"then": {}}, "#/then", '"if"'),
        ({"items": {}, "additionalItems": False}, "#/additionalItems", "not an array"),
        ({**DRAFT4, "nullable": True, **STRING}, "#/nullable", "draft 4"),
        ({"format": "url"}, "#/format", "only when a model writes"),
        ({"nullable": True, "enum": ["a"], **STRING}, "#/nullable", "null"),
        ({"$schema": "https://example.test/meta", **STRING}, "#/$schema", "no known draft"),
        ({"$defs": {"unused": {"minimum": "1"}}, **STRING}, "#/$defs/unused/minimum", "metaschema"),
        ({"$defs": {"unused": 1}, **STRING}, "#/$defs", "metaschema"),
        ({"title": 3, **STRING}, "#/title", "metaschema"),
        ({"name": "Ada", "age": 36}, "#", "no keyword"),
    ],
)
def test_each_slip_gives_one_finding(schema, place, words):
    (finding,) = lint_schema(schema)
    assert finding.place == place
    assert words in finding.message


@pytest.mark.parametrize(
    "schema",
    [
        True,
        {},
        {"properties": {"tpye": STRING, "format": STRING}, "default": {"requried": 1}},
        {"items": [STRING], "additionalItems": False, "minimum": 0, "exclusiveMinimum": True},
        {**DRAFT4, "minimum": 0, "exclusiveMinimum": True, "additionalProperties": False},
        {"type": "integer", "format": "int32", "x-maximum": 1, "nullable": True},
        {"nullable": True, "$ref": "#/a"},
        {"oneOf": [STRING, {"type": "null"}], "discriminator": {"propertyName": "kind"}},
    ],
)
def test_sound_schemas_give_none(schema):
    assert lint_schema(schema) == []
