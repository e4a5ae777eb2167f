"""Schemas whose masks need reasoning: what is offered, and what the shortest ending is."""

import itertools
import json
import pickle
import random

import jsonschema
import pytest

from gramrail import Grammar, GrammarError, LimitError, Limits, Matcher
from gramrail.automata import byte_vocabulary
from gramrail.calls.constraints import resolve_constraint

WRITING = {"key_order": "declared", "whitespace": "spaced", "extra_keys": False}
TWO_WORDS = {"type": "array", "uniqueItems": True, "items": {"enum": ["ab", "ac"]}}
ONE_FLAG = {"properties": {"a": {"type": "boolean"}}, "additionalProperties": False}


def after(schema, prefix, **style):
    matcher = Matcher(Grammar.from_json_schema(schema, **style), byte_vocabulary())
    assert matcher.advance_bytes(prefix.encode()) == len(prefix.encode())
    return matcher


@pytest.mark.parametrize(
    ("schema", "prefix", "offered"),
    [
        (TWO_WORDS, '["ab","a', "c"),
        (TWO_WORDS, '["ab","ac"', "]"),
        ({"uniqueItems": True, "items": ONE_FLAG}, '[{"a":true},{"a":', "f"),
        ({"not": {"uniqueItems": True}, "maxItems": 2}, '["x","', "x"),
        ({"contains": {"const": 7}, "maxItems": 2}, "[1,", "7"),
        (
            {"prefixItems": [{"enum": [1, 2]}, {"const": 1}], "minItems": 2, "uniqueItems": True},
            "[",
            "2",
        ),
        ({"propertyNames": {"enum": ["a", "b"]}}, '{"a":0,"', "b"),
        ({"propertyNames": {"enum": ["a"]}}, '{"a":null', "}"),
        ({"required": ["z"], "maxProperties": 2}, '{"a":0,"', "z"),
        ({"properties": {"a": {"not": {}}, "b": {}}, "additionalProperties": False}, '{"', "b"),
        (
            {
                "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
                "propertyNames": {"enum": ["a", "b"]},
            },
            '{"a":null',
            "}",
        ),
        (
            {
                "if": {"properties": {"k": {"const": 1}}},
                "then": {"properties": {"v": {"type": "null"}}},
            },
            '{"k":1,"v":',
            "n",
        ),
        ({"type": "string", "pattern": "^[ab]*cd$", "maxLength": 3}, '"a', "c"),
    ],
)
def test_only_what_can_be_finished_is_offered(schema, prefix, offered):
    assert after(schema, prefix, whitespace="compact").next_bytes() == offered.encode()


@pytest.mark.parametrize("repeat", ['"a"', r'"\u0061"'])
@pytest.mark.parametrize("schema", [{}, {"properties": {"a": {}}}, {"not": {"maxProperties": 0}}])
def test_a_key_cannot_come_twice_however_it_is_spelled(schema, repeat):
    grammar = Grammar.from_json_schema(schema)
    assert grammar.accepts(f'{{"b":1,{repeat}:2}}')
    assert not grammar.accepts(f'{{"a":1,{repeat}:2}}')


@pytest.mark.parametrize(
    ("schema", "text", "valid"),
    [
        ({"properties": {"a": {}, "b": {}}}, '{"a": 1, "b": 2}', True),
        ({"properties": {"a": {}, "b": {}}}, '{"b": 1, "a": 2}', False),
        ({"properties": {"a": {}}}, '{"a":1}', False),
        ({"properties": {"a": {}}}, '{"c": 1}', False),
        ({"properties": {"a": {}}, "additionalProperties": True}, '{"a": 1, "c": 1}', True),
        ({"properties": {"a": {}}, "patternProperties": {"^c": {}}}, '{"c": 1}', True),
        ({"properties": {"a": {}}, "minProperties": 2}, '{"a": 1, "c": 1}', True),
        (
            {"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]},
            '{"a": 1, "b": 2}',
            True,
        ),
        ({"contains": {"properties": {"a": {"const": 1}}}}, '[{"a": 1, "b": 2}]', True),
        (
            {"if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["b"]}},
            '{"a": 1, "b": 2, "c": 3}',
            True,
        ),
        ({"type": "object"}, '{"any": {"key": []}}', True),
    ],
)
def test_the_writing_profile(schema, text, valid):
    assert Grammar.from_json_schema(schema, **WRITING).accepts(text) == valid


def test_the_writing_profile_forces_keys_and_punctuation():
    schema = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    assert after(schema, "", **WRITING).forced_bytes() == b'{"name": "'


@pytest.mark.parametrize(
    ("schema", "first"),
    [
        ({"required": ["a"]}, b"{"),
        ({"items": {"const": 1}}, b"["),
        ({"type": ["null", "object"]}, b"n{"),
    ],
)
def test_a_bare_schema_with_no_type_writes_the_container_that_it_describes(schema, first):
    grammar = pickle.loads(pickle.dumps(resolve_constraint(schema).grammar))
    assert Matcher(grammar, byte_vocabulary()).next_bytes().lstrip() == first


def test_a_bare_schema_that_constrains_nothing_is_warned_about(caplog):
    resolve_constraint({"title": "Anything"})
    assert not caplog.text
    resolve_constraint({"name": "string"})
    assert "allows any JSON value" in caplog.text and "'name'" in caplog.text


def test_many_distinct_objects():
    items = [{"id": i % 7, "name": f"n{i % 5}"} for i in range(35)]
    properties = {"id": {"type": "integer"}, "name": {"type": "string"}}
    grammar = Grammar.from_json_schema({"uniqueItems": True, "items": {"properties": properties}})
    assert grammar.accepts(json.dumps(items))
    assert not grammar.accepts(json.dumps([*items, {"name": "n3", "id": 6.0}]))


def chain(length, last):
    links = {
        f"d{i}": {
            "type": "object",
            "required": ["a"],
            "properties": {"a": {"$ref": f"#/$defs/d{i + 1}"}},
        }
        for i in range(length)
    }
    return {"$ref": "#/$defs/d0", "$defs": {**links, f"d{length}": last}}


def test_a_chain_of_references_deeper_than_the_stack():
    assert after(chain(1500, {"const": 1}), "").completion() == b'{"a":' * 1500 + b"1" + b"}" * 1500
    with pytest.raises(GrammarError, match="unsatisfiable"):
        Grammar.from_json_schema(chain(1500, {"$ref": "#/$defs/d0"}))


def test_a_document_deeper_than_the_stack():
    matcher = after({"items": {"$ref": "#"}}, "[" * 5000)
    assert matcher.completion() == b"]" * 5000


@pytest.mark.parametrize(
    "schema",
    [
        {"oneOf": [{"type": "object", "required": [f"k{i}"]} for i in range(30)]},
        {
            "oneOf": [
                {"type": "object", "properties": {"t": {"const": i}}, "required": ["t"]}
                for i in range(700)
            ]
        },
        {
            "type": "object",
            "allOf": [
                {"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]} for i in range(20)
            ],
        },
        {
            "type": "array",
            "uniqueItems": True,
            "minItems": 12,
            "items": {"type": ["string", "boolean"]},
        },
        {"type": "object", "minProperties": 40, "propertyNames": {"pattern": "^[a-g]{2}$"}},
        {"type": "array", "contains": {"const": 1}, "minContains": 20, "minItems": 30},
    ],
)
def test_the_completion_of_a_wide_schema_is_valid(schema):
    text = after(schema, "").completion()
    jsonschema.validate(json.loads(text), schema)
    assert Grammar.from_json_schema(schema).accepts(text)


@pytest.mark.parametrize(
    "schema",
    [
        {**TWO_WORDS, "minItems": 3},
        {"type": "object", "minProperties": 3, "propertyNames": {"enum": ["a", "b"]}},
        {
            "type": "array",
            "contains": {"type": "null"},
            "items": {"type": "string"},
            "uniqueItems": True,
        },
        {"type": "integer", "minimum": 8, "maximum": 13, "multipleOf": 7},
        {"oneOf": [{"type": "object"}, {"type": "object"}]},
        False,
    ],
)
def test_an_unsatisfiable_schema_is_refused_up_front(schema):
    with pytest.raises(GrammarError, match=r"^#.*unsatisfiable"):
        Grammar.from_json_schema(schema)


@pytest.mark.parametrize("seed", range(12))
def test_counted_tallies_agree_with_trying_every_mix(seed):
    rng = random.Random(seed)
    kinds = [{"enum": rng.sample(range(3), rng.randint(1, 2))} for _ in range(2)]
    tallies = [
        {
            "contains": kind,
            "minContains": (least := rng.randint(4, 7)),
            "maxContains": least + rng.randrange(3),
        }
        for kind in kinds
    ]
    bounds = {"minItems": rng.randint(0, 10), "maxItems": rng.randint(10, 13)}
    schema = {"type": "array", "items": {"enum": [0, 1, 2]}, "allOf": tallies, **bounds}
    oracle = jsonschema.Draft202012Validator(schema)
    mixes = [
        mix
        for mix in itertools.product(range(14), repeat=3)
        if sum(mix) < 14 and oracle.is_valid([n for n in range(3) for _ in range(mix[n])])
    ]
    if not mixes:
        with pytest.raises(GrammarError, match="unsatisfiable"):
            Grammar.from_json_schema(schema)
        return
    matcher, items = after(schema, "[", whitespace="compact"), []
    while options := [n for n in range(3) if any(mix[n] > items.count(n) for mix in mixes)]:
        assert not items or matcher.advance_bytes(b",")
        assert matcher.next_bytes().rstrip(b"]") == "".join(map(str, options)).encode()
        items.append(rng.choice(options))
        mixes = [mix for mix in mixes if mix[items[-1]] >= items.count(items[-1])]
        matcher.advance_bytes(b"%d" % items[-1])
        assert oracle.is_valid(json.loads(json.dumps(items)[:-1] + matcher.completion().decode()))
    assert matcher.next_bytes() == b"]"


def test_too_much_overlap_is_a_limit_with_its_place():
    branches = [{"properties": {f"a{i}": {"const": 1}}} for i in range(30)]
    grammar = Grammar.from_json_schema({"oneOf": branches}, limits=Limits(search_steps=1000))
    with pytest.raises(LimitError, match=r"^#.*search_steps"):
        Matcher(grammar, byte_vocabulary())
