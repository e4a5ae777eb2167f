"""What a schema means beyond the standard when a model is to write by it."""

import base64
import binascii
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effort import examples
from gramrail.schemas.logic import matches
from gramrail.schemas.reading import read_schema

INTEGER = {"type": "integer"}
REF = {"$ref": "#/definitions/count"}
DRAFTS = [
    {},
    {"$schema": "http://json-schema.org/draft-04/schema#"},
    {"$schema": "http://json-schema.org/draft-07/schema#"},
    {"$schema": "https://json-schema.org/draft/2020-12/schema"},
]


def as_member(member, draft, **options):
    schema = {**draft, "properties": {"n": member}, "definitions": {"count": INTEGER}}
    node = read_schema(schema, **options)
    return lambda value: matches(node, {"n": value})


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize("keyword", ["nullable", "x-nullable"])
@pytest.mark.parametrize(
    "member",
    [
        INTEGER,
        REF,
        {"allOf": [REF]},
        {"anyOf": [REF, {"type": "array"}]},
        {"oneOf": [REF, {"type": "array"}], **INTEGER},
        {"enum": [1, 2], **INTEGER},
    ],
)
def test_nullable_lets_null_through(member, keyword, draft):
    allows = as_member({**member, keyword: True}, draft, to_write=True)
    assert (allows(None), allows(1), allows("a")) == (True, True, False)
    assert not as_member({**member, keyword: False}, draft, to_write=True)(None)


@pytest.mark.parametrize(
    "member",
    [
        {"allOf": [REF, {"nullable": True}]},
        {"oneOf": [{"nullable": True, **INTEGER}, {"nullable": True, "type": "array"}]},
    ],
)
def test_nullable_inside_the_branches(member):
    allows = as_member(member, {}, to_write=True)
    assert (allows(None), allows(1), allows("a")) == (True, True, False)
    assert not as_member(member, {})(None)


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize("member", [REF, {"allOf": [REF]}])
def test_a_declared_draft_has_no_nullable_when_checking(member, draft):
    assert as_member({**member, "nullable": True}, draft)(None) == (not draft)


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize(
    ("member", "valid", "invalid"),
    [
        ({"format": "url"}, "https://münchen.de/straße?a=1#b", "see the website"),
        ({"format": "url"}, "mailto:kim@example.com", "example.com"),
        ({"format": "url"}, "file:///tmp/a", "https://"),
        ({"format": "int32", **INTEGER}, 2**31 - 1, 2**31),
        ({"format": "int32", "maximum": 2**40}, -(2**31), 2**31),
        ({"format": "int64", "type": "number"}, 2**63 - 1, 0.5),
        ({"format": "int64", **INTEGER}, -(2**63), -(2**63) - 1),
        ({"format": "int64", "type": "string"}, str(2**63 - 1), str(2**63)),
        ({"format": "byte"}, "aGk=", "hi there"),
        ({"contentEncoding": "base64", "id": "a", "$id": "a"}, "aGk=", "aGk"),
        ({"contentEncoding": "base64url"}, "_-8", "/+8="),
    ],
)
def test_annotations_are_enforced_only_when_writing(member, valid, invalid, draft):
    allows = as_member(member, draft, to_write=True)
    assert (allows(valid), allows(invalid)) == (True, False)
    assert as_member(member, draft)(invalid)
    assert as_member(member, draft, to_write=True, formats=False)(invalid)


def test_a_narrow_integer_keeps_its_own_bounds_and_its_range():
    allows = as_member({"format": "int8", "minimum": -5}, {}, to_write=True)
    assert [n for n in range(-300, 300) if allows(n)] == list(range(-5, 128))
    assert [n for n in range(-300, 300) if allows(json.dumps(n))] == list(range(-128, 128))


@examples(200)
@given(st.binary(max_size=7).map(lambda raw: base64.b64encode(raw).decode()), st.integers(0, 12))
def test_base64_is_what_python_decodes(encoded, cut):
    text = encoded[:cut]
    try:
        decodes = base64.b64decode(text, validate=True) is not None
    except binascii.Error:
        decodes = False
    assert matches(read_schema({"format": "byte"}, to_write=True), text) == decodes
