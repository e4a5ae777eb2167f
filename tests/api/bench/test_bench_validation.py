from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramrail.bench.sources import DRAFTS, open_sources, select
from gramrail.bench.validation import judge, python_search

RECURSIVE = {"$schema": DRAFTS["draft7"], "items": {"$ref": "#"}, "pattern": "^a$"}


@pytest.mark.parametrize(
    ("schema", "text", "verdict"),
    [
        ({}, '{"a": 1, "\\u0061": 2}', "invalid"),
        ({}, "NaN", "invalid"),
        ({}, "[1", "invalid"),
        ({"multipleOf": 0.01}, "0.07", "valid"),
        ({"maximum": 0.1}, "0.10000000000000000001", "invalid"),
        ({"multipleOf": 7, "type": "integer"}, "7e99999999999999999999", "valid"),
        ({"multipleOf": 7}, "7e-99999999999", "invalid"),
        ({"type": "integer"}, "1.0", "valid"),
        ({"type": "integer", "$schema": DRAFTS["draft4"]}, "1.0", "invalid"),
        (RECURSIVE, '["a"]', "valid"),
        (RECURSIVE, '["a\\n"]', "invalid"),
        (
            {"patternProperties": {"^\\d$": {}}, "additionalProperties": False},
            '{"٣": 1}',
            "invalid",
        ),
        ({"pattern": "^\\_$"}, '"_"', "valid"),
        ({"format": "date"}, '"2023-02-31"', "bad_format"),
        ({"format": "date", "maxLength": 3}, '"2023-02-31"', "invalid"),
        ({"format": "regex"}, '"(?<name>a)"', "valid"),
        ({"format": "regex"}, '"(?P<name>a)"', "bad_format"),
        ({"format": "iri"}, '"urn:é"', "valid"),
        ({"format": "iri"}, '"é"', "bad_format"),
        ({"$ref": "urn:absent"}, "1", "undecided"),
    ],
)
def test_the_judge_is_exact_where_python_is_not(schema, text, verdict):
    assert judge(schema, text).verdict == verdict


def test_python_patterns_can_be_asked_for():
    assert judge(RECURSIVE, '"a\\n"', search=python_search).verdict == "valid"


@given(st.integers(-600, 600), st.integers(-4, 4), st.integers(1, 30), st.integers(-4, 4))
def test_multiples_agree_with_fractions(digits, exponent, step_digits, step_exponent):
    value, step = Decimal(digits).scaleb(exponent), Decimal(step_digits).scaleb(step_exponent)
    divides = (Fraction(value) / Fraction(step)).denominator == 1
    assert (judge({"multipleOf": step}, str(value)).verdict == "valid") == divides


def test_the_judge_agrees_with_the_test_suite(test_suite_dir):
    categories = ["additionalProperties", "pattern*", "multipleOf", "refRemote", "type"]
    categories += ["optional/ecmascript-regex", "optional/bignum"]
    with open_sources([test_suite_dir]) as files:
        cases = [case for file in select(files, categories) for case in file.read()]
    wrong = [
        (case.name, instance.text)
        for case in cases
        for instance in case.instances
        if judge(case.schema, instance.text, case.refs).verdict
        != ("valid" if instance.valid else "invalid")
    ]
    assert len(cases) > 300 and wrong == []


def test_a_subschema_is_judged_by_its_own_draft_and_still_exactly():
    old = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "items": {"$ref": "#/$defs/tenths", "type": "null"},
    }
    schema = {"$defs": {"tenths": {"multipleOf": 0.1}}, "properties": {"a": old}}
    assert judge(schema, '{"a": [0.3]}').verdict == "valid"
    assert judge(schema, '{"a": [0.35]}').verdict == "invalid"
