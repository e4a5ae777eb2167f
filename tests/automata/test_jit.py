"""A kernel survives whatever happens to its files, and a fork whatever other threads hold."""

from __future__ import annotations

import errno
import os
import signal
import threading
from pathlib import Path

import numba
import pytest
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from gramrail import Grammar, Matcher
from gramrail.automata import jit
from gramrail.automata.dfa.table import TABLE_LOCK
from gramrail.automata.locks import FreedByFork, awaited_by_fork
from gramrail.automata.naming import Naming
from gramrail.automata.numba_internals import COMPILER_LOCKS
from mask_oracles import AWKWARD_VOCAB, allowed_ids

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def tripled(number: int) -> int:
    return 3 * number


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "cache_root", lambda: tmp_path)
    return tmp_path


def is_loaded_from_disk():
    """Gets the kernel as a new process would."""
    kernel = jit.compiled.__wrapped__(tripled)
    assert kernel(14) == 42
    return bool(kernel.stats.cache_hits)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_damaged_file_is_compiled_again_and_replaced(folder):
    assert [is_loaded_from_disk(), is_loaded_from_disk()] == [False, True]
    (file,) = files_in(folder)
    whole = file.read_bytes()
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + bytes(512) + whole[middle + 512 :]):
        file.write_bytes(damaged)
        assert [is_loaded_from_disk(), is_loaded_from_disk()] == [False, True]


def test_kernels_are_read_from_a_folder_that_is_not_writable(folder, monkeypatch):
    assert not is_loaded_from_disk()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(folder))
    monkeypatch.setattr(jit, "cache_root", lambda: None)
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert jit.is_stored(tripled) and is_loaded_from_disk()


def test_a_full_disk_costs_only_the_cache(folder, monkeypatch):
    def write_some(path, _):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_some)
    assert not is_loaded_from_disk()
    assert not files_in(folder)


def test_a_folder_in_the_place_of_a_file_costs_only_the_cache(folder):
    is_loaded_from_disk()
    (file,) = files_in(folder)
    file.unlink()
    file.mkdir()
    assert not is_loaded_from_disk()


@pytest.mark.parametrize("is_cached", [False, True])
def test_ctrl_c_waits_until_numba_can_take_it(is_cached, folder, monkeypatch):
    def interrupted_codegen():
        signal.raise_signal(signal.SIGINT)
        reached.append(codegen())
        return reached[-1]

    if is_cached:
        is_loaded_from_disk()
    context, reached = cpu_target.target_context, []
    codegen, previous = context.codegen, signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(context, "codegen", interrupted_codegen)
        is_loaded_from_disk()
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert reached
    assert is_loaded_from_disk() == is_cached  # The compilation did not run to its end.


def test_numba_has_the_private_names_that_we_use():
    dispatcher = numba.njit(cache=True, _nrt=False)(tripled)
    kept = dispatcher._cache
    assert {"load", "save"} <= vars(type(kept._cache_file)).keys()
    assert "tripled" in kept._impl.filename_base and Path(kept.cache_path).is_dir()
    assert kept._impl.locator.get_source_stamp() and callable(kept._impl.locator.ensure_cache_path)
    assert callable(dispatcher.get_call_template)
    assert callable(kept._load_overload) and callable(kept._index_key)
    for lock in (ffi.lib._lock._lock, global_compiler_lock._lock):
        assert isinstance(lock, type(threading.RLock()))


def succeeds_in_a_fork(work):
    if not (child := os.fork()):
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            work()
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("held", range(4))
def test_a_fork_waits_for_a_thread_that_builds(held, folder):
    grammar = Grammar.from_lark('start: "a"+')
    expected = allowed_ids(Matcher(grammar, AWKWARD_VOCAB), AWKWARD_VOCAB)
    lock = [*COMPILER_LOCKS, TABLE_LOCK, grammar._language.lock][held]
    inner = awaited_by_fork(threading.RLock())  # A fork takes it first, and must give it up.
    holding = threading.Event()

    def build():
        with lock:
            holding.set()
            threading.Event().wait(0.02)
            with inner:
                pass

    def go_on():
        is_loaded_from_disk()
        assert allowed_ids(Matcher(grammar, AWKWARD_VOCAB), AWKWARD_VOCAB) == expected

    thread = threading.Thread(target=build)
    thread.start()
    holding.wait()
    assert succeeds_in_a_fork(go_on)
    thread.join()


def test_a_fork_frees_the_locks_that_it_does_not_wait_for():
    lock, holding, forked = FreedByFork(), threading.Event(), threading.Event()

    def hold():
        with lock:
            holding.set()
            forked.wait()

    def go_on():
        with lock:
            assert Naming(frozenset(), lambda: 1, Matcher).unfolded == 1

    thread = threading.Thread(target=lambda: Naming(frozenset(), hold, Matcher).unfolded)
    thread.start()
    holding.wait()
    succeeded = succeeds_in_a_fork(go_on)
    forked.set()
    thread.join()
    assert succeeded
