import calendar
import datetime
import ipaddress
import json
import random
import uuid

import pytest
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter

from gramrail.schemas.formats import FORMAT_NAMES, format_rule
from regex_oracle import fullmatch, random_match

NAMES = sorted(FORMAT_NAMES)
PYDANTIC_TYPES = {
    "date": datetime.date,
    "time": datetime.time,
    "date-time": datetime.datetime,
    "duration": datetime.timedelta,
    "uuid": uuid.UUID,
}
# How many of the Test Suite's valid strings are left out on purpose; see docs/formats.md.
LEFT_OUT = {
    "date-time": 2,
    "duration": 1,
    "hostname": 16,
    "idn-email": 1,
    "idn-hostname": 19,
    "iri": 1,
    "regex": 6,
    "relative-json-pointer": 1,
    "time": 6,
    "uri-template": 2,
}
LEFT_OUT_TO_WRITE = {"date-time": 1, "duration": 1, "iri": 1, "time": 4}


def accepts(name, text, **options):
    rule = format_rule(name, **options)
    return len(text) <= (rule.max_length or len(text)) and fullmatch(rule.tree, text)


def samples(name, count=300):
    rule, rng = format_rule(name), random.Random(name)
    texts = [random_match(rule.tree, rng) for _ in range(count)]
    return [text for text in texts if len(text) <= (rule.max_length or len(text))]


@pytest.mark.parametrize("name", NAMES)
def test_the_test_suites_format_cases(name, test_suite_dir):
    labels = {
        case["data"]: case["valid"]
        for path in test_suite_dir.glob("tests/*/optional/format/*.json")
        for group in json.loads(path.read_bytes())
        for case in group["tests"]
        if group["schema"].get("format") == name and isinstance(case["data"], str)
    }
    valid = [text for text in labels if labels[text]]
    assert valid
    assert [text for text in labels if not labels[text] and accepts(name, text)] == []
    assert [text for text in valid if not accepts(name, text, wide=True)] == []
    missed = [text for text in valid if not accepts(name, text)]
    assert len(missed) == LEFT_OUT.get(name, 0), missed
    written = {text for text in labels if accepts(name, text, to_write=True)}
    assert len(set(valid) - written) == LEFT_OUT_TO_WRITE.get(name, 0)
    assert written <= set(valid) or name.endswith("hostname")


@pytest.mark.filterwarnings("ignore:Possible (nested )?set:FutureWarning")
@pytest.mark.parametrize("name", NAMES)
def test_what_is_accepted_passes_jsonschema(name):
    checker = Draft202012Validator.FORMAT_CHECKER
    if name not in checker.checkers:
        pytest.skip(f"jsonschema's checker for {name} is not installed")
    assert [text for text in samples(name) if not checker.conforms(text, name)] == []


@pytest.mark.parametrize("name", PYDANTIC_TYPES)
def test_what_is_accepted_passes_pydantic(name):
    adapter = TypeAdapter(PYDANTIC_TYPES[name])
    for text in samples(name):
        assert isinstance(adapter.validate_json(json.dumps(text)), PYDANTIC_TYPES[name])


@pytest.mark.parametrize("name", NAMES)
def test_the_wide_rule_holds_the_narrow_one(name):
    assert [text for text in samples(name, 15) if not accepts(name, text, wide=True)] == []


def test_the_longest_duration_fits_a_timedelta():
    longest = "P999999Y9999999M99999999DT99999H9999999M999999999S"
    assert accepts("duration", longest)
    assert TypeAdapter(datetime.timedelta).validate_python(longest).days > 0


def test_dates_follow_the_calendar():
    for year in range(10_000):
        assert accepts("date", f"{year:04}-02-29") == (year > 0 and calendar.isleap(year))
    assert not accepts("date", "0000-01-01")
    for month in range(14):
        days = calendar.monthrange(2023, month)[1] if 1 <= month <= 12 else 0
        for day in range(33):
            assert accepts("date", f"2023-{month:02}-{day:02}") == (1 <= day <= days)


def parses(parser, text):
    try:
        parser(text)
    except ValueError:
        return False
    return True


def test_ip_addresses_agree_with_the_standard_library():
    for octet in (f"{value:0{width}}" for value in range(300) for width in (1, 2, 3)):
        text = f"1.{octet}.3.4"
        assert accepts("ipv4", text) == parses(ipaddress.IPv4Address, text)
    for before in range(10):
        for after in range(10):
            for gap in (":", "::", ":::"):
                for last in ("f", "0Abc", "12345", "1.2.3.4", "1.2.3"):
                    tail = ["b"] * (after - 1) + [last] * (after > 0)
                    text = ":".join(["a"] * before) + gap + ":".join(tail)
                    assert accepts("ipv6", text) == parses(ipaddress.IPv6Address, text), text


@pytest.mark.parametrize("start", ["a", "ab--", "xn-a", "x---"])
def test_host_name_lengths(start):
    assert accepts("hostname", start.ljust(63, "a"))
    assert not accepts("hostname", start.ljust(64, "a"))
    assert accepts("hostname", "a." * 126 + "a")
    assert not accepts("hostname", "a." * 126 + "aa")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("idn-hostname", "www.münchen.de"),
        ("idn-hostname", "пример.испытание"),
        ("idn-hostname", "例え.テスト"),
        ("idn-hostname", "उदाहरण.परीक्षा"),
        ("idn-hostname", "مثال.com"),
        ("regex", r"^(?:[a-z0-9_-]{3,16}|\d+(\.\d{1,2})?)(?=\s)[^\]]*?$"),
    ],
)
def test_subsets_hold_everyday_strings(name, text):
    assert accepts(name, text)


def test_unknown_formats_have_no_rule():
    assert format_rule("colour") is None
    assert format_rule("URI") is None


@pytest.mark.parametrize("text", ["(a", "a)", "[a", "*a", "[z-a]", "a{15,10}", "a\\", "(?P<n>a)"])
def test_a_written_regex_is_still_checked(text):
    assert not accepts("regex", text, to_write=True)
