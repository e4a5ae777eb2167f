import json

import pytest
from typer.testing import CliRunner

from gramrail.cli import app

LABELS = [{"data": 1, "valid": True}, {"data": "1", "valid": False}]
FILES = {
    "mine/good/a.json": {"schema": {"type": "integer"}, "tests": LABELS},
    "mine/good/b.json": {"schema": {"minimum": 0}, "tests": LABELS},
    "mine/bare/c.json": {"$ref": "d.json"},
    "mine/bare/d.json": {"type": "null"},
    "mine/bare/e.json": {"$ref": "#/$defs/absent"},
    "suite/remotes/integer.json": {"type": "integer"},
    "suite/tests/draft7/refRemote.json": [
        {"schema": {"$ref": "http://localhost:1234/integer.json"}, "tests": LABELS},
        {"schema": False, "tests": LABELS[1:]},
    ],
}


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    return lambda line: CliRunner().invoke(app, ["bench", "--tokenizer", "bytes", *line.split()])


def test_a_run_reports_and_resumes(bench, tmp_path):
    (tmp_path / "mine/broken.json").write_text("{")
    command, out = "mine --test-suite suite --out mine/out", tmp_path / "mine/out"
    done = bench(command)
    assert done.exit_code == 0, done.exception
    results = json.loads((out / "results.json").read_text())
    labelled, bare = (results[name]["all"]["gramrail"] for name in ("labelled", "bare"))
    assert (labelled["pass"], labelled["invalid_accepted"]) == (1, 1)
    assert (bare["declared"], bare["refused"]) == (2, 1)
    assert results["suite"]["draft7"]["parts"]["required"]["gramrail"]["right"] == 3
    assert "broken.json:1:2" in results["skipped"][0]
    assert "good/b" in done.stdout and "50.0%" in done.stdout
    assert (out / "plot.png").read_bytes().startswith(b"\x89PNG")

    records = (out / "records.jsonl").read_text()
    assert bench(f"{command} --resume").stdout == done.stdout
    assert (out / "records.jsonl").read_text() == records


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("absent", "absent: no such file or folder"),
        ("mine --against guidance", "unknown engine 'guidance'"),
        ("mine --test-suite mine/good", "has no tests/draft* folder"),
        ("mine --model ./absent", "no such model folder"),
        ("mine --out mine/good/a.json", "cannot keep results here"),
    ],
)
def test_bad_arguments_are_named_before_any_work(bench, tmp_path, line, message):
    assert message in str(bench(line).exception)
    assert not (tmp_path / "gramrail-bench").exists()
