import ipaddress
import os
import pickle
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from gramrail import GramrailError
from gramrail.jobs import on_ray
from gramrail.jobs.rows import InputRow, JobError

pytest.importorskip("pyarrow")

SECONDS = 400
STALLING_CHECK = """
import os, time

def stalls_once(text):
    if "stall" in text and not os.path.exists("stalled"):
        os.mkdir("stalled")
        open(f"stalled/{os.getpid()}", "w").close()
        time.sleep(600)
    return True
"""


def titles(job):
    found = {}
    with suppress(psutil.NoSuchProcess):
        for process in job.children(recursive=True):
            with suppress(psutil.Error):
                found[process] = " ".join(process.cmdline())
    return found


def listening_addresses(processes):
    for process in processes:
        with suppress(psutil.Error):
            for socket in process.net_connections():
                if socket.status == psutil.CONN_LISTEN:
                    yield ipaddress.ip_address(socket.laddr.ip.removeprefix("::ffff:"))


def run_killing_the_stalled_worker(command, deadline):
    """Gives the status, stderr, and whether a worker was killed."""
    killed = False
    with open("stderr", "w") as err, psutil.Popen(command, stderr=err) as job:
        try:
            while job.poll() is None:
                assert time.monotonic() < deadline, f"timed out; killed a worker: {killed}"
                time.sleep(0.2)
                if killed or not (stalled := [int(each.name) for each in Path().glob("stalled/*")]):
                    continue
                started = titles(job)
                workers = {each.pid: each for each in started if "ray::MapWorker" in started[each]}
                if len(workers) == 2:
                    addresses = list(listening_addresses([job, *started]))
                    assert addresses and all(address.is_loopback for address in addresses)
                    assert not any("dashboard.py" in title for title in started.values())
                    workers[stalled[0]].kill()
                    killed = True
        finally:
            for process in [*titles(job), job]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    return job.returncode, Path("stderr").read_text(), killed


@pytest.mark.slow
def test_two_workers_match_one_process_though_one_is_killed(batch, write_rows, tiny_dir):
    """A worker stalls in one row, so the kill always lands. The job resumes a torn batch, too."""
    pytest.importorskip("ray")
    rows = [{"id": 10**30 + row, "prompt": f"row {row}"} for row in range(40)]
    rows[20:22] = [{"prompt": 7}, {"prompt": "a", "schema": {"const": ["stall", None]}}]
    write_rows(rows)
    Path("rule.py").write_text(STALLING_CHECK)
    Path("stalled").mkdir()
    options = ["in.jsonl", "--schema", "schema.json", "--temperature", "1", "--seed", "1"]
    options += ["--check", "rule.py:stalls_once", "--best-effort"]
    status, err = batch(*options, "-o", "here.jsonl")
    assert status == 0, err
    expected = Path("here.jsonl").read_bytes()
    assert expected.count(b'"value"') == len(rows) - 1
    Path("ray.jsonl").write_bytes(expected[: expected.index(b"row 3")])
    Path("stalled").rmdir()

    options += ["--model", tiny_dir, "--max-tokens", "24", "--batch-size", "2", "-o", "ray.jsonl"]
    command = [sys.executable, "-m", "gramrail", "batch", "--ray", *options, "--workers", "2"]
    deadline = time.monotonic() + SECONDS
    for _ in range(3):  # Ray gives its agent a fixed 15 s to start, which a busy machine misses.
        status, err, killed = run_killing_the_stalled_worker(command, deadline)
        if "cannot start Ray" not in err:
            break
    assert (status, killed) == (0, True), err
    assert Path("ray.jsonl").read_bytes() == expected


def test_a_worker_starts_once_and_sends_its_error_back(monkeypatch):
    started = []

    def failing(recipe):
        started.append(recipe)
        raise JobError("no such model", "--model")

    monkeypatch.setattr(on_ray, "Answerer", failing)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    worker = on_ray._Worker(pickle.dumps("recipe"), os.getcwd(), on_ray._Tries().count)
    errors = [error for _ in range(2) for error in on_ray._contents(worker(on_ray._block([])))]
    assert started == ["recipe"] and list(map(str, errors)) == ["--model: no such model"] * 2


def test_our_errors_come_back_as_they_were_raised():
    wrap = pytest.importorskip("ray.exceptions").RayTaskError
    ours = JobError("no such model", "--model")
    assert on_ray._as_ours(ours) is ours
    assert str(on_ray._as_ours(wrap("read", "", ours).as_instanceof_cause())) == str(ours)
    assert "the workers failed (no room)" in str(on_ray._as_ours(wrap("", "", OSError("no room"))))


def test_a_batch_that_kills_every_worker_ends_the_job(monkeypatch):
    monkeypatch.setattr(on_ray, "Answerer", lambda recipe: sys.exit)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    tries, block = on_ray._Tries(), on_ray._block([InputRow(4, 7, {}), InputRow(5, 9, {})])
    *doomed, last = (on_ray._Worker(pickle.dumps(None), ".", tries.count) for _ in range(4))
    for worker in doomed:
        with pytest.raises(SystemExit):
            worker(block)
    (error,) = on_ray._contents(last(block))
    assert "a worker died 3 times on lines 7 to 9" in str(error)


@pytest.mark.parametrize(
    "options",
    [
        ("--regex", "[a-z]{3}", "--check", "rule.py:short"),
        ("--quote-from", "rule.py"),
        ("--tools", "tools.yaml", "--reasoning", 2, "--max-tokens", 80),
    ],
)
def test_options_survive_the_way_to_a_worker(batch, write_rows, monkeypatch, options):
    pytest.importorskip("ray")

    def answer_in_worker(cluster, recipe, source, start, size):
        worker = on_ray._Worker(on_ray._packed(recipe), os.getcwd(), on_ray._Tries().count)
        yield from on_ray._contents(worker(on_ray._block(*source.batches(start, size))))

    monkeypatch.setattr(on_ray, "answer_on_ray", answer_in_worker)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("rule.py").write_text("def short(text):\n    return set(text) <= set('xy')\n")
    Path("tools.yaml").write_text("- name: now")
    write_rows([{"prompt": "a"}])
    assert batch("in.jsonl", *options, "-o", "ray.jsonl", "--ray")[0] == 0
    batch("in.jsonl", *options, "-o", "here.jsonl")
    assert Path("ray.jsonl").read_bytes() == Path("here.jsonl").read_bytes()
    assert b'"value"' in Path("ray.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "address"),
    [
        (["in.jsonl", "--ray"], "local"),
        (["--ray", "in.jsonl"], "local"),
        (["--ray", "--seed", "1", "in.jsonl"], "local"),
        (["--ray", "auto", "in.jsonl"], "auto"),
        (["in.jsonl", "--ray", "localhost:6379"], "localhost:6379"),
        (["in.jsonl", "--ray=localhost:6379"], "localhost:6379"),
    ],
)
def test_the_address_may_be_left_out(batch, monkeypatch, arguments, address):
    def refuse(given, *_):
        raise JobError(given)

    monkeypatch.setattr(on_ray, "Cluster", refuse)
    assert batch("-o", "out.jsonl", *arguments) == (1, f"error: {address}\n")


def test_a_client_address_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(GramrailError, match="driven from a node of the cluster"):
        on_ray.Cluster("ray://localhost:10001")
    monkeypatch.setattr(on_ray, "find_spec", lambda name: None)
    with pytest.raises(GramrailError, match=r"\[ray\] extra"):
        on_ray.Cluster("local")


@pytest.mark.parametrize(
    ("nodes", "wanted", "device", "plan"),
    [
        ([{"CPU": 2}], None, None, (1, 2, 0)),
        ([{"CPU": 2}], 2, None, (2, 1, 0)),
        ([{"CPU": 8}] * 3, 4, None, (4, 4, 0)),
        ([{}, {"CPU": 16, "GPU": 2}], None, None, (2, 1, 1)),
        ([{}, {"CPU": 16, "GPU": 2}], None, "cpu", (4, 4, 0)),
        ([{"CPU": 64}], None, None, (8, 8, 0)),
    ],
)
def test_workers_fit_the_nodes_and_the_work(nodes, wanted, device, plan):
    assert on_ray.plan_workers(nodes, wanted, device, batches=8) == plan
