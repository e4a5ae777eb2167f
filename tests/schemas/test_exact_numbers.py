"""A Decimal gets the digits that were written, and no other value is changed for it."""

import collections
import dataclasses
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

import pydantic as p
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramrail
from effort import examples
from gramrail.schemas.python_types import parse_instance
from toy_models import reciting

PRICE = Decimal("250.10")


class Line(p.BaseModel, strict=True, extra="allow"):
    __pydantic_extra__: dict[str, Decimal]
    price: Decimal = p.Field(alias="cost")
    weight: float = 0
    parts: list["Line"] = []


class Cash(p.BaseModel):
    kind: Literal["cash"] = "cash"
    amount: Decimal


class Points(p.BaseModel):
    kind: Literal["points"] = "points"
    amount: Any


class Note(p.BaseModel):
    amount: str


@dataclasses.dataclass
class Fee:
    amount: Decimal


class Row(TypedDict):
    amount: Decimal


class Pair(NamedTuple):
    weight: float
    price: Decimal


CASES = [
    (Decimal | None, "250.10", PRICE),
    (int | Decimal, "250.10", PRICE),
    (str | Decimal, "250.10", PRICE),
    (str | Decimal, '"250.10"', "250.10"),
    (Decimal | str, "250.10", PRICE),
    (Decimal | float, "250.10", 250.1),
    (
        list[Decimal],
        '[250.1, 250.10, "2.0", 100.00]',
        [*map(Decimal, ["250.1", "250.10", "2.0", "100.00"])],
    ),
    (Sequence[Decimal], "[250.10]", [PRICE]),
    (tuple[Any, Decimal, str], '[250.10, 250.10, "1.50\\n"]', (250.1, PRICE, "1.50\n")),
    (tuple[float] | tuple[Decimal, Decimal], "[250.10, 250.10]", (PRICE, PRICE)),
    (collections.OrderedDict[str, Decimal], '{"a": 250.10}', collections.OrderedDict(a=PRICE)),
    (Pair, "[250.10, 250.10]", Pair(250.1, PRICE)),
    (Fee, '{"amount": 250.10}', Fee(PRICE)),
    (Row, '{"amount": 250.10}', {"amount": PRICE}),
    (p.RootModel[Decimal], "250.10", p.RootModel[Decimal](PRICE)),
    (p.Json[list[Decimal]], '"[250.10]"', [PRICE]),
    (
        Line,
        '{"cost": 250.10, "weight": 250.10, "parts": [{"cost": 1.0}], "tax": 0.50}',
        Line(cost=PRICE, weight=250.1, parts=[Line(cost=Decimal("1.0"))], tax=Decimal("0.50")),
    ),
    (Points | Cash, '{"kind": "cash", "amount": 250.10}', Cash(amount=PRICE)),
    (Cash | Points, '{"kind": "points", "amount": 250.10}', Points(amount=250.1)),
    (Note | Cash, '{"amount": 250.10}', Cash(amount=PRICE)),
    (
        Annotated[Points | Cash, p.Field(discriminator="kind")],
        '{"kind": "cash", "amount": 250.10}',
        Cash(amount=PRICE),
    ),
    (Annotated[Fraction, p.Field(gt=0)], "0." + "3" * 30, Fraction("0." + "3" * 30)),
    (int, "9007199254740993.0", 2**53 + 1),
]


@pytest.mark.parametrize(("python_type", "text", "expected"), CASES)
def test_digits_are_kept_wherever_a_decimal_stands(python_type, text, expected):
    assert repr(parse_instance(python_type, text)) == repr(expected)


@examples(50)
@given(st.from_regex(r"-?(0|[1-9][0-9]{0,40})\.[0-9]{1,40}([eE][-+]?[0-9]{1,2})?", fullmatch=True))
def test_any_number_is_read_as_its_text(text):
    price, weight = parse_instance(tuple[Decimal, float], f"[{text}, {text}]")
    assert (price.as_tuple(), weight) == (Decimal(text).as_tuple(), float(text))


def test_text_that_is_not_json_gets_pydantics_error():
    with pytest.raises(p.ValidationError, match="Invalid JSON"):
        parse_instance(list[Decimal], "[1.5")


@pytest.mark.parametrize("digits", ["250.10", "0." + "1234567890" * 8])
def test_a_model_s_digits_reach_the_instance(digits):
    result = gramrail.generate("Hi", reciting(f'{{"amount": {digits}}}'), schema=Fee)
    assert str(result.value.amount) == digits
