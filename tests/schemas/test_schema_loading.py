import json
from decimal import Decimal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gramrail.constraints.text_or_path import schema_source
from gramrail.grammar import GrammarError, LimitError, Limits
from gramrail.schemas.loading import load_schema

SCHEMA = {"title": "é // /* ,}", "properties": {"a": {"maximum": 1.5}}, "required": ["a"]}
TEXT = json.dumps(SCHEMA, indent=1, ensure_ascii=False)


def load_bytes(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    return load_schema(tmp_path / name).schema


def test_a_dict_is_not_copied():
    assert load_schema(SCHEMA).schema is SCHEMA


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["s.json", "s.yml", "s"])
def test_encodings_and_line_ends(tmp_path, encoding, newline, name):
    text = yaml.safe_dump(SCHEMA, allow_unicode=True) if name == "s.yml" else f"// note\n{TEXT}"
    assert load_bytes(tmp_path, name, text.replace("\n", newline).encode(encoding)) == SCHEMA


@pytest.mark.parametrize(
    "source",
    [
        TEXT,
        TEXT.encode(),
        "\ufeff" + TEXT,
        '/* a\n"comment */' + TEXT.replace('"a"\n ]', '"a", // last\n ],'),
        yaml.safe_dump(SCHEMA),
        {"type": "json_schema", "json_schema": {"name": "n", "strict": True, "schema": SCHEMA}},
        {"type": "json_schema", "name": "n", "schema": SCHEMA},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
        json.dumps({"name": "n", "schema": SCHEMA}),
    ],
)
def test_other_forms_of_one_schema(source):
    assert load_schema(source) == (SCHEMA, "")


def test_json_mode_is_any_object():
    assert load_schema({"type": "json_object"}).schema == {"type": "object"}


@pytest.mark.parametrize("template", ['{"enum": [%s]}', "enum: [%s]\n"])
def test_decimals_keep_their_value(template):
    numbers = load_schema(template % "0.1, 1e2, 0.10000000000000000001, 1e400").schema["enum"]
    assert numbers == [0.1, 100.0, Decimal("0.10000000000000000001"), Decimal("1e400")]


def test_yaml_has_no_surprises():
    text = "enum: [on, no, 2024-01-31, 12:30, 010, '1', ~, true, 0x1f, !!str 2]\n200: {null: x}\n"
    expected = ["on", "no", "2024-01-31", "12:30", 10, "1", None, True, 31, "2"]
    assert load_schema(text).schema == {"enum": expected, "200": {"null": "x"}}


def test_yaml_aliases_and_merges():
    text = "a: &base {x: 1, y: 2}\nb: {y: 3, <<: *base}\nc: {<<: [*base], x: 4}\nd: *base\n---\n"
    assert load_schema(text).schema == yaml.safe_load(text.removesuffix("---\n"))


@given(
    st.dictionaries(
        st.text(),
        st.recursive(
            st.none()
            | st.integers()
            | st.floats(allow_nan=False, allow_infinity=False)
            | st.text(),
            lambda inner: st.lists(inner, max_size=3),
        ),
        max_size=3,
    )
)
def test_comments_never_change_a_value(value):
    text = json.dumps({"default": value}, indent=0).replace("\n", ' /* " */ // ]\n')
    assert load_schema(text).schema == {"default": value}


@pytest.mark.parametrize(
    ("name", "data", "place", "words"),
    [
        ("s.json", b'{"a": {"b": 1},\n "b": 1, "\\u0061": 2}', "2:10", "appears twice"),
        ("s.json", b'{"title": "NaN",\r\n "maximum": NaN}', "2:13", "NaN is not a JSON number"),
        ("s.json", b'{"a": 1e99999999999999999999}', "1:7", "too large"),
        ("s.json", b'{"a": ' + b"9" * 5000 + b"}", "1:7", "too large"),
        ("s.json", b"{'a': 1}", "1:2", "double quotes"),
        ("s.json", b'{"a": True}', "1:7", "spells it true"),
        ("s.json", b'{"a": [,]}', "1:8", "not valid JSON"),
        ("s.json", b'{"a": 1 /* open', "1:9", "never closed"),
        ("s.json", b'{"a": [1', "1:9", "ends too early"),
        ("s.json", b'{\n"a": "caf\xe9"}', "2:10", "0xE9"),
        ("s.yaml", b"a: 1\na: 2", "2:1", "appears twice"),
        ("s.yaml", b"a: .inf", "1:4", "not a JSON number"),
        ("s.yaml", b"a: &x [*x]", "1:8", "$ref"),
        ("s.yaml", b"a: !!python/name:os.getcwd", "1:4", "tag"),
        ("s.yaml", b"[1]: 2", "1:1", "key must be a string"),
        ("s.yaml", b"a: 1\n---\nb: 2", "3:1", "one YAML document"),
        ("s.yaml", b"a: b: c", "1:5", "not valid YAML"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_faults_have_a_line_and_a_column(tmp_path, name, data, place, words):
    with pytest.raises(GrammarError) as caught:
        load_bytes(tmp_path, name, data)
    assert caught.value.place == f"{tmp_path / name}:{place}"
    assert words in caught.value.cause


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("missing.json", "missing.json: cannot read"),
        (".", "cannot read"),
        ("https://example.test/s.json", "never fetched"),
        (" ", "empty"),
        ("[1]", "not an array"),
        ("```json\n{}\n```", "Markdown fence"),
        ("items:\n\ttype: string", "not tabs"),
        ("type:\xa0array\nitems: {}", "no-break space"),
        (3, "not int"),
        ({"type": "json_schema", "json_schema": {"name": "n"}}, 'no "schema"'),
    ],
)
def test_sources_that_hold_no_schema(source, words):
    with pytest.raises(GrammarError, match=words):
        load_schema(schema_source(source))


def test_limits(tmp_path):
    (tmp_path / "s.json").write_text(TEXT)
    for source in (TEXT, tmp_path / "s.json"):
        with pytest.raises(LimitError, match="source_bytes"):
            load_schema(source, Limits(source_bytes=20))
    for deep in ("[" * 100_000, "\na: " + "[" * 500 + "]" * 500):
        with pytest.raises(LimitError, match="nesting"):
            load_schema(deep)
    doubling = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    with pytest.raises(LimitError, match="aliases"):
        load_schema(f"a0: &a0 x\n{doubling}")
