"""Kernels are compiled ahead by processes of their own, none of which outlives its block."""

import re
import subprocess
import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numba
import pytest
from typer.testing import CliRunner

from gramrail import GramrailError
from gramrail.accel import compiling
from gramrail.accel.compiling import KERNELS, compiling_beside, kernels_of, missing
from gramrail.automata import jit
from gramrail.cli import app

ROOT = Path(__file__).parents[2]
SMALL = "drafts"

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


@pytest.fixture
def children(tmp_path, monkeypatch):
    """Those started, with an empty cache."""
    started, start = [], subprocess.Popen

    def recorded(*arguments, **keywords):
        started.append(start(*arguments, **keywords))
        return started[-1]

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "cache_root", lambda: tmp_path)
    monkeypatch.setattr(compiling.subprocess, "Popen", recorded)
    return started


def test_every_kernel_that_the_source_asks_for_is_listed():
    listed = {kernel for group in KERNELS for kernel in kernels_of(group)}
    asked = set()
    for name in ("api", "automata", "sampler", "accel"):
        for file in (ROOT / name).rglob("*.py"):
            names = re.findall(r"\b(?:compiled|unchecked)\(([\w.]+)\)", file.read_text("utf-8"))
            if names := set(names) - {"function", "kernel"}:
                parts = file.relative_to(ROOT).with_suffix("").parts
                module = import_module(".".join(("gramrail", *parts[name == "api" :])))
                asked |= {attrgetter(each)(module) for each in names}
    assert asked == listed - set(kernels_of("apply_mask"))


def test_a_kernel_is_compiled_once_by_another_process(children, caplog):
    for is_first in (True, False):
        with compiling_beside([SMALL]) as is_compiling:
            assert is_compiling == is_first
    assert [child.returncode for child in children] == [0] and not missing([SMALL])
    assert "Compiled 1 of 1" in caplog.text


def test_an_interrupt_ends_the_processes(children):
    with pytest.raises(KeyboardInterrupt), compiling_beside(KERNELS):
        raise KeyboardInterrupt
    assert children and all(child.returncode for child in children)


def test_a_process_ends_when_its_parent_does(children):
    with compiling_beside(["JSON"]):
        children[0].stdin.close()
    assert children[0].returncode == 1 and missing(["JSON"])


def test_a_program_that_is_no_interpreter_is_not_started(children, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/frozen-app")
    with compiling_beside([SMALL]) as is_compiling:
        assert not is_compiling
    assert not children


def test_the_command_fails_where_nothing_can_be_kept(children, monkeypatch):
    monkeypatch.setattr(jit, "cache_root", lambda: None)
    monkeypatch.setattr(compiling, "cache_root", lambda: None)
    error = CliRunner().invoke(app, ["compile"]).exception
    assert isinstance(error, GramrailError) and error.place == "NUMBA_CACHE_DIR"


@pytest.mark.slow
def test_after_the_command_every_kernel_loads_from_disk(children):
    assert CliRunner().invoke(app, ["compile"]).exit_code == 0
    script = """if True:
        from gramrail.accel.compiling import KERNELS, compiled, kernels_of
        assert all(compiled(k).stats.cache_hits for group in KERNELS for k in kernels_of(group))
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
