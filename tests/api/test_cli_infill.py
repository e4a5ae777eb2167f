import io
import os
import re
import sys

import pytest

from gramrail.cli import main
from gramrail.cli.model_options import ModelFlags
from toy_denoisers import random_masked_lm
from toy_models import reciting

PHONE = ["--regex", r"\d{3}-\d{4}"]


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def run(*arguments, stdin="", model=None):
        monkeypatch.setattr(ModelFlags, "open", lambda _: model or reciting("555-0199"))
        monkeypatch.setattr(sys, "argv", ["gramrail", "infill", *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return run


def test_the_template_is_text_or_a_file_or_stdin(run, tmp_path):
    (tmp_path / "phone.txt").write_text("5...-...9\n")
    for arguments in (["5...-...9"], ["phone.txt"], ["-"], ["5@-@9", "--gap", "@"]):
        code, out, err = run(*arguments, *PHONE, stdin="5...-...9\r\n")
        assert (code, out) == (0, "555-0199\n")
        assert err.endswith(", stop\n")


def test_a_bare_schema_takes_the_layout_of_the_template(run, tmp_path):
    (tmp_path / "pair.json").write_text('{"type": "array", "items": {"type": "integer"}}')
    out = run("[ ...,2 ]", "--schema", "pair.json", model=reciting("[ 1,2 ]"))[1]
    assert out == "[ 1,2 ]\n"


def test_a_diffusion_model_fills_it_under_a_trace(run):
    code, out, err = run("5...-...9", *PHONE, "--trace", model=random_masked_lm())
    assert code == 0 and re.fullmatch(r"5\d\d-\d{3}9\n", out)
    assert "sampled" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["5...-x...9"], "the template, line 1, column 5: "),
        (["lines.txt"], "lines.txt, line 2, column 4: "),
        (["missing.txt"], "is no file, and has no gap"),
        (["5...", "--gap", ""], "--gap: must not be empty"),
    ],
)
def test_errors_point_at_the_place(run, tmp_path, arguments, message):
    (tmp_path / "lines.txt").write_text("5...\n...x...\n")
    code, out, err = run(*arguments, "--regex", r"[\d\n]+-\d+")
    assert (code, out) == (1, "") and message in err
