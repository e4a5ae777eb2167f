"""Shows how cost grows with size: of a schema, of a document, and of a process's history."""

from __future__ import annotations

import argparse
import gc
import json
import random
import sys
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from statistics import mean, median
from typing import Any

import psutil
from rich.console import Console
from rich.table import Table

from gramrail import GramrailError
from gramrail.bench.cases import BenchCase, LabelledInstance
from gramrail.bench.engines import OURS, installed_version
from gramrail.bench.replay import Replay, Replayer, ReplayTask, follow
from gramrail.bench.tables import new_table, number
from gramrail.bench.tokenizer import LLAMA3, Tokenizer, load_tokenizer
from gramrail.bench.workers import Caps, TaskFailure, Worker

Example = tuple[Any, Any]
"""A schema and a valid instance."""
Task = Callable[[Replayer], Any]
WORDS = ("amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heath", "inlet", "juniper")
RECORD = {
    "type": "object",
    "properties": {
        "id": {"type": "integer", "minimum": 0},
        "name": {"type": "string", "maxLength": 40},
        "kind": {"enum": list(WORDS[:4])},
    },
    "required": ["id", "name"],
    "additionalProperties": False,
}


def name(index: int) -> str:
    return f"{WORDS[index % 10]}_{WORDS[index // 10 % 10]}_{index}"


def record(index: int) -> dict[str, Any]:
    return {"id": index, "name": name(index), "kind": WORDS[index % 4]}


def prose(words: int) -> str:
    return " ".join(random.Random(0).choices(WORDS, k=words))


def large_schema(size: int) -> Example:
    """Sections of 20 distinct record types each, all reachable, in about `size` bytes."""

    def section(index: int) -> dict[str, Any]:
        members = {
            name(member): {
                **RECORD,
                "properties": {**RECORD["properties"], name(index): {"const": member}},  # type: ignore[dict-item]
            }
            for member in range(20)
        }
        return {"type": "object", "properties": members, "additionalProperties": False}

    count = max(size // len(json.dumps(section(0))), 1)
    sections = {name(index): section(index) for index in range(count)}
    used = range(0, count, max(count // 10, 1))
    instance = {name(index): {name(3): record(index)} for index in used}
    return {"type": "object", "properties": sections, "additionalProperties": False}, instance


def long_enum(size: int) -> Example:
    values = [name(index) for index in range(size)]
    return {"type": "array", "items": {"enum": values}}, random.Random(0).choices(values, k=100)


def many_properties(size: int) -> Example:
    properties = {name(index): {"type": "integer"} for index in range(size)}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema, {name(index): index for index in range(size)}


def long_string(size: int) -> Example:
    return {"type": "string", "maxLength": size}, prose(1000)[:size]


def fresh_schema(index: int) -> Example:
    """No two share their keys, bounds, enum or pattern, so no cache can settle down."""
    properties = {
        name(index): {"type": "integer", "minimum": index},
        "code": {"type": "string", "pattern": f"^{name(index)}-[a-z]{{1,{3 + index % 7}}}$"},
        "note": {"type": "string", "maxLength": 20 + index},
        "kind": {"enum": [name(index), name(index + 1)]},
    }
    values = (index, f"{name(index)}-abc", "a short note", name(index))
    return {"type": "object", "properties": properties}, dict(zip(properties, values, strict=True))


SCHEMAS: dict[str, tuple[Callable[[int], Example], int]] = {
    "schema bytes": (large_schema, 5_000_000),
    "enum values": (long_enum, 10_000),
    "properties": (many_properties, 2_000),
    "maxLength": (long_string, 1_000_000),
}
DOCUMENTS: dict[str, Callable[[int], Example]] = {
    "array of records": lambda n: ({"type": "array", "items": RECORD}, [*map(record, range(n))]),
    "one dict": lambda n: (
        {"type": "object", "additionalProperties": {"type": "integer"}},
        {name(index): index for index in range(n)},
    ),
    "one string": lambda n: ({"type": "string", "maxLength": 1_000_000}, prose(n)),
}


def task_of(example: Example, tokenizer: Tokenizer) -> ReplayTask:
    schema, instance = example
    return ReplayTask.of(
        BenchCase("", "labelled", "", schema, (LabelledInstance(instance, True),)), tokenizer
    )


def replay(task: ReplayTask, replayer: Replayer) -> Replay:
    return replayer(task)


def every_mask(task: ReplayTask, replayer: Replayer) -> array[int]:
    engine, durations = replayer.engine, array("q")
    cursor = engine.start(engine.compile(engine.prepare(task.case)))
    if not follow(engine, cursor, task.spellings[0], durations):
        raise ValueError(f"token {len(durations) - 1} of a valid document was rejected")
    return durations


def megabytes_after(tasks: list[ReplayTask], replayer: Replayer) -> float:
    for task in tasks:
        if (result := replayer(task)).verdict != "pass":
            raise ValueError(f"{result.verdict}: {result.detail}")
    gc.collect()
    return float(psutil.Process().memory_info().rss / 2**20)


def make_job(engine: str, tokenizer: str) -> Callable[[Task], Any]:
    replayer = Replayer.warmed(engine, tokenizer)
    return lambda task: task(replayer)


Workers = dict[str, Worker[Task, Any]]


def schemas(workers: Workers, tokenizer: Tokenizer, scale: float) -> Table:
    columns = ("size", "first\nmask ms", "mask\nmean µs", "mask\np99 µs")
    table = new_table("Large schemas, beside a tenth of their size", ("", "engine"), columns)
    for label, (make, full_size) in SCHEMAS.items():
        sizes = [max(round(full_size * scale * share), 1) for share in (0.1, 1)]
        tasks = [task_of(make(size), tokenizer) for size in sizes]
        for engine, worker in workers.items():
            for size, task in zip(sizes, tasks, strict=True):
                result = Replay.of(worker.run(partial(replay, task)))
                if result.verdict == "pass" and result.first_mask_ns is not None:
                    masks = result.masks
                    times = (result.first_mask_ns / 1e6, masks.mean_us(), masks.quantile_us(0.99))
                    table.add_row(label, engine, number(size), *map(number, times))
                else:
                    table.add_row(label, engine, number(size), result.verdict)
                    print(f"{engine}, {size:,} {label}: {result.detail}", file=sys.stderr)
        table.add_section()
    return table


def documents(workers: Workers, tokenizer: Tokenizer, scale: float) -> Table:
    columns = ("tokens", "first\nmean", "last\nmean", "first\np50", "last\np50", "slowest")
    title = "Long documents: µs a mask, in the first and last twentieth"
    table = new_table(title, ("", "engine"), columns)
    for label, make in DOCUMENTS.items():
        tokens_per_part = len(task_of(make(1000), tokenizer).spellings[0]) / 1000
        task = task_of(make(max(round(100_000 * scale / tokens_per_part), 20)), tokenizer)
        for engine, worker in workers.items():
            times = worker.run(partial(every_mask, task))
            if isinstance(times, TaskFailure):
                table.add_row(label, engine, times.kind)
                print(f"{engine}, {label}: {times}", file=sys.stderr)
                continue
            ends = (times[: len(times) // 20], times[-(len(times) // 20) :])
            figures = [*map(mean, ends), *map(median, ends), max(times)]
            table.add_row(label, engine, number(len(times)), *(number(f / 1000) for f in figures))
    return table


def memory(workers: Workers, tokenizer: Tokenizer, scale: float) -> Table:
    step = max(round(1000 * scale), 1)
    table = new_table("Resident megabytes of one process", (), ("schemas seen", *workers))
    for seen, tasks in batches(step, tokenizer):
        sizes = [worker.run(partial(megabytes_after, tasks)) for worker in workers.values()]
        table.add_row(
            number(seen), *(s.kind if isinstance(s, TaskFailure) else number(s) for s in sizes)
        )
    return table


def batches(step: int, tokenizer: Tokenizer) -> Iterator[tuple[int, list[ReplayTask]]]:
    yield 0, []
    for end in range(step, 10 * step + 1, step):
        yield end, [task_of(fresh_schema(index), tokenizer) for index in range(end - step, end)]


def main() -> None:
    parts = {part.__name__: part for part in (schemas, documents, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, help="all, unless given")
    parser.add_argument("--against", default="llguidance", help="peers, where installed")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--tokenizer", default=LLAMA3)
    parser.add_argument("--timeout", type=float, default=120, help="seconds per measurement")
    arguments = parser.parse_args()
    engines = [OURS, *filter(installed_version, arguments.against.replace(",", " ").split())]
    tokenizer = load_tokenizer(arguments.tokenizer)
    for part in [parts[arguments.part]] if arguments.part else parts.values():
        with ExitStack() as stack:
            workers: Workers = {}
            for engine in engines:
                job = partial(make_job, engine, arguments.tokenizer)
                workers[engine] = stack.enter_context(Worker(engine, job, Caps(arguments.timeout)))
            Console(width=100).print(part(workers, tokenizer, arguments.scale))


if __name__ == "__main__":
    try:
        main()
    except GramrailError as error:
        sys.exit(f"error: {error}")
