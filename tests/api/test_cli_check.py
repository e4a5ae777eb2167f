import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from gramrail import Grammar
from gramrail.cli import app
from gramrail.diagnose import diagnose, diagnose_json

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 8},
        "age": {"type": "integer", "minimum": 0, "maximum": 150},
        "kind": {"enum": ["cat", "dog"]},
        "born": {"type": "string", "format": "date"},
        "tags": {"type": "array", "items": {"pattern": "^[a-z]+$"}, "uniqueItems": True},
    },
    "required": ["name"],
    "additionalProperties": False,
}
GRAMMAR = Grammar.from_json_schema(SCHEMA)


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Writes the files, of which the first is the constraint, and runs the command on them."""
    monkeypatch.chdir(tmp_path)

    def run(files, *arguments, stdin=None):
        for name, content in files.items():
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return CliRunner().invoke(app, ["check", next(iter(files)), *arguments], input=stdin)

    return run


def test_a_schema_compiles_and_its_example_is_valid(check):
    result = check({"s.json": SCHEMA})
    compiles, example = result.stdout.splitlines()
    assert (result.exit_code, compiles, result.stderr) == (0, "s.json: compiles", "")
    assert GRAMMAR.accepts(example.removeprefix("example: "))


def test_a_fault_is_shown_with_a_caret(check):
    files = {"s.json": SCHEMA, "a.json": '{"name": "é"}\n', "b.json": '{\n  "name": 7\n}'}
    result = check(files, "a.json", "b.json")
    assert result.exit_code == 1
    assert result.stdout.splitlines()[2:] == [
        "a.json: valid",
        "b.json:2:11: found '7', expected a string",
        '    "name": 7',
        "            ^",
        "  why: at /name, 7 is not of type 'string' (type)",
    ]


@pytest.mark.parametrize(
    ("before", "after", "expected", "reason"),
    [
        ("", "", "an object", "not valid JSON"),
        ("{", "}", 'the key "age", "born", "kind", "name" or "tags"', "'name' is a required"),
        ('{"n', 'ome": ""}', 'the key "age", "born",', 'the key "nome" is not allowed'),
        ('{"name": "", "', 'name": ""}', 'the key "age", "born",', '"name" appears twice'),
        ('{"name": "12345678', '9"}', "the closing quote", "(maxLength)"),
        ('{"name": "é\\', 'q"}', "an escape that goes on with", "not valid JSON"),
        ('{"name": "", "kind": "c', 'ow"}', '"cat" or "dog"', 'not one of ["cat", "dog"]'),
        ('{"name": "", "age": 200', "}", "more of the number", "maximum of 150"),
        ('{"name": "", "born": "2023-02-', '31"}', "'0', '1' or '2'", 'the format "date"'),
        ('{"name": "", "tags": ["a", "a', '"]}', "'a' to 'z'", "(uniqueItems)"),
        ('{"name": ""} ', "x", "the end of the text", "extra data"),
    ],
)
def test_the_first_wrong_byte_is_explained(before, after, expected, reason):
    diagnosis = diagnose_json(GRAMMAR, (before + after).encode(), SCHEMA, "", {})
    assert diagnosis.offset == len(before.encode())
    assert diagnosis.expected.startswith(expected)
    assert reason in diagnosis.reason


def test_a_key_that_no_value_fits_is_explained():
    schema = {"properties": {"a": {"type": "object", "enum": ["x"]}}}
    diagnosis = diagnose_json(Grammar.from_json_schema(schema), b'{"a": "x"}', schema, "", {})
    assert (diagnosis.offset, diagnosis.reason[:6]) == (3, "at /a,")


@given(st.integers(0, 60), st.sampled_from('{}[],:"\\x1é \n'))
def test_any_damage_is_placed_no_earlier_than_where_it_is(place, character):
    text = '{"name": "Zoë", "age": 36, "tags": ["a", "b"], "kind": "cat"}'
    damaged = text[:place] + character + text[place + 1 :]
    diagnosis = diagnose_json(GRAMMAR, damaged.encode(), SCHEMA, "", {})
    assert (diagnosis is None) == GRAMMAR.accepts(damaged)
    if diagnosis is not None:
        assert diagnosis.offset >= len(damaged[:place].encode())


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
def test_any_grammar_can_be_diagnosed(line_break):
    diagnosis = diagnose(Grammar.from_regex(r"a\s+é[0-9x]"), f"a{line_break}éü".encode())
    assert (diagnosis.position, diagnosis.found) == ((2, 2), "'ü'")
    assert diagnosis.expected == "a digit or 'x'"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_are_read_as_people_save_them(check, encoding):
    files = {
        "s.yaml": "type: array\r\nitems: {enum: [é]}\r\n".encode(encoding),
        "a.json": '[\r\n"é"\r\n]\r\n'.encode(encoding),
    }
    assert check(files, "a.json").stdout.endswith("a.json: valid\n")


def test_references_reach_sibling_files_and_given_ones(check):
    schema = {"prefixItems": [{"$ref": "near.json"}, {"$ref": "https://example.com/far"}]}
    files = {"s.json": schema, "near.json": {"const": 1}, "far.json": {"type": "null"}}
    result = check(files, "--ref", "https://example.com/far=far.json", "-", stdin="[1, true]")
    assert result.stdout.splitlines()[2] == "<stdin>:1:5: found 't', expected null"
    assert "at /1, true is not of type 'null'" in result.stdout


def test_a_typo_is_a_warning(check):
    result = check({"s.json": {"type": "string", "maxLenght": 3}})
    assert result.exit_code == 0
    assert "s.json#/maxLenght" in result.stderr
    assert 'did you mean "maxLength"?' in result.stderr


@pytest.mark.parametrize(
    ("schema", "arguments", "message"),
    [
        ('{"type": }', [], "error: s.json:1:10: not valid JSON"),
        ({"items": {"$ref": "#/absent"}}, [], "error: s.json#/items/$ref"),
        ({"type": "integer", "minimum": 3, "maximum": 2}, [], "error: s.json: the schema is unsat"),
        ({"type": "null"}, ["absent.json"], "error: absent.json: cannot read"),
        ({"type": "null"}, ["--ref", "far.json"], "error: --ref: must be URI=FILE"),
    ],
)
def test_what_cannot_be_checked_exits_with_2(check, schema, arguments, message):
    result = check({"s.json": schema}, *arguments)
    assert result.exit_code == 2
    assert result.stderr.startswith(message)
