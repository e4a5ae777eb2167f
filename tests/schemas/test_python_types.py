import dataclasses
import datetime
import enum
import json
import socket
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NewType, NotRequired, TypedDict

import jsonschema
import pytest
from pydantic import BaseModel, Field

from gramrail import GrammarError
from gramrail.schemas.python_types import is_python_type, parse_instance, schema_of


class Colour(enum.Enum):
    RED = "red"


class Address(TypedDict):
    city: str
    floor: NotRequired[int]


class Tree(TypedDict):
    children: list["Tree"]


@dataclasses.dataclass
class Owner:
    born: datetime.date
    homes: list[Address]


class Point(NamedTuple):
    x: int
    y: int


class Car(BaseModel):
    colour: Colour = Field(alias="paint")
    owner: "Car | None" = None


CASES = [
    (list[int], "[1, 2]", [1, 2], '["1"]'),
    (int | None, "null", None, "1.5"),
    (Literal["a", 1], "1", 1, '"b"'),
    (Annotated[int, Field(ge=3)], "3", 3, "2"),
    (NewType("Age", int), "3", 3, '"x"'),
    (set[int], "[1, 2]", {1, 2}, "[1, 1]"),
    (dict[int, bool], '{"-12": true}', {-12: True}, '{"twelve": true}'),
    (Colour, '"red"', Colour.RED, '"RED"'),
    (Point, "[1, 2]", Point(1, 2), "[1]"),
    (Address, '{"city": "Oslo"}', {"city": "Oslo"}, '{"floor": 1}'),
    (Tree, '{"children": [{"children": []}]}', {"children": [{"children": []}]}, '{"children": 1}'),
    (
        Owner,
        '{"born": "1990-01-02", "homes": [{"city": "Oslo"}]}',
        Owner(datetime.date(1990, 1, 2), [{"city": "Oslo"}]),
        '{"born": "1990-01-02", "homes": [{}]}',
    ),
    (Car, '{"paint": "red"}', Car(paint=Colour.RED), '{"colour": "red"}'),
]


@pytest.mark.parametrize(("python_type", "text", "instance", "invalid"), CASES)
def test_types_give_a_schema_and_instances(python_type, text, instance, invalid):
    assert is_python_type(python_type)
    validator = jsonschema.Draft202012Validator(schema_of(python_type))
    assert validator.is_valid(json.loads(text))
    assert not validator.is_valid(json.loads(invalid))
    value = parse_instance(python_type, text)
    assert (value, type(value)) == (instance, type(instance))


@pytest.mark.parametrize("value", [{}, True, "int", Path("a.json"), None, Point(1, 2)])
def test_other_sources_are_not_types(value):
    assert not is_python_type(value)


@dataclasses.dataclass
class Dangling:
    part: "Missing"  # noqa: F821


@pytest.mark.parametrize(
    ("python_type", "name"), [(socket.socket, "socket"), (Dangling, "Dangling")]
)
def test_a_type_without_a_schema_is_named(python_type, name):
    with pytest.raises(GrammarError, match=f"^{name}: this type has no JSON Schema"):
        schema_of(python_type)
