"""`tool(**call.arguments)` gets exactly what the model wrote."""

import dataclasses
import datetime
import json
from decimal import Decimal
from typing import Annotated

import pydantic as p
import pytest

import gramrail
from gramrail.chat.tools import Tool
from gramrail.cli.tool_options import printed_reply
from gramrail.sampler.tool_calls import message_call
from toy_models import reciting


class Move(p.BaseModel, extra="allow"):
    source: str = p.Field("here", alias="from")
    day: datetime.date = p.Field(datetime.date.min, validation_alias=p.AliasChoices("on", "at"))
    dry_run: bool = False


class Named(p.BaseModel, populate_by_name=True):
    user_name: str = p.Field("", alias="userName")


class Converting(p.BaseModel):
    cents: Annotated[int, p.AfterValidator(lambda euros: euros * 100)] = 0
    tags: Annotated[list[str], p.BeforeValidator(lambda tags: [t.strip() for t in tags])] = []
    data: p.Base64Bytes = b""
    inner: p.Json[list[int]] = []
    price: Decimal = Decimal(0)


@p.dataclasses.dataclass
class Checked:
    source: str = p.Field("here", alias="from")


@dataclasses.dataclass
class Plain:
    source: Annotated[str, p.Field(alias="from")]
    scale: dataclasses.InitVar[int] = 1

    def __post_init__(self, scale):
        self.source *= scale


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (Move, '{"from": "a", "at": "2024-05-01", "force": true, "copy": 1}'),
        (Named, '{"userName": "a"}'),
        (Named, '{"user_name": "a"}'),
        (Converting, '{"cents": 3, "tags": [" a"], "price": "1.50"}'),
        (Converting, '{"data": "QWRh", "inner": "[1]", "price": "1.50"}'),
        (Checked, '{"from": "a"}'),
        (Plain, '{"from": "a", "scale": 2}'),
    ],
)
def test_a_class_is_rebuilt_from_its_arguments(kind, text):
    tool, expected = Tool(kind), p.TypeAdapter(kind).validate_json(text)
    assert tool.arguments.accepts(text)
    rebuilt = kind(**tool.call(text).arguments)
    assert repr(rebuilt) == repr(expected)
    assert getattr(rebuilt, "model_fields_set", None) == getattr(expected, "model_fields_set", None)


def test_arguments_have_their_declared_types():
    assert Tool(Move).call('{"on": "2024-05-01"}').arguments == {"on": datetime.date(2024, 5, 1)}


def pay(
    amount: Decimal,
    when: datetime.datetime,
    payee: Annotated[str, p.Field(alias="to", pattern=r"^\w+$")],
): ...


def test_a_call_keeps_its_values_there_and_back():
    arguments = '{"amount": 250.10, "when": "2024-05-01 10:00", "to": "Müller"}'
    model = reciting(f'{{"name": "pay", "arguments": {arguments}}}')
    (call,) = gramrail.generate("Hi", model, tools=[pay], tool_choice="pay").tool_calls
    when = datetime.datetime(2024, 5, 1, 10)
    assert repr(call.arguments) == repr(
        {"amount": Decimal("250.10"), "when": when, "payee": "Müller"}
    )
    shown = message_call(call, "")["function"]["arguments"]
    assert shown == json.loads(arguments, parse_float=str)


def test_the_model_is_shown_no_pattern_but_the_user_s():
    members = Tool(pay).definition["parameters"]["properties"]
    assert members["when"] == {"type": "string", "format": "date-time"}
    assert members["to"] == {"type": "string", "pattern": r"^\w+$"}


def test_a_definition_s_call_is_printed_and_shown_again_with_all_its_digits():
    long = "0." + "1234567890" * 3
    reply = f'{{"name": "f", "arguments": {{"a": 250.10, "b": {long}}}}}'
    tool = {"name": "f", "parameters": {"properties": {"a": {}, "b": {}}}}
    result = gramrail.generate("Hi", reciting(reply), tools=[tool], tool_choice="f")
    assert printed_reply(result) == f"[{reply}]"
    assert message_call(result.tool_calls[0], "")["function"]["arguments"] == {
        "a": 250.1,
        "b": long,
    }
