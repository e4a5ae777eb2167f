import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gramrail import Grammar, GrammarError, testing
from gramrail.accel.diffusion.skeleton import Hole, skeleton_of
from random_schemas import random_document_schema

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def written(schema, whitespace="spaced", key_order="declared"):
    return Grammar.from_json_schema(schema, key_order, whitespace, extra_keys=False)


def record(*required, **members):
    return {"type": "object", "properties": members, "required": list(required or members)}


def drawn(grammar):
    return "".join("_" if isinstance(b, Hole) else b for b in skeleton_of(grammar._language))


@pytest.mark.parametrize(
    ("grammar", "expected"),
    [
        (written(record(a=TEXT, é=NUMBER)), '{"a": "_", "é": _}'),
        (written(record(a=TEXT, b=NUMBER), "compact"), '{"a":"_","b":_}'),
        (written(record(a=record(b={"type": "array"}))), '{"a": {"b": [_]}}'),
        (written(record(a={"type": ["string", "null"]})), '{"a": _}'),
        (written(record("b", a=TEXT, b=TEXT, c=TEXT)), '{_"b": "_"_}'),
        (written(record("a", "c", a=NUMBER, b=TEXT, c=NUMBER)), '{"a": _, "c": _}'),
        (written({"anyOf": [record(a=TEXT), record(b=TEXT)]}), "{_}"),
        (written(record(a=TEXT, b=TEXT), key_order="any"), "{_}"),
        (written(record(a=TEXT), "flexible"), "_"),
        (Grammar.from_regex(r"id-\d{3}/(a|bc)\."), "id-_/_."),
        (Grammar.from_regex(r"a|b"), "_"),
        (Grammar.from_gbnf('root ::= "<" pair ">"\npair ::= [a-z]+ "=" [0-9]+'), "<_=_>"),
        (Grammar.from_lark('start: "(" /x+/ ")"\n%ignore " "'), "_(_)_"),
        ("Answer: " + written(record(a=TEXT)) + "!", 'Answer: {"a": "_"}!'),
    ],
)
def test_skeletons(grammar, expected):
    assert drawn(grammar) == expected


def test_a_hole_is_fenced_only_if_earlier_ones_cannot_reach_into_it():
    def fences(grammar):
        return [b.is_fenced for b in skeleton_of(grammar._language) if isinstance(b, Hole)]

    assert fences(written(record(a=TEXT, b=NUMBER))) == [True, True]
    assert fences(Grammar.from_regex(r"\d{2}-.*-\d")) == [True, True, False]


@settings(max_examples=30)
@given(st.randoms(use_true_random=True), st.data())
def test_no_document_is_ruled_out(random, data):
    members = {name: random_document_schema(random) for name in "xyz"}
    schema = record(*random.sample("xyz", 2), **json.loads(json.dumps(members)))
    try:
        grammar = written(schema)
    except GrammarError:
        return
    bones = skeleton_of(grammar._language)
    pattern = "".join(".*" if isinstance(bone, Hole) else re.escape(bone) for bone in bones)
    assert re.fullmatch(pattern, data.draw(testing.from_grammar(grammar)), re.DOTALL)
