import json
import re
import subprocess
import sys
from dataclasses import dataclass

import jsonschema
import pytest
from hypothesis import Phase, find, given, settings

from gramrail import Grammar, GrammarError
from gramrail.testing import from_grammar, from_schema, near_misses

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 1, "maxLength": 12},
        "age": {"type": "integer", "minimum": 18, "maximum": 150},
        "tags": {"type": "array", "items": {"enum": ["a", "b", "c"]}, "uniqueItems": True},
    },
    "required": ["name", "age"],
}
SCHEMAS = {
    "person": PERSON,
    "anything but null": {"not": {"type": "null"}},
    "decimal steps": {"type": "number", "multipleOf": 0.01, "exclusiveMinimum": 0, "maximum": 9},
    "narrow range": {"type": "number", "exclusiveMinimum": 0.1, "exclusiveMaximum": 0.2},
    "huge bounds": {"type": "integer", "minimum": 1e23, "maximum": 2e23},
    "odd": {"type": "integer", "not": {"multipleOf": 2}},
    "patterns": {"type": "string", "pattern": "^\\W\\D\\S+$", "maxLength": 5},
    "format": {"type": "string", "format": "date"},
    "tree": {
        "type": "object",
        "properties": {"next": {"$ref": "#"}, "leaf": {"type": "boolean"}},
        "additionalProperties": False,
        "minProperties": 1,
    },
    "exactly one": {"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    "some other member": {
        **PERSON,
        "not": {"additionalProperties": {"type": ["string", "number"]}},
    },
    "one of many": {
        "type": "object",
        "oneOf": [{"properties": {key: {"const": 1}, f"{key}2": {"const": 1}}} for key in "abcde"],
    },
    "condition": {**PERSON, "if": {"required": ["tags"]}, "then": {"required": ["x"]}},
    "few keys": {"type": "object", "propertyNames": {"pattern": "^[ab]$"}, "minProperties": 2},
    "keys of a dot": {"type": "object", "patternProperties": {"^.+$": {"type": "integer"}}},
    "distinct": {"type": "array", "items": {"enum": [1, 2, [3], {}]}, "uniqueItems": True},
    "tuple": {
        "type": "array",
        "prefixItems": [{"type": "integer"}, {"type": "string"}],
        "contains": {"const": 7},
        "minContains": 2,
    },
    "long": {"type": "array", "items": {"type": "integer"}, "minItems": 900},
}
STYLES = [{}, {"key_order": "declared", "whitespace": "spaced", "extra_keys": False}]


def drawn(strategy, count=40):
    values = []

    @settings(max_examples=count, phases=[Phase.generate])
    @given(strategy)
    def collect(value):
        values.append(value)

    collect()
    return values


def is_valid(schema, value):
    validator = jsonschema.Draft202012Validator
    return validator(schema, format_checker=validator.FORMAT_CHECKER).is_valid(value)


@pytest.mark.parametrize("name", SCHEMAS)
def test_every_value_is_valid(name):
    values = drawn(from_schema(SCHEMAS[name]), 12 if name == "long" else 40)
    assert len(set(map(repr, values))) >= 8
    assert [value for value in values if not is_valid(SCHEMAS[name], value)] == []


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "name", ["person", "some other member", "one of many", "few keys", "distinct", "tuple"]
)
def test_texts_keep_to_the_style(name, style):
    grammar = Grammar.from_json_schema(SCHEMAS[name], **style)
    assert [text for text in drawn(from_grammar(grammar)) if not grammar.accepts(text)] == []


def test_flexible_texts_vary_in_whitespace_and_escapes():
    texts = drawn(from_grammar(Grammar.from_json_schema({"const": ["é"]})), 100)
    assert all(json.loads(text) == ["é"] for text in texts)
    assert all(any(sign in text for text in texts) for sign in ("\n", "\\u00e9", "é"))


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", ["person", "decimal steps", "exactly one", "distinct"])
def test_near_misses_break_the_schema_and_many_are_well_formed(name, style):
    well_formed = []
    for text in drawn(near_misses(Grammar.from_json_schema(SCHEMAS[name], **style))):
        try:
            well_formed.append(json.loads(text))
        except json.JSONDecodeError:
            continue
    assert 10 <= len(well_formed) < 40
    assert [value for value in well_formed if is_valid(SCHEMAS[name], value)] == []


@pytest.mark.parametrize(
    ("is_bug", "expected"),
    [
        (lambda person: True, {"name": "0", "age": 18}),
        (lambda person: person["age"] > 100, {"name": "0", "age": 101}),
        (lambda person: "c" in person.get("tags", ()), {"name": "0", "age": 18, "tags": ["c"]}),
        (lambda person: len(person["name"]) == 12, {"name": "0" * 12, "age": 18}),
    ],
)
def test_failures_shrink(is_bug, expected):
    assert find(from_schema(PERSON), is_bug, settings=settings(max_examples=1000)) == expected


def test_near_misses_step_just_past_the_bounds():
    texts = drawn(near_misses(Grammar.from_json_schema(PERSON, whitespace="compact")), 300)
    for sign in (r'"age":17\b', r'"age":151\b', r'"name":""', r'"name":"[^"\\]{13}"'):
        assert any(re.search(sign, text) for text in texts), sign


def test_options_reach_the_grammar():
    schema = {"type": "object", "properties": {"a": {"$ref": "urn:one"}}}
    values = drawn(from_schema(schema, extra_keys=False, refs={"urn:one": {"const": 1}}))
    assert {json.dumps(value) for value in values} == {"{}", '{"a": 1}'}


def test_a_python_type_gives_instances():
    @dataclass
    class Point:
        x: int

        def __post_init__(self):
            if self.x % 3 == 1:
                raise ValueError("refused")

    points = drawn(from_schema(Point))
    assert all(type(point) is Point and point.x % 3 != 1 for point in points)


def test_an_unsatisfiable_schema_is_refused_at_once():
    with pytest.raises(GrammarError, match="unsatisfiable"):
        from_schema({"type": "string", "minLength": 2, "maxLength": 1})


def test_no_model_library_is_loaded():
    code = (
        "import sys, gramrail, hypothesis;"
        "hypothesis.find(gramrail.testing.from_schema({'type': 'array'}), len,"
        " settings=hypothesis.settings(database=None));"
        "sys.exit('torch' in sys.modules or 'transformers' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
