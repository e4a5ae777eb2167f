import importlib.util
import json
import os
import pickle
import sys
import types

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gramrail
from gramrail import GramrailError
from gramrail.checks import quote, real_attributes
from gramrail.cli import main
from gramrail.cli.model_options import ModelFlags
from toy_models import continuing, fond_of, random_model, reciting

SOURCE = 'Ada said "hi" to Émile. The answer is here, in 3.5 lines!\nSee e.g. this.\n\n日本。語。'
CLAIM = {
    "type": "object",
    "properties": {
        "note": {"type": "string"},
        "quote": {"type": "string"},
        "more": {"type": "array", "items": {"type": "string"}, "minItems": 1},
    },
    "required": ["note", "quote", "more"],
}


@pytest.mark.parametrize(
    ("unit", "units"),
    [
        ("character", [*"ab a.b"]),
        ("word", ["ab", " ", "a", ".", "b", " ", "日", "本"]),
        ("sentence", ["A b.", " ", "A e.g. a!", " ", "B", "\n\n", "日。", "本"]),
        ("line", ["a b", "\n ", "a", "\n\n", "b a"]),
    ],
)
def test_quotes_are_exactly_the_runs_of_whole_units(unit, units):
    source, check = "".join(units), quote("".join(units), unit=unit)
    runs = [units[i:j] for i in range(len(units)) for j in range(i + 1, len(units) + 1)]
    if unit in ("sentence", "line"):
        runs = [run for run in runs if run[0].strip() and run[-1].strip()]
    spans = {"".join(run) for run in runs if "".join(run).strip()}
    for text in {source[i:j] + x for i in range(20) for j in range(24) for x in ("", "a")}:
        assert check(text) == (any(span.startswith(text) for span in spans), text in spans), text


@settings(max_examples=25)
@given(st.text('a "\\/\né🙂', min_size=1, max_size=4).filter(str.strip), st.booleans())
def test_a_quoted_field_may_use_any_escape(content, ascii_only):
    check = quote(f"x{content}x", field="a.q", unit="character")
    text = json.dumps({"q": "y", "a": [{"q": content}]}, ensure_ascii=ascii_only)
    assert all(check(text[:end])[0] for end in range(len(text))) and check(text)[1]
    assert check(text[:-4] + r"\u01") == check(text[:-4] + "y") == (False, False)


def test_a_misquote_becomes_a_span():
    result = gramrail.generate("Hi", reciting("answer is there"), check=quote(SOURCE))
    assert result.text.startswith("answer is") and result.text in SOURCE


def test_the_rest_of_a_unique_sentence_is_written_at_once():
    result = gramrail.generate("Hi", fond_of("T", 0), check=quote(SOURCE, unit="sentence"))
    assert result.text == "The answer is here, in 3.5 lines!"
    assert result.stats.model_passes == 3 < result.stats.forced_tokens


def test_the_source_is_drafted_though_the_prompt_lacks_it():
    model, check = random_model(), quote(SOURCE, unit="sentence")
    options = {"check": check, "fast_forward": False, "regex": "[ -~]*", "max_tokens": 40}
    drafted, plain = (gramrail.generate("Hi", model, draft=d, **options) for d in ("copy", None))
    assert drafted.text == plain.text and drafted.stats.model_passes < plain.stats.model_passes


@pytest.mark.parametrize("temperature", [0, 1])
def test_fields_are_quoted_even_when_the_budget_runs_out(temperature):
    check = pickle.loads(pickle.dumps(quote(SOURCE, field=["quote", "more"])))
    options = {
        "max_tokens": 36,
        "best_effort": True,
        "temperature": temperature,
        "seed": 0,
        "draft": None,
    }
    value = gramrail.generate("Hi", random_model(), schema=CLAIM, check=check, **options).value
    assert all(text.strip() and text in SOURCE for text in [value["quote"], *value["more"]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: quote(" "), "source: has no text"),
        (lambda: quote(b"a"), "source: must be a text"),
        (lambda: quote("a", unit="page"), "unit: must be one of"),
        (lambda: quote("a", field=[]), "field: must be a key"),
        (lambda: real_attributes([os]), "namespace: must map"),
        (lambda: gramrail.Generator("-", check=quote("a", field="q")), "needs a schema"),
        (lambda: gramrail.Generator("-", schema=CLAIM, check=quote("a", field="q")), "no such key"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(GramrailError, match=message):
        make()


class Shop:
    def __init__(self):
        self.stock = {}

    @property
    def total(self):
        raise AssertionError("a property was run")


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("import os\nos.path.join(a).b", (True, True)),
        ("import os\nos.pa", (True, False)),
        ("import os\nos.", (True, False)),
        ("import os\nos.pa(", (False, False)),
        ("import os\nos.path.joint", (False, False)),
        ("import os.path as p, json\nf(\n p.\n  nope", (False, False)),
        ("from os import (path, sep)\nsep.nope", (False, False)),
        ("from collections import deque\nq = deque([1])\nq.push", (False, False)),
        ("x = []; x.add", (False, False)),
        ("x = {1}\nx.add(2)\nx = f()\nx.any", (True, True)),
        ("x = [1][0]\nx.real", (True, True)),
        ("x = ''\nx, y = 1, 2\nx.real", (True, True)),
        ("b''.hex() + ''.hex", (False, False)),
        ("import os\n'os.nope' # os.nope\nf().os.nope", (True, True)),
        ("import os\ndef f(os):\n    os.any", (True, True)),
        ("import os\nfor i, os in x: os.any", (True, True)),
        ("import os\nwith f() as os: os.any", (True, True)),
        ("import not_installed\nnot_installed.any", (True, True)),
        ("shop.total.any + shop.stock.items", (True, True)),
        ("shop.stock.add", (False, False)),
        ("shop.price", (False, False)),
        ("shop.price = 3\n", (False, False)),
    ],
)
def test_the_monitor_refuses_only_what_it_knows_to_be_missing(text, verdict):
    check = real_attributes({"shop": Shop()})
    assert check(text) == verdict
    assert not verdict[0] or all(check(text[:end])[0] for end in range(len(text)))


def test_no_text_makes_the_monitor_load_a_module(tmp_path, monkeypatch):
    for name in ("named", "lazy"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    spec = importlib.util.find_spec("lazy")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    monkeypatch.setitem(sys.modules, "lazy", importlib.util.module_from_spec(spec))
    spec.loader.exec_module(sys.modules["lazy"])
    check, before = real_attributes(), set(sys.modules)
    for name in ("named", "lazy"):
        assert check(f"import {name}\n{name}().x + {name}.x.y") == (True, True)
    for name in sys.stdlib_module_names:
        check(f"import {name}.main\nfrom {name} import *\nimport {name} as m\nm.x")
    assert set(sys.modules) == before
    assert check("import graphlib\ngraphlib.nope") == (False, False)


def test_a_completion_gets_a_real_attribute_and_the_given_text_is_left_alone():
    prefix, suffix = "box.old()\nx = box.", "\nbox.gone\n"
    model, check = continuing(f"{prefix}sizes\n"), {"box": types.SimpleNamespace(size=1)}
    assert gramrail.complete(prefix, suffix, model=model, regex="[^#]*").text == "sizes"
    result = gramrail.complete(
        prefix, suffix, model=model, check=real_attributes(check), max_tokens=5
    )
    assert result.text.rstrip() == "size"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "source.txt").write_text(SOURCE, encoding="utf-8")
    (tmp_path / "cli_rules.py").write_text(
        "short = lambda t: len(t) < 6\nnever = lambda t: (True, False)"
    )

    def run(*arguments, model=None):
        monkeypatch.setattr(
            ModelFlags, "open", lambda _: model or pytest.fail("a model was opened")
        )
        monkeypatch.setattr(sys, "argv", ["gramrail", *arguments])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return run


def test_checks_on_the_command_line(run, tmp_path):
    for name in ("cli_rules:short", "cli_rules.py:short"):
        assert run("generate", "Hi", "--check", name, model=reciting("hello world"))[1] == "hello\n"
    quoting = ("--quote-from", "source.txt", "--quote-unit", "line", "--top-h", "0.4")
    assert run("generate", "Hi", *quoting, model=fond_of("S", 0))[1] == "See e.g. this.\n"
    never = ("--check", "cli_rules:never", "--check-attempts", "2", "--max-tokens", "2")
    code, out, err = run("generate", "Hi", *never, model=fond_of("x"))
    assert code and not out and "check_attempts (2)" in err
    (tmp_path / "a.txt").write_text("import os\nos.se")
    model = continuing("import os\nos.seps")
    assert run("complete", "a.txt", "--real-attributes", model=model)[1] == "p"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--check", "cli_rules"], "must be MODULE:FUNCTION"),
        (["--check", "cli_rules:other"], "has nothing called other"),
        (["--check", "absent.py:f"], "cannot load absent.py"),
        (["--check", "os:sep"], "must be a function"),
        (["--quote-from", "absent.txt"], "absent.txt"),
        (["--quote-field", "q"], "needs --quote-from"),
        (["--quote-from", "source.txt", "--quote-unit", "page"], "--quote-unit: must be"),
        (["--quote-from", "source.txt", "--quote-field", "q"], "needs a schema"),
    ],
)
def test_bad_flags_are_refused_before_the_model(run, arguments, message):
    code, out, err = run("generate", "Hi", *arguments)
    assert code and not out and message in " ".join(err.split())
