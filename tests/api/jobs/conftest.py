import json
import os
import sys

import pytest

from gramrail.cli import main
from toy_models import random_model

SCHEMA = {
    "type": "object",
    "properties": {"n": {"enum": [1, 2, 3]}, "s": {"type": "string", "maxLength": 6}},
    "required": ["n", "s"],
}


@pytest.fixture(scope="session")
def tiny_dir(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("model"), random_model()
    model.hf_model.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, which holds schema.json."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    return tmp_path


@pytest.fixture
def write_rows(folder):
    def write_rows(rows, name="in.jsonl"):
        (folder / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    return write_rows


@pytest.fixture
def batch(folder, tiny_dir, monkeypatch, capsys):
    """Runs the command in this process, and gives its status and stderr.

    Random weights seldom end an answer, so rows take a best effort unless told otherwise.
    """

    def batch(*arguments, best_effort=True):
        monkeypatch.setattr(os, "environ", os.environ.copy())
        words = ["gramrail", "batch", "--model", tiny_dir, "--max-tokens", 24, *arguments]
        words += ["--best-effort"] * best_effort
        monkeypatch.setattr(sys, "argv", list(map(str, words)))
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main()
        out, err = capsys.readouterr()
        assert out == ""
        return end.value.code, err

    return batch
