import os
from functools import partial, reduce

import pytest

from gramrail import GramrailError
from gramrail.bench.workers import Caps, TaskFailure, Worker

# The child evaluates each task, so that it needs to import nothing from the tests.
EVALUATOR = partial(partial, eval)
PROCESS_ID = "__import__('os').getpid()"


@pytest.mark.parametrize(
    ("task", "caps", "kind"),
    [
        ("__import__('time').sleep(60)", Caps(seconds=1), "timeout"),
        ("(b'x' * 2**27, __import__('time').sleep(60))", Caps(megabytes=64), "memory"),
        ("__import__('os')._exit(3)", Caps(), "crash"),
    ],
)
def test_a_runaway_task_costs_its_process_and_nothing_else(task, caps, kind):
    with Worker("engine", EVALUATOR, caps) as worker:
        first = worker.run(PROCESS_ID)
        assert worker.run(task).kind == kind
        second = worker.run(PROCESS_ID)
    assert len({first, second, os.getpid()}) == 3
    for process in (first, second):
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


def test_an_exception_is_reported_and_the_process_stays_warm():
    with Worker("engine", EVALUATOR, Caps()) as worker:
        first = worker.run(PROCESS_ID)
        assert worker.run("1 / 0") == TaskFailure("error", "ZeroDivisionError: division by zero")
        assert worker.run(PROCESS_ID) == first


def test_a_task_too_deep_to_pickle_is_an_error():
    with Worker("engine", EVALUATOR, Caps(seconds=5)) as worker:
        assert "too deeply" in worker.run(reduce(lambda inner, _: [inner], range(10**5), [])).detail
        assert worker.run("1") == 1


def test_an_idle_process_cleans_up(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with Worker("engine", EVALUATOR, Caps()) as worker:
        finalize = "__import__('multiprocessing').util.Finalize"
        assert worker.run(
            f"bool({finalize}(None, __import__('os').rmdir, [{str(scratch)!r}], None, 0))"
        )
    assert not scratch.exists()


def test_a_job_that_cannot_start_stops_the_run():
    with pytest.raises(GramrailError, match="engine: could not start: ValueError"):
        Worker("engine", partial(int, "x"), Caps()).run(None)
