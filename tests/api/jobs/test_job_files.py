"""Which constraint a row gets, which files it reaches, and which changes bar resuming."""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from gramrail import Generator

SECRET = "hunter2"


def rows_of(name="out.jsonl"):
    return [json.loads(line) for line in Path(name).read_text("utf-8").splitlines()]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize(
    "option", [("--choice", "y"), ("--regex", "y"), ("--grammar", 'start:"y"')]
)
def test_a_schema_column_is_data_beside_another_constraint(batch, option):
    write({"in.csv": "prompt,schema,schema\na,public,\nb,true,\nc,{},\nd,const: 1,\ne,x.json,\n"})
    code, err = batch("in.csv", *option, "-o", "out.jsonl")
    assert code == 0 and "'schema' is kept as data" in err
    assert [row["value"] for row in rows_of()] == ["y"] * 5
    assert rows_of()[0]["schema"] == "public"


def test_beside_a_schema_only_a_schema_replaces_it(batch, write_rows):
    data = ["public", True, False, 3, {}, {"users": ["id"]}, ["a"], "CREATE TABLE t (type TEXT)"]
    write({"tables.json": '{"users": ["id"]}', "two.json": '{"const": 2}'})
    write({"csv.json": '{"format": "csv"}'})
    data += ["tables.json", "csv.json", {"format": "csv"}, {"items": []}, {"pattern": "x"}]
    data += [{"anyOf": [{}]}, {"format": "date", "minimum": 1}, {"items": {"sku": "a"}}]
    schemas = [{"const": 2}, "const: 2", "two.json", {"json_schema": {"schema": {"const": 2}}}]
    schemas += [{"anyOf": [{"const": 2}]}, {"type": "integer", "minimum": 2, "maximum": 2}]
    write_rows({"prompt": "a", "schema": cell} for cell in [*data, *schemas, '{"const": 2'])
    assert batch("in.jsonl", "--schema", '{"const": 1}', "-o", "out.jsonl")[0] == 0
    *answered, broken = rows_of()
    assert [row["value"] for row in answered] == [1] * len(data) + [2] * len(schemas)
    assert "not valid JSON" in broken["error"]


def test_a_job_without_one_answer_fails_each_time(batch, write_rows):
    write_rows([{"prompt": ""}, {"prompt": "a", "schema": {"type": "text"}}])
    for _ in range(2):
        code, err = batch("in.jsonl", "-o", "out.jsonl")
        assert code == 1 and "out.jsonl: every row failed" in err
        assert ["error" in row for row in rows_of()] == [True, True]


def test_an_answer_that_does_not_fit_is_an_error(batch, write_rows):
    # Any text but the shortest begins with a letter, and is longer than the budget.
    endless = {"type": "string", "pattern": "^(~|[0-9A-Za-z]{200})$"}
    rows = [{"prompt": "a", "schema": each} for each in ({"const": 1}, endless, {"const": 2})]
    write_rows(rows)
    assert batch("in.jsonl", "-o", "out.jsonl", best_effort=False)[0] == 0
    assert [row.get("value") for row in rows_of()] == [1, None, 2]
    assert rows_of()[1]["error"].startswith("the answer does not fit")
    write_rows([*rows, rows[1]])
    assert batch("in.jsonl", "-o", "out.jsonl")[0] == 0
    assert (rows_of()[3]["value"], rows_of()[3]["finish_reason"]) == ("~", "closed")


def test_a_row_stays_in_its_folder_and_its_error_tells_nothing(batch, write_rows, folder):
    secret = folder / "secret.json"
    write(
        {
            "secret.json": json.dumps({"const": SECRET}),
            "data-old/secret.json": json.dumps({"const": SECRET}),
            "data/up.json": '{"$ref": "../secret.json"}',
            "data/uri.json": json.dumps({"$ref": secret.as_uri()}),
            "data/linked.json": '{"$ref": "link.json"}',
            "data/login.json": json.dumps({"type": SECRET}),
            "data/login.yaml": f"{SECRET}: 1\n{SECRET}: 2",
            "data/parts/good.json": '{"$ref": "../one.json"}',
            "data/one.json": '{"const": 1}',
        }
    )
    Path("data/link.json").symlink_to(secret)
    outside = [
        str(secret),
        "../secret.json",
        "../absent.json",
        "../data-old/secret.json",
        "link.json",
    ]
    others = ["up.json", "uri.json", "linked.json", "login.json", "login.yaml", "absent.json"]
    others += ["a\0.json", {"$ref": "../secret.json"}, {"$ref": "one.json"}]
    cells = ["parts/good.json", *outside, *others]
    write_rows(({"prompt": "a", "schema": cell} for cell in cells), "data/in.jsonl")
    assert batch("data/in.jsonl", "-o", "out.jsonl")[0] == 0
    good, *failed = rows_of()
    errors = [row["error"] for row in failed]
    assert good["value"] == 1
    assert set(errors[: len(outside)]) == {"schema: names a file outside the input's folder"}
    assert not [error for error in errors if SECRET in error or str(folder) in error]


def test_a_reference_is_quoted_as_the_row_wrote_it(batch, write_rows, folder):
    references = [(folder / "a.json").as_uri(), (folder / "a.json").as_posix()]
    write_rows({"prompt": "a", "schema": {"$ref": each}} for each in references)
    assert batch("in.jsonl", "-o", "out.jsonl")[0] == 1
    for row, reference in zip(rows_of(), references, strict=True):
        assert f'pass "{reference}" in' in row["error"]


def test_the_advice_for_failed_rows_works(batch, write_rows):
    write_rows({"prompt": "a", "schema": {"const": each}} for each in (1, "0123456789" * 3))
    code, err = batch("in.jsonl", "--max-tokens", "4", "-o", "out.jsonl")
    assert code == 0 and "give -o a new name" in err and "error" in rows_of()[1]
    code, err = batch("in.jsonl", "--max-tokens", "200", "-o", "new.jsonl")
    assert code == 0 and "new name" not in err
    assert rows_of("new.jsonl")[1]["value"] == "0123456789" * 3


def test_a_named_ref_serves_the_command_and_the_rows(batch, write_rows, tiny_dir):
    referring = {"$ref": "urn:one"}
    write({"one.json": '{"const": 1}', "data/own.json": json.dumps(referring)})
    write_rows(
        ({"prompt": "a", "schema": s} for s in (None, referring, "own.json")), "data/in.jsonl"
    )
    job = ("data/in.jsonl", "--schema", "data/own.json", "--ref", "urn:one=one.json")
    assert batch(*job, "-o", "out.jsonl")[0] == 0
    assert [row["value"] for row in rows_of()] == [1, 1, 1]
    assert Generator(tiny_dir, schema=referring, refs={"urn:one": "one.json"})("a").value == 1
    write({"one.json": '{"const": 2}'})
    assert "before the file of --ref urn:one changed" in batch(*job, "-o", "out.jsonl")[1]


def test_the_error_of_a_check_names_no_folder(batch, write_rows, folder, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    code = f"def ok(text):\n    return '7' not in text or open({str(folder / 'w.txt')!r})"
    write({"rule.py": code})
    write_rows({"prompt": "a", "schema": {"const": number}} for number in (1, 7))
    batch("in.jsonl", "--check", "rule.py:ok", "-o", "out.jsonl")
    assert "'w.txt'" in rows_of()[1]["error"]


RULE = {"rule.py": "from job_words.short import OK\ndef ok(text): return OK"}
WORDS = {"job_words/short.py": "from .base import OK", "job_words/base.py": "OK = True"}
REFERRING = {"main.json": '{"$ref": "part.json"}', "part.json": '{"const": 1}'}
IMPORTING = {"main.lark": "start: X\n%import .part.X", "part.lark": 'X: "1"'}


@pytest.mark.parametrize(
    ("files", "options", "cell", "edited", "old", "new"),
    [
        (REFERRING, ("--schema", "main.json"), None, "part.json", "1", "2"),
        (REFERRING, (), "part.json", "part.json", "1", "2"),
        (REFERRING, (), "main.json", "part.json", "1", "2"),
        (REFERRING, (), "main.json", "part.json", "}", ""),
        (IMPORTING, ("--grammar", "main.lark"), None, "part.lark", "1", "2"),
        (RULE | WORDS, ("--check", "rule.py:ok"), {"const": 1}, "rule.py", "n OK", "n True"),
        (RULE | WORDS, ("--check", "rule:ok"), {"const": 1}, "job_words/base.py", "True", "1 > 0"),
    ],
)
def test_a_changed_file_bars_resuming(
    batch, write_rows, monkeypatch, request, files, options, cell, edited, old, new
):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in ("rule", "job_words", "job_words.short", "job_words.base"):
        request.addfinalizer(lambda name=name: sys.modules.pop(name, None))
    job, row = ("in.jsonl", *options, "-o", "out.jsonl"), {"prompt": "a", "schema": cell}
    write(files)
    write_rows([row])
    assert batch(*job)[0] == 0
    write_rows([row, row])
    write({edited: files[edited].replace(old, new)})
    code, err = batch(*job)
    assert code == 1 and "was begun before" in err and len(rows_of()) == 1
    write(files)
    assert batch(*job)[0] == 0 and len(rows_of()) == 2


def test_changed_weights_and_tables_bar_resuming(batch, write_rows, tiny_dir):
    def execute(statement):
        with closing(sqlite3.connect("a.db", isolation_level=None)) as database:
            database.execute(statement)

    shutil.copytree(tiny_dir, "model")
    execute("CREATE TABLE t (a)")
    write_rows([{"prompt": ""}])
    job = ("in.jsonl", "--model", "model", "--grammar", "sql", "--database", "a.db", "-o", "o.csv")
    batch(*job)
    execute("INSERT INTO t VALUES (1)")
    write({"model/notes.txt": "new"})
    assert "1 of 1 rows" in batch(*job)[1]
    weights = Path("model/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-2] + b"ab")
    assert "before the model in the folder of --model changed" in batch(*job)[1]
    execute("CREATE TABLE u (b)")
    assert "before the tables of --database changed" in batch(*job)[1]


def test_a_file_that_gave_no_answer_yet_may_be_mended(batch, write_rows):
    write({"a.json": '{"const": 1}', "b.json": '{"const": 2}', "c.json": "{"})
    write_rows({"prompt": "a", "schema": f"{name}.json"} for name in "acbc")
    batch("in.jsonl", "-o", "out.jsonl")
    write({"out.jsonl": "".join(Path("out.jsonl").read_text().splitlines(True)[:2])})
    write({"a.json": '{ "const" : 1 }', "b.json": '{"const": 3}', "c.json": '{"const": 4}'})
    for _ in range(2):
        assert batch("in.jsonl", "-o", "out.jsonl")[0] == 0
    assert [row.get("value") for row in rows_of()] == [1, None, 3, 4]


def test_a_job_with_a_record_of_version_1_resumes_and_gains_digests(batch, write_rows, tiny_dir):
    settings = {"--model": str(tiny_dir), "--max-tokens": 24}
    old = '{"prompt": "a", "schema": "a.json", "value": 1, "finish_reason": "closed"}\n'
    record = json.dumps({"version": 1, "settings": settings})
    write({"a.json": '{"const": 1}', "out.jsonl": old, "out.jsonl.gramrail": record})
    write_rows([{"prompt": "a", "schema": "a.json"}] * 2)
    assert "the default --seed" in batch("in.jsonl", "--seed", 1, "-o", "out.jsonl")[1]
    assert batch("in.jsonl", "-o", "out.jsonl")[0] == 0
    assert [row["finish_reason"] for row in rows_of()] == ["closed", "stop"]
    write({"a.json": '{"const": 2}'})
    assert "was begun before a.json" in batch("in.jsonl", "-o", "out.jsonl")[1]


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("sampler", [None, "mask", "beam"])
def test_a_job_from_when_mask_was_the_default_resumes(
    batch, write_rows, tiny_dir, version, sampler
):
    settings = {"--model": str(tiny_dir), "--max-tokens": 24}
    record = json.dumps({"version": version, "settings": settings, "digests": {}})
    old = '{"prompt": "a", "value": "b", "finish_reason": "stop"}\n'
    write({"out.jsonl": old, "out.jsonl.gramrail": record})
    write_rows([{"prompt": "a"}])
    code, err = batch("in.jsonl", *["--sampler", sampler] * bool(sampler), "-o", "out.jsonl")
    is_same = sampler is None or (sampler == "mask" and version < 3)
    assert (code, "the default --sampler" in err) == (int(not is_same), not is_same)
