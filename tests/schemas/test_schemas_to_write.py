"""A model's valid value comes through a bare `schema=` unaltered, and slips are logged."""

import json

import pytest
from pydantic import UUID4, BaseModel, SecretStr

from gramrail import Grammar, generate
from gramrail.calls.constraints import resolve_constraint
from gramrail.grammar_object import writing_grammar
from toy_models import reciting

DRAFT7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"allOf": [{"type": "integer"}], "nullable": True}, None),
        ({**DRAFT7, "type": "integer", "nullable": True}, None),
        ({"properties": {"a": {}}, "nullable": True}, None),
        ({"pattern": "^[[:upper:]]{3}$"}, "EUR"),
        ({"pattern": r"^\x{41}$"}, "A"),
        ({"format": "hostname"}, "xn--mnchen-3ya.de"),
        ({"format": "email"}, "kim@xn--mnchen-3ya.de"),
        ({"format": "idn-hostname"}, "xn--mnchen-3ya.de"),
        ({"format": "idn-hostname"}, "a.b.c.d.bücherei-münchen.de"),
        ({"format": "idn-email"}, "jörg@Bücherei-München.de"),
        ({"format": "url"}, "https://münchen.de/straße"),
        ({"format": "date-time"}, "2016-12-31T23:59:60Z"),
        ({"format": "relative-json-pointer"}, "100/a"),
        ({"format": "regex"}, r"(?<id>[b-yа-я]{10,15})\1"),
    ],
)
def test_the_value_is_the_models_own(schema, value, caplog):
    model = reciting(json.dumps(value, ensure_ascii=False))
    assert generate("Say it.", model=model, schema=schema, max_tokens=100).value == value
    assert "schema" not in caplog.text


def test_a_slip_is_logged_once_and_only_for_writing(caplog):
    schema = {"properties": {"once": {"type": "integer", "maximun": 9}}, "requierd": ["once"]}
    Grammar.from_json_schema(schema)
    assert not caplog.text
    for _ in range(2):
        generate("Say it.", model=reciting('{"once": 1}'), schema=schema, max_tokens=50)
    required, maximum = (message for message in caplog.messages if "schema" in message)
    assert "#/requierd" in required and '"required"?' in required
    assert "#/properties/once/maximun" in maximum and '"maximum"?' in maximum


def test_many_slips_are_counted(caplog):
    writing_grammar({"properties": {f"many{n}": {"maximun": n} for n in range(600)}})
    assert len(caplog.messages) == 11
    assert "590 more" in caplog.messages[-1]


def test_python_types_log_nothing(caplog):
    class Account(BaseModel):
        id: UUID4
        secret: SecretStr
        raw: bytes

    writing_grammar(Account)
    assert not caplog.text


@pytest.mark.parametrize("keyword", ["grammar", "schema"])
def test_a_compiled_schema_is_warned_about_once_a_model_is_to_write_by_it(caplog, keyword):
    grammar = Grammar.from_json_schema({"type": "integer", "maximun": 9, "title": keyword})
    assert not caplog.records
    for _ in range(2):
        resolve_constraint(**{keyword: grammar})
    (message,) = caplog.messages
    assert 'did you mean "maximum"' in message
