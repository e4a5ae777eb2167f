"""Pydantic builds an instance from every text that a type's grammar allows."""

import datetime as dt
import enum
import ipaddress
import json
import random
import uuid
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import pydantic as p
import pytest

from gramrail import GrammarError, Matcher
from gramrail.automata import byte_vocabulary
from gramrail.constraints import resolve_constraint


class Cat(p.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: bool


class Dog(p.BaseModel):
    kind: Literal["dog"] = "dog"
    barks: bool


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


def bounded(kind, **bounds):
    return Annotated[kind, p.Field(**bounds)]


NOON = dt.datetime(2020, 2, 28, 12)
EAST = dt.timezone(dt.timedelta(hours=5))
CASES = {
    "HttpUrl": (p.HttpUrl, "https://en.example.org:8080/a%20b?c=d#e"),
    "AnyUrl": (p.AnyUrl, "mailto:ada@example.org"),
    "FileUrl": (p.FileUrl, "file:///home/ada.txt"),
    "PostgresDsn": (p.PostgresDsn, "postgresql+asyncpg://ada:word@localhost:5432/db"),
    "EmailStr": (p.EmailStr, "ada.l+x@mail.example.org"),
    "NameEmail": (p.NameEmail, "Ada L <ada@example.org>"),
    "UUID": (uuid.UUID, "00000000-0000-0000-0000-000000000000"),
    "UUID4": (p.UUID4, "3f2b8c1e-5a47-4d09-9b6e-0c1d2e3f4a5b"),
    "datetime": (dt.datetime, "2024-02-29T08:00:00+01:00"),
    "NaiveDatetime": (p.NaiveDatetime, "2024-02-29T08:00:00.5"),
    "PastDate": (p.PastDate, "1999-12-31"),
    "FutureDatetime": (p.FutureDatetime, "2999-01-01T00:00:00Z"),
    "date bounds": (bounded(dt.date, gt=NOON.date(), le=dt.date(2020, 3, 2)), "2020-02-29"),
    "datetime bounds": (
        bounded(dt.datetime, ge=NOON.replace(tzinfo=EAST), le=NOON.replace(second=2, tzinfo=EAST)),
        "2020-02-28T12:00:02+05:00",
    ),
    "naive bounds": (
        bounded(dt.datetime, gt=NOON, lt=NOON.replace(hour=13)),
        "2020-02-28T12:30:00Z",
    ),
    "time bounds": (bounded(dt.time, ge=dt.time(9), le=dt.time(17)), "17:00:00Z"),
    "timedelta": (dt.timedelta, "PT90M"),
    "Decimal": (Decimal, "-1.50"),
    "Decimal bounds": (bounded(Decimal, ge=Decimal("0.5"), lt=3), 0.5),
    "money": (bounded(Decimal, max_digits=5, decimal_places=2), 999.99),
    "digits": (bounded(Decimal, max_digits=2), 0.25),
    "places": (bounded(Decimal, decimal_places=1), 0.5),
    "FiniteFloat": (p.FiniteFloat, 1e300),
    "PositiveFloat": (p.PositiveFloat, 1e-9),
    "int": (int, -7),
    "StrictInt": (p.StrictInt, 7),
    "Fraction": (Fraction, "1/3"),
    "complex": (complex, "1-2.5j"),
    "Base64Bytes": (p.Base64Bytes, "QWRhIQ=="),
    "ZoneInfo": (ZoneInfo, "Europe/Lisbon"),
    "IPvAnyAddress": (p.IPvAnyAddress, "::1"),
    "IPvAnyInterface": (p.IPvAnyInterface, "10.1.2.3/8"),
    "IPv4Network": (ipaddress.IPv4Network, "172.16.0.0/12"),
    "IPv6Network": (ipaddress.IPv6Network, "2001:db8::/32"),
    "tagged union": (bounded(Cat | Dog, discriminator="kind"), {"kind": "dog", "barks": True}),
    "enum keys": (dict[Level, bool], {"2": True}),
    "date keys": (dict[dt.date, bool], {"2020-01-01": True}),
    "pattern keys": (dict[bounded(str, pattern="^a+$"), bool], {"aa": True}),
}


def random_text(grammar, rng):
    matcher, text = Matcher(grammar, byte_vocabulary()), b""
    for _ in range(rng.choice([3, 10, 30, 60])):
        if allowed := matcher.next_bytes():
            step = bytes([rng.choice(allowed.replace(b"\\", b"") or allowed)])
            text += step[: matcher.advance_bytes(step)]
    return (text + matcher.completion()).decode()


@pytest.mark.parametrize("name", CASES)
def test_every_allowed_text_gives_an_instance(name):
    python_type, usual = CASES[name]
    constraint, rng = resolve_constraint(schema=python_type), random.Random(0)
    assert constraint.grammar.accepts(json.dumps(usual))
    oracle = p.TypeAdapter(python_type)
    for text in [json.dumps(usual), *(random_text(constraint.grammar, rng) for _ in range(40))]:
        assert constraint.parse(text) == oracle.validate_json(text)


def test_an_alias_path_is_refused_unless_the_name_is_read_too():
    class Nested(p.BaseModel):
        first: int = p.Field(validation_alias=p.AliasPath("items", 0))

    class Named(Nested, populate_by_name=True):
        pass

    with pytest.raises(GrammarError, match="AliasPath"):
        resolve_constraint(schema=Nested)
    constraint = resolve_constraint(schema=Named)
    assert constraint.grammar.accepts('{"first": 1}')
    assert constraint.parse('{"first": 1}').first == 1
