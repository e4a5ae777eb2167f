"""Every command takes a Python type for its schema."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gramrail.cli import app
from gramrail.cli.generation_options import ConstraintFlags
from gramrail.cli.model_options import ModelFlags
from toy_models import continuing, reciting

MODELS = """
from __future__ import annotations
from dataclasses import dataclass
from typing import Literal
from pydantic import BaseModel, Field, field_validator

class Ticket(BaseModel):
    level: int = Field(ge=1, le=9)
    owner: Owner | None = None
    tag: str = "new"

    @field_validator("level")
    @classmethod
    def even(cls, level):
        if level % 2:
            raise ValueError("must be even")
        return level * 10

@dataclass
class Owner:
    team: Team

Team = Literal["a", "b"]
LIMIT = 3
"""
TICKET = ("--schema", "types.py:Ticket")


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("types.py").write_text(MODELS)

    def run(*arguments, model=None):
        monkeypatch.setattr(ModelFlags, "open", lambda _: model)
        done = CliRunner().invoke(app, arguments)
        return done.exit_code, done.stdout, f"{done.stderr}{done.exception or ''}"

    return run


@pytest.mark.parametrize(
    ("command", "writing"),
    [
        (["generate", "Hi"], reciting),
        (["infill", '{"level": ...}', "--max-tokens", "8"], reciting),
        (["complete", "begun.json", "--whole"], continuing),
    ],
)
def test_validators_judge_what_a_command_writes(run, command, writing):
    Path("begun.json").write_text('{"level":')
    code, out, err = run(*command, *TICKET, model=writing('{"level": 4}'))
    assert (code, out.strip()) == (0, '{"level": 4}'), err
    code, out, err = run(*command, *TICKET, model=writing('{"level": 3}'))
    assert (code, out) == (1, "") and "must be even" in err


def test_check_runs_the_validators(run):
    for name, level in {"good": 2, "odd": 3, "large": 10}.items():
        Path(name).write_text(f'{{\n "level": {level}}}')
    code, out, _ = run("check", "types.py:Ticket", "good", "odd", "large")
    assert code == 1 and "good: valid" in out and "large:2:" in out
    assert "odd:2:11: refused by the validators of Ticket (level: Value error, must be even)" in out


def test_examples_pass_the_validators(run):
    code, out, _ = run("examples", "types.py:Ticket", "-n", "20", "--seed", "0")
    assert code == 0 and {json.loads(x)["level"] for x in out.split("\n")[:-1]} == {2, 4, 6, 8}
    Path("never.py").write_text(MODELS.replace("level % 2", "level"))
    assert "refused 1,000 random texts" in run("examples", "never.py:Ticket")[2]


def test_a_module_may_lie_in_a_package(run):
    Path("helpdesk_app").mkdir()
    Path("helpdesk_app/base.py").write_text(MODELS)
    Path("helpdesk_app/models.py").write_text("from .base import Owner")
    assert '{"team":"a"}' in run("check", "helpdesk_app.models:Owner")[1]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("types.py", "name the type in it, as in types.py:Ticket"),
        ("types.py:Tikcet", "types.py has nothing called Tikcet"),
        ("types.py:LIMIT", "types.py:LIMIT: must be a type"),
        ("gone.py:Ticket", "cannot load gone.py: FileNotFoundError"),
        ("gone:Ticket", "cannot load gone: ModuleNotFoundError"),
    ],
)
def test_a_name_that_gives_no_type_is_explained(run, name, message):
    code, _, err = run("generate", "Hi", "--schema", name)
    assert code == 1 and message in err


def test_a_row_holds_the_instance_and_never_names_code(run):
    Path("trap.py").write_text("open('ran', 'w').close()\nTicket = int")
    cells = ["", "trap.py:Ticket", "trap:Ticket", "type: object"]
    Path("in.csv").write_text("prompt,schema\n" + "".join(f"a,{cell}\n" for cell in cells))
    model = reciting('{"level": 4}')
    assert run("batch", "in.csv", *TICKET, "--flatten", "-o", "typed", model=model)[0] == 0
    *typed, own = map(json.loads, Path("typed").read_text().splitlines())
    assert [row["value"] for row in typed] == [{"level": 40, "owner": None, "tag": "new"}] * 3
    assert (typed[0]["level"], typed[0]["tag"], own["value"]) == (40, "new", {"level": 4})

    assert run("batch", "in.csv", "-o", "bare", model=model)[0] == 0
    assert Path("bare").read_text().count('"error"') == 2 and not Path("ran").exists()
    assert run("batch", "in.csv", *TICKET, "-o", "odd", model=reciting('{"level": 3}'))[0] == 0
    assert Path("odd").read_text().count("must be even") == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [(("le=9", "le=8"), "was begun with --schema"), (("% 2", "% 4"), "the code of --schema")],
)
def test_a_changed_type_stops_a_resume(run, change, message):
    Path("in.csv").write_text("prompt\na\n")
    command, model = ("batch", "in.csv", *TICKET, "-o", "out.csv"), reciting('{"level": 4}')
    assert run(*command, model=model)[0] == run(*command, model=model)[0] == 0
    Path("types.py").write_text(MODELS.replace(*change))
    code, _, err = run(*command, model=model)
    assert code == 1 and message in err


def test_another_process_finds_the_type_by_its_name(run):
    sent = pickle.dumps(ConstraintFlags(schema="types.py:Owner").keywords())
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)['schema'].type('a'))"
    done = subprocess.run([sys.executable, "-P", "-c", program], input=sent, capture_output=True)
    assert done.stdout.strip() == b"Owner(team='a')", done.stderr
