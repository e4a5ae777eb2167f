"""Prompts from a spreadsheet's own columns, and a column for each field of the answers."""

import csv
import json
from pathlib import Path

import pytest

from gramrail import GramrailError
from gramrail.cli.model_options import ModelFlags
from gramrail.jobs.prompting import Prompting
from gramrail.jobs.source import InputFile
from toy_models import reciting

EXPORT = 'Ticket ID,Subject Line,user.name\n1,"Slow, {0} {user.name}",Ada\n2,Late,\n3,,\n'
TEXT = {"type": "string"}
SCHEMA = {
    "properties": {
        "tag": TEXT,
        "error": TEXT,
        "sum": {"type": "number"},
        "who": {"anyOf": [{"$ref": "#/$defs/who"}, {"type": "null"}]},
        "who.name": TEXT,
        "input_tag": TEXT,
        "list": {"items": TEXT},
        "note": {"type": ["string", "null"]},
        "next": {"$ref": "#"},
    },
    "type": "object",
    "$defs": {
        "who": {"type": "object", "properties": {"name": TEXT, "boss": {"$ref": "#/$defs/who"}}}
    },
}
ANSWER = (
    '{"tag": "=1+1", "error": "a\\n\\"b", "sum": -1.10, "who": {"name": "Zoë", "boss": {}},'
    ' "who.name": "dotted", "list": ["x"], "note": null}'
)


def prompts(text, name="in.csv", column=None, template=None):
    Path(name).write_text(text, "utf-8")
    source = InputFile(Path(name), prompting=Prompting.read(column, template))
    return [row.fault or row.prompt for row in source.rows()]


@pytest.mark.parametrize(
    "text",
    [
        EXPORT,
        f"Tickets\nWeek 3,draft\n{EXPORT}",
        f",,\n\nSubject Line,,\n\n{EXPORT}",
        EXPORT.replace("Subject Line", '"SUBJECT\nLINE "'),
        'Subject Line;user.name\nSlow, {0} {user.name};Ada\nLate\n" ";;\n;\n',
    ],
)
def test_a_template_takes_cells_as_text(folder, text):
    found = prompts(text, template="{{{subject line}}} by {User.Name}{{}}")
    assert found[:2] == ["{Slow, {0} {user.name}} by Ada{}", "{Late} by {}"]
    assert found[2:] in ([""], [])


@pytest.mark.parametrize(
    "title",
    [
        "",
        "Weekly report\n",
        "# Exported: May\n# By: Ada\n",
        "Subject Line\n",
        "\nSubject line,,\n\n",
    ],
)
def test_a_column_is_found_below_a_title(folder, title):
    assert prompts(title + EXPORT, column="subject line") == ["Slow, {0} {user.name}", "Late", ""]


def test_json_values_are_put_in_as_they_are_spelt(folder):
    lines = '{"A": 1.10, "b": ["x"]}\n{"a": "é", "b": null}\n{"a": "x"}\n'
    assert prompts(lines, "in.jsonl", template="{a}: {b}") == [
        '1.10: ["x"]',
        "é: ",
        """there is no "b" among the fields ('a')""",
    ]


def test_a_schema_column_in_the_template_is_data(folder):
    Path("in.csv").write_text("question,Schema\nHow many?,CREATE TABLE t\n")
    (row,) = InputFile(Path("in.csv"), prompting=Prompting.read(None, "{schema}")).rows()
    assert (row.prompt, row.schema) == ("CREATE TABLE t", None)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("title", ["", "Tickets, all\n\n", "Tickets{0}{0}\n"])
@pytest.mark.parametrize("wanted", ["{subjet}", "{user.name} {subjet}", "{late}"])
def test_an_unknown_column_names_those_that_there_are(folder, separator, title, wanted):
    text = title.format(separator) + EXPORT.replace(",", separator)
    with pytest.raises(
        GramrailError, match=r"columns are 'Ticket ID', 'Subject Line', 'user.name'"
    ):
        prompts(text, template=wanted)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--template", "Classify"], "--template: names no column"),
        (["--template", "{user.name} }"], "'}' names no column; write {{ and }}"),
        (["--template", "{}"], "'{}' names no column"),
        (["--template", "{user.name:>9}"], 'no column named "user.name:>9"'),
        (["--template", '{user.name} {"a": 1}'], "write {{ and }}"),
        (["--template", "{a}", "--column", "a"], "not both"),
        (["--column", " "], "--column: must not be empty"),
        (["--column", "user.name", "--flatten"], "--flatten: needs a --schema"),
        (["--column", "user.name", "--flatten", "--choice", "a"], "--flatten: needs a --schema"),
    ],
)
def test_a_mistake_is_reported_before_the_model_is_looked_for(batch, options, message):
    Path("in.csv").write_text(EXPORT)
    code, err = batch("in.csv", *options, "-o", "out.csv", "--model", "no/such-model")
    assert code == 1 and message in err and not Path("out.csv").exists()


@pytest.fixture
def flatten(batch, monkeypatch):
    monkeypatch.setattr(ModelFlags, "open", lambda _: reciting(ANSWER))
    Path("in.csv").write_text("tag,text\nold,a\nempty,\nlast,b\n")
    Path("s.json").write_text(json.dumps(SCHEMA))
    options = ["--schema", "s.json", "--template", "Say {text}", "--max-tokens", 200]
    return lambda *more: batch("in.csv", *options, *more, best_effort=False)


def test_a_table_gains_a_column_for_each_field(flatten):
    code, err = flatten("--flatten", "-o", "out.csv")
    assert code == 0 and "'tag' is kept as 'input_tag_2'" in err
    with open("out.csv", newline="", encoding="utf-8") as file:
        first, failed, _ = csv.DictReader(file)
    assert list(first.items()) == [
        *{"input_tag_2": "old", "text": "a", "tag": "'=1+1", "value.error": 'a\n"b'}.items(),
        *{"sum": "-1.10", "who.name": "Zoë", "who.boss": "{}", "who.name_2": "dotted"}.items(),
        *{"input_tag": "", "list": '["x"]', "note": "", "next": ""}.items(),
        *{"value": ANSWER, "finish_reason": "stop", "error": ""}.items(),
    ]
    assert [cell for cell in failed.values() if cell] == ["empty", "prompt: is empty"]


def test_json_lines_keep_types_and_tell_null_from_absent(flatten):
    assert flatten("--flatten", "-o", "out.jsonl")[0] == 0
    first, failed, _ = map(json.loads, Path("out.jsonl").read_text("utf-8").splitlines())
    assert (first["tag"], first["sum"], first["list"], first["note"]) == ("=1+1", -1.1, ["x"], None)
    assert "next" not in first and list(failed) == ["input_tag_2", "text", "error"]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_flat_output_resumes_under_the_same_options_only(flatten, name):
    flatten("--flatten", "-o", name)
    whole = Path(name).read_bytes()
    for cut in (b"is empty", b'"b', b"dotted", b"top"):
        Path(name).write_bytes(whole[: whole.rindex(cut)])
        assert flatten("--flatten", "-o", name)[0] == 0
        assert Path(name).read_bytes() == whole
    assert "was begun with --flatten" in flatten("-o", name)[1]
    assert "begun with --template" in flatten("--flatten", "--template", "{text}", "-o", name)[1]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_fields_are_a_column_of_json_when_asked_for(flatten, name):
    assert flatten("--fields", "-o", name)[0] == flatten("--fields", "-o", name)[0] == 0
    with open(name, newline="", encoding="utf-8") as file:
        is_table = name.endswith("csv")
        first = next(csv.DictReader(file) if is_table else map(json.loads, file))
    field = (json.loads(first["fields"]) if is_table else first["fields"])["/sum"]
    assert list(field) == ["text", "probability", "source"] and field["text"] == "-1.10"
    assert "was begun with --fields" in flatten("-o", name)[1]


@pytest.mark.parametrize(
    ("options", "copied"), [(["--grounded"], ["a", "b"]), (["--grounded-field", "b"], ["b"])]
)
def test_grounded_strings_come_from_the_rendered_prompt(batch, monkeypatch, options, copied):
    monkeypatch.setattr(ModelFlags, "open", lambda _: reciting('{"a": "zzz", "b": "zzz"}'))
    Path("in.csv").write_text("text\nred\n")
    schema = json.dumps({"properties": {"a": TEXT, "b": TEXT}, "required": ["a", "b"]})
    options = [*options, "--schema", schema, "--template", "Say {text}", "--max-tokens", 60]
    assert batch("in.csv", *options, "-o", "out.jsonl")[0] == 0
    value = json.loads(Path("out.jsonl").read_text())["value"]
    assert [key for key, text in value.items() if text in "Say red"] == copied
