import ipaddress
import os
import pickle
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from gramrail import GramrailError
from gramrail.jobs import on_ray
from gramrail.jobs.rows import JobError

pytest.importorskip("pyarrow")

ROWS = 160


def lines():
    return Path("ray.jsonl").read_bytes().count(b"\n") if Path("ray.jsonl").exists() else 0


def titles(job):
    found = {}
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


def test_two_workers_match_one_process_though_one_is_killed(batch, write_rows, tiny_dir):
    """It also resumes, from a torn row in the middle of a batch."""
    pytest.importorskip("ray")
    rows = [{"id": 10**30 + row, "prompt": f"row {row}"} for row in range(ROWS)]
    rows[40:42] = [{"prompt": 7}, {"prompt": "a", "schema": {"const": [None]}}]
    write_rows(rows)
    options = ["in.jsonl", "--schema", "schema.json", "--temperature", "1", "--seed", "1"]
    assert batch(*options, "-o", "here.jsonl")[0] == 0
    expected = Path("here.jsonl").read_bytes()
    Path("ray.jsonl").write_bytes(expected[: expected.index(b"row 3")])

    options += ["--model", tiny_dir, "--max-tokens", "24", "--batch-size", "2", "-o", "ray.jsonl"]
    command = [sys.executable, "-m", "gramrail", "batch", "--ray", *options, "--workers", "2"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        try:
            busy = []
            while not busy:
                assert job.poll() is None, job.stderr.read()
                time.sleep(0.05)
                started = titles(job) if lines() > 3 else {}
                workers = [each for each, title in started.items() if "ray::MapWorker" in title]
                busy = [each for each in workers if ".submit" in started[each]]
            busy[0].kill()
            assert len(workers) == 2 and lines() < ROWS
            addresses = list(listening_addresses([job, *started]))
            assert addresses and all(address.is_loopback for address in addresses)
            assert not any("dashboard.py" in title for title in started.values())
            _, err = job.communicate()
        finally:
            with suppress(psutil.NoSuchProcess):
                job.kill()
    assert job.returncode == 0, err
    assert Path("ray.jsonl").read_bytes() == expected


def test_a_worker_starts_once_and_sends_its_error_back(monkeypatch):
    started = []

    def failing(recipe):
        started.append(recipe)
        raise JobError("no such model", "--model")

    monkeypatch.setattr(on_ray, "Answerer", failing)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    worker = on_ray._Worker(pickle.dumps("recipe"), os.getcwd())
    errors = [error for _ in range(2) for error in on_ray._contents(worker(on_ray._block([])))]
    assert started == ["recipe"] and list(map(str, errors)) == ["--model: no such model"] * 2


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
        worker = on_ray._Worker(on_ray._packed(recipe), os.getcwd())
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
