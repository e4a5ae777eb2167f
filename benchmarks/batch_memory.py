"""Runs `gramrail batch` on many rows with a tiny random model, and watches its memory.

Every tenth row has a schema of its own, which no other row has. The second run finds the output
finished, so it times the check that a resumed job begins with.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

MAKE_MODEL = """
import sys, toy_models
model = toy_models.random_model()
model.hf_model.save_pretrained(sys.argv[1])
model.tokenizer.save_pretrained(sys.argv[1])
"""
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
MARKS = 10


def write_input(path: Path, rows: int) -> None:
    with path.open("w") as file:
        for index in range(rows):
            row = {"id": index, "prompt": f"Row {index}", "padding": "x" * 500}
            own = {"schema": {"enum": [index, -index]}} if index % 10 == 0 else {}
            file.write(json.dumps(row | own) + "\n")


def watch(command: list[str], output: Path, rows: int) -> None:
    """Prints the job's most memory during each tenth of the rows, and its CPU time so far."""
    done, size, mark, memory = 0, 0, 1, 0
    with psutil.Popen(command) as job:
        while job.poll() is None:
            memory, cpu = max(memory, job.memory_info().rss), sum(job.cpu_times()[:2])
            if output.exists():
                with output.open("rb") as file:
                    file.seek(size)
                    done, size = done + file.read().count(b"\n"), file.tell()
            if mark <= MARKS and done >= rows * mark // MARKS:
                print(
                    f"{done:>9,} rows  {memory / 2**20:6.1f} MiB  {cpu:6.1f} s of CPU", flush=True
                )
                mark, memory = done * MARKS // rows + 1, 0
            time.sleep(0.1)
    if job.returncode:
        sys.exit(job.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the command.")
    parser.add_argument("--rows", type=int, default=100_000)
    arguments, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder, tests = Path(name), Path(__file__).parents[1] / "tests"
        subprocess.run([sys.executable, "-c", MAKE_MODEL, folder / "model"], cwd=tests, check=True)
        write_input(folder / "in.jsonl", arguments.rows)
        output = folder / "out.jsonl"
        command = [sys.executable, "-m", "gramrail", "batch", str(folder / "in.jsonl")]
        command += ["--schema", json.dumps(SCHEMA), "--model", str(folder / "model")]
        command += ["--batch-size", "64", "-o", str(output), *others]
        watch(command, output, arguments.rows)
        before = sum(psutil.Process().cpu_times()[2:4])
        subprocess.run(command, check=True)
        seconds = sum(psutil.Process().cpu_times()[2:4]) - before
        print(f"Checking the finished output took {seconds:.1f} s of CPU")


if __name__ == "__main__":
    main()
