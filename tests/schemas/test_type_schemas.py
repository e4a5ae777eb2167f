"""Pydantic builds an instance from every text that a type's grammar allows."""

import collections
import datetime as dt
import enum
import ipaddress
import json
import random
import re
import uuid
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import pydantic as p
import pytest

from effort import scaled
from gramrail import GrammarError, Matcher
from gramrail.automata import byte_vocabulary
from gramrail.calls.constraints import resolve_constraint


class Cat(p.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: bool


class Dog(p.BaseModel):
    kind: Literal["dog"] = "dog"
    barks: bool


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Loose(p.BaseModel, extra="allow", populate_by_name=True):
    source: str = p.Field(alias="from")
    count: int = p.Field(0, validation_alias=p.AliasChoices("n", "count"))


class Packed(p.BaseModel, val_json_bytes="base64"):
    data: bytes


class Printed(p.BaseModel, ser_json_bytes="base64"):
    data: bytes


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
    "Decimal range": (bounded(Decimal, gt=Decimal("-20.05"), le=0), "-20.049"),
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


def exactly(name, text):
    """Pydantic reads all the digits of a Decimal only from a string."""
    is_decimal = name.startswith(("Decimal", "money", "digits", "places"))
    return json.dumps(text.strip().strip('"')) if is_decimal else text


@pytest.mark.parametrize("name", CASES)
def test_every_allowed_text_gives_an_instance(name):
    python_type, usual = CASES[name]
    constraint, rng = resolve_constraint(schema=python_type), random.Random(0)
    assert constraint.grammar.accepts(json.dumps(usual))
    oracle = p.TypeAdapter(python_type)
    texts = [random_text(constraint.grammar, rng) for _ in range(scaled(40))]
    for text in [json.dumps(usual), *texts]:
        assert constraint.parse(text) == oracle.validate_json(exactly(name, text))


HEX_ID = "3f2b8c1e5a474d099b6e0c1d2e3f4a5b"
SPELLINGS = {
    dt.datetime: [
        *("2024-05-01T10:00:00", "2024-05-01 10:00", "2024-05-01"),
        *("2024-05-01T10:00:00.123456789+0200", "2024-05-01T10:00:00Z"),
    ],
    p.PastDatetime: ["2020-05-01 10:00:00", "2020-05-01T10:00:00.5+02:00"],
    dt.time: ["10:00", "10:00:30", "10:00:00-05:00"],
    bounded(dt.time, ge=dt.time(9), lt=dt.time(17)): ["09:00", "16:59:59.9"],
    dt.timedelta: [
        "PT999999H9999999M9999999S",
        "PT3999999999S",
        "PT1H30S",
        "PT1.5S",
        "PT1.5H",
        "-P1W2D",
        "1:30:00",
        "2 days, 3:00:00",
        "3 days",
        90,
    ],
    p.HttpUrl: [
        *("https://münchen.de/straße?q=ü#ä", "https://xn--mnchen-3ya.de", "HTTPS://Ölwerk.de."),
        *("http://r3---sn.a_b.com/a b?c[]={d}|e", "http://例え.テスト", "https://مثال.com"),
        *("http://u%40x:p!$@[::1]:80/", "https://उदाहरण.भारत", "http://3m.4u"),
    ],
    p.AnyUrl: ["sqlite:///a.db", "magnet:?xt=1", "s3://my_bucket/k", "file://host/a"],
    p.PostgresDsn: ["postgres://u:p@a:1,b:2/db?x=1,2"],
    p.RedisDsn: ["redis://:word@localhost:6379/0"],
    p.EmailStr: ["jürgen@münchen.de", "a@xn--mnchen-3ya.de", f"a@{'b' * 40}.{'d' * 40}.de"],
    p.NameEmail: ["J. O'Neil-Müller <a@b.de>", '"Smith, J." <a@b.de>'],
    uuid.UUID: [HEX_ID, uuid.UUID(HEX_ID).urn],
    p.UUID4: [HEX_ID],
    ipaddress.IPv4Network: ["10.0.0.1", "10.0.0.0/255.0.0.0"],
    ipaddress.IPv6Network: ["fe80::/10", "2001:db8:0:0::/29", "::ffff:0:0/96", "1::2/127", "::1"],
    ipaddress.IPv6Address: ["fe80::1%eth0"],
    Decimal: ["1e-7", "+.5", "1" * 100 + ".10"],
    bounded(Decimal, gt=0, max_digits=5, decimal_places=2): ["250.10", "0.01"],
    complex: ["(1+2j)", "1e3j", 1.5],
    re.Pattern: ["(?i)(?P<a>b)"],
    set[int]: [[1, 2, 2]],
    dict[int, bool]: [{str(2**255): True, "01": False}],
    dict[float, bool]: [{"1e-05": True, "0." + "1" * 30: False}],
    dict[Decimal | None, bool]: [{"250.10": True}],
    tuple[Level, collections.Counter[Level]]: [[1, {"2": 3}]],
    Loose: [
        {"from": "a", "n": 1, "more": [1]},
        {"source": "a", "count": 1},
        {"from": "a", "count": 1},
    ],
    Packed: [{"data": "QWRhIQ"}],
    Printed: [{"data": "hello"}],
}


@pytest.mark.parametrize("python_type", SPELLINGS, ids=lambda each: str(each)[:60])
def test_what_pydantic_reads_is_allowed_as_written(python_type):
    constraint, oracle = resolve_constraint(schema=python_type), p.TypeAdapter(python_type)
    for value in SPELLINGS[python_type]:
        text = json.dumps(value, ensure_ascii=False)
        assert constraint.grammar.accepts(text), text
        assert repr(constraint.parse(text)) == repr(oracle.validate_json(text))


def test_a_field_is_written_under_one_of_its_names():
    grammar = resolve_constraint(schema=Loose).grammar
    texts = ["{}", '{"from": "a", "source": "b"}', '{"from": "a", "n": 1, "count": 2}']
    assert not any(map(grammar.accepts, texts))


def is_read(oracle, text):
    try:
        oracle.validate_json(text)
    except p.ValidationError:
        return False
    return True


@pytest.mark.parametrize("name", ["gt", "ge", "lt", "le"])
def test_bounds_on_strings_are_pydantics(name):
    sizes = ["0", "0.0", "0.05", "0.051", "0.1", "9", "19.9", "20", "20.50", "20.501", "21", "100"]
    numbers = [sign + size for sign in ("", "-") for size in sizes]
    clocks = ["", " 11:59:59.9", "T12:00", "T12:00:00.000001", "T07:00Z", "T09:00:01+0200"]
    moments = [f"2020-02-{day}{clock}" for day in (27, 28, 29) for clock in clocks]
    for kind, bounds, values in [
        (Decimal, map(Decimal, ["0", "0.05", "-20.5", "20"]), numbers),
        (dt.datetime, [NOON, NOON.replace(tzinfo=EAST)], moments),
    ]:
        for bound in bounds:
            python_type = bounded(kind, **{name: bound})
            grammar = resolve_constraint(schema=python_type).grammar
            oracle, texts = p.TypeAdapter(python_type), map(json.dumps, values)
            assert [t for t in texts if grammar.accepts(t) != is_read(oracle, t)] == []


@pytest.mark.parametrize(
    ("pattern", "engine", "fits", "misfits"),
    [
        (r"^\w+$", "rust-regex", "Müller", "a b"),
        (r"^[a-z&&[^aeiou]]+$", "rust-regex", "xyz", "xaz"),
        (re.compile("^[a-z]+$", re.IGNORECASE), "rust-regex", "AbC", "A1"),
        (r"^(?!x)\w+\Z", "python-re", "Müller", "xy"),
    ],
)
def test_a_pattern_means_what_pydantic_takes_it_to_mean(pattern, engine, fits, misfits):
    word = bounded(str, pattern=pattern)

    class Entry(p.BaseModel, regex_engine=engine):
        value: word | None = None
        keys: dict[word, int] = {}

    grammar, oracle = resolve_constraint(schema=Entry).grammar, p.TypeAdapter(Entry)
    for word in (fits, misfits):
        for value in ({"value": word}, {"keys": {word: 1}}):
            text = json.dumps(value, ensure_ascii=False)
            assert grammar.accepts(text) == is_read(oracle, text) == (word == fits)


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
