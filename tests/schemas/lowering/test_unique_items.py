"""Arrays with no repeats, over kinds of item so small that every value can be listed."""

import itertools
import json
import random

import jsonschema
import pytest

from effort import scaled
from gramrail import Grammar, Matcher
from gramrail.automata import byte_vocabulary
from mask_oracles import checked_walk, strict_loads

FLAG = {"type": "boolean"}
BIT = {"type": "integer", "minimum": 0, "maximum": 1}
WORD = {"enum": ["a", "ab", "é"]}
SHORT = {"type": "string", "pattern": "^[ab]{1,2}$"}


def record(required="", **properties):
    members = {"properties": properties, "required": list(required), "additionalProperties": False}
    return {"type": "object", **members}


def sequence(items, least, most, **more):
    return {"type": "array", "items": items, "minItems": least, "maxItems": most, **more}


def records(**options):
    """`...` stands for a missing key."""
    rows = itertools.product(*options.values())
    return [{k: v for k, v in zip(options, row, strict=True) if v is not ...} for row in rows]


SHORTS = ["a", "b", "aa", "ab", "ba", "bb"]
KINDS = [
    ({"enum": ["", "a", "ab", "abc", "é", "😀", None, True]}, None),
    ({"enum": [0, 1, 10, 12, 100, 120, -1, -12]}, None),
    ({"type": "integer", "minimum": -2, "maximum": 21}, [*range(-2, 22)]),
    ({"type": "number", "multipleOf": 0.25, "minimum": 0.1, "maximum": 0.9}, [0.25, 0.5, 0.75]),
    (SHORT, SHORTS),
    ({"type": "string", "pattern": "^(a|b)+$", "maxLength": 2}, SHORTS),
    ({"anyOf": [SHORT, WORD]}, [*SHORTS, "é"]),
    (record("ab", a=FLAG, b=WORD), records(a=[True, False], b=WORD["enum"])),
    (record("b", a=BIT, b=SHORT), records(a=[0, 1, ...], b=SHORTS)),
    (record(a=FLAG, b=BIT, c=BIT), records(a=[True, False, ...], b=[0, 1, ...], c=[0, 1, ...])),
    (
        record("ab", a=record(c=BIT), b=sequence(BIT, 0, 1)),
        records(a=records(c=[0, 1, ...]), b=[[], [0], [1]]),
    ),
    (sequence(BIT, 1, 2), [[0], [1], [0, 0], [0, 1], [1, 0], [1, 1]]),
    (sequence(BIT, 0, 2, uniqueItems=True), [[], [0], [1], [0, 1], [1, 0]]),
    (sequence(BIT, 0, 2, contains={"const": 1}), [[1], [0, 1], [1, 0], [1, 1]]),
    (
        {"oneOf": [record(a=BIT, b=BIT), record(a={"const": 0}, b=BIT)]},
        records(a=[1], b=[0, 1, ...]),
    ),
    (
        {"type": "object", "propertyNames": {"enum": ["a", "b"]}, "additionalProperties": BIT},
        records(a=[0, 1, ...], b=[0, 1, ...]),
    ),
]
KINDS = [(schema, values or schema["enum"]) for schema, values in KINDS]
STYLES = [
    {},
    {"key_order": "declared", "whitespace": "spaced", "extra_keys": False},
    {"key_order": "required", "whitespace": "compact"},
]


def unique(items, **more):
    return {"type": "array", "uniqueItems": True, "items": items, **more}


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def spellings(value):
    """With the keys of each object in every order."""
    if not isinstance(value, dict):
        return [compact(value)]
    members = [[b'"%b":%b' % (key.encode(), s) for s in spellings(v)] for key, v in value.items()]
    chosen = itertools.product(*members)
    return [b"{%b}" % b",".join(order) for each in chosen for order in itertools.permutations(each)]


@pytest.mark.parametrize(("items", "values"), KINDS)
def test_a_start_is_allowed_exactly_if_an_unused_value_has_it(items, values):
    grammar = Grammar.from_json_schema(unique(items), whitespace="compact")
    matcher, left = (
        Matcher(grammar, byte_vocabulary()),
        random.Random(0).sample(values, len(values)),
    )
    matcher.advance_bytes(b"[")
    while left:
        unused = [text + b"]" for value in left for text in spellings(value)]
        for text in (text + b"]" for value in values for text in spellings(value)):
            ends = range(len(text), -1, -1)
            shared = next(n for n in ends if any(each.startswith(text[:n]) for each in unused))
            assert matcher.fork().advance_bytes(text) == shared, (left, text)
        text = compact(left.pop())
        assert matcher.advance_bytes(text + b",") == len(text) + bool(left)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("items", "values"), KINDS)
def test_masks_and_completions_until_every_value_is_used(items, values, style):
    schema = unique(items, minItems=min(len(values), 12))
    oracle, rng = jsonschema.Draft202012Validator(schema), random.Random(0)
    grammar = Grammar.from_json_schema(schema, **style)
    for _ in range(scaled(1)):
        checked_walk(grammar, rng, lambda text: oracle.is_valid(strict_loads(text)), steps=30)


@pytest.mark.parametrize(
    ("items", "first", "again", "other"),
    [
        ({"type": "number"}, "120", "0.12e3", "0.12e2"),
        ({"type": "number"}, "0", "-0.0", "-0.01"),
        ({"type": "integer"}, "9" * 400, "9" * 400, "9" * 401),
        ({"type": "string", "maxLength": 2}, '"ab"', r'"a\u0062"', '"a"'),
        ({}, '{"a":"x","b":[1]}', '{"b":[1.0],"a":"x"}', '{"b":[1],"a":"x","c":0}'),
        ({}, '[0],[""]', "[0.0]", "[null]"),
        ({"enum": [0, "", 1]}, '0,""', "0", "1"),
        ({}, '["x",["y"]]', r'["x",["\u0079"]]', '["x",["y"],0]'),
        (record("ab", a=BIT, b={}), '{"a":1,"b":"x"}', '{"b":"x","a":1}', '{"a":1,"b":"xy"}'),
    ],
)
def test_a_value_is_known_in_any_spelling(items, first, again, other):
    grammar = Grammar.from_json_schema(unique(items))
    assert grammar.accepts(f"[{first}, {other}]")
    assert not grammar.accepts(f"[{first}, {again}]")
    assert not grammar.accepts(f"[{first}, {other}, {again}]")


@pytest.mark.parametrize("whitespace", ["flexible", "compact"])
@pytest.mark.parametrize(
    ("items", "pool"),
    [
        ({"type": "number"}, [0, 1, 10, 12, 1.2, 0.12, -1, 1e100, 1e101]),
        ({"type": "integer", "minimum": -1, "maximum": 12}, [*range(-1, 13)]),
        ({"type": "number", "multipleOf": 0.5, "minimum": 0, "maximum": 2}, [0, 0.5, 1, 1.5, 2]),
        ({"enum": [0.5, 1, 10, 1.05, 105, 100, 7.5]}, [0.5, 1, 10, 1.05, 105, 100]),
    ],
)
def test_numbers_left_are_spelled_as_if_the_others_were_ruled_out(items, pool, whitespace):
    rng, bytes_ = random.Random(0), byte_vocabulary()
    used = rng.sample(pool, len(pool))
    matcher = Matcher(Grammar.from_json_schema(unique(items), whitespace=whitespace), bytes_)
    matcher.advance_bytes(b"[")
    for count in range(1, len(pool) - 1):
        assert matcher.advance_bytes(compact(used[count - 1]) + b",")
        rest = {"type": "array", "items": items | {"not": {"enum": used[:count]}}, "maxItems": 1}
        start = Matcher(Grammar.from_json_schema(rest, whitespace=whitespace), bytes_)
        start.advance_bytes(b"[")
        for _ in range(scaled(12)):
            ours, theirs, text = matcher.fork(), start.fork(), b""
            while len(text) < 7:
                options = set(theirs.next_bytes()) - set(b" \t\r\n" + b"]" * (not text))
                assert set(ours.next_bytes()) - set(b" \t\r\n,") == options, (used[:count], text)
                if not (likely := sorted(options & set(b"012-.e") or options - set(b"]"))):
                    break
                text += bytes([rng.choice(likely)])
                assert ours.advance_bytes(text[-1:]) == theirs.advance_bytes(text[-1:])


def test_closed_objects_open_once_there_are_too_few():
    schema = unique({"type": "object", "properties": {"a": FLAG}}, minItems=6)
    grammar = Grammar.from_json_schema(schema, extra_keys=False)
    text = Matcher(grammar, byte_vocabulary()).completion()
    jsonschema.validate(json.loads(text), schema)
    assert grammar.accepts(text)


@pytest.mark.parametrize(
    "items",
    [
        {"type": "integer", "minimum": 1, "maximum": 150},
        {"enum": [f"v{n}" for n in range(150)]},
        record("ab", a=FLAG, b={"type": "string"}),
    ],
)
def test_a_long_completion_repeats_nothing(items):
    schema = unique(items, minItems=150)
    text = Matcher(Grammar.from_json_schema(schema), byte_vocabulary()).completion()
    jsonschema.validate(json.loads(text), schema)
