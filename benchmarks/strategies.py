"""Counts the schemas that `from_schema` serves, beside hypothesis-jsonschema.

A schema is served if Hypothesis draws its examples within the caps and `jsonschema` finds them all
valid. Health checks are off for both. Exits with 1 if gramrail draws an invalid value.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
import warnings
from collections import Counter
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import jsonschema
from hypothesis import HealthCheck, Phase, given, seed, settings
from referencing import Registry
from rich.console import Console
from rich.progress import track

from gramrail import GramrailError
from gramrail.bench.sources import open_sources, select
from gramrail.bench.tables import new_table, number
from gramrail.bench.validation import FORMAT_CHECKER, judge
from gramrail.bench.workers import Caps, TaskFailure, Worker, describe

MODULES = {"gramrail": "gramrail.testing", "hypothesis-jsonschema": "hypothesis_jsonschema"}
OUTCOMES = {
    "served": "served",
    "inexact": "of these, invalid under ECMA-262 patterns, exact decimals or formats",
    "invalid": "drew an invalid value",
    "error": "refused, or raised",
    "capped": "ran out of time or memory",
}


class Outcome(NamedTuple):
    kind: str
    detail: str = ""
    seconds: float = 0


class Drawer:
    def __init__(self, library: str, examples: int) -> None:
        warnings.simplefilter("ignore")
        self.from_schema = import_module(MODULES[library]).from_schema
        self.examples = examples
        self({"type": "object", "properties": {"a": {"pattern": "^q"}}})

    def __call__(self, schema: Any) -> Outcome:
        start = time.process_time()
        try:
            values = self.draw(json.loads(json.dumps(schema, default=float)))
        except Exception as error:
            return Outcome("error", describe(error))
        return verdict(schema, values)._replace(seconds=time.process_time() - start)

    def draw(self, schema: Any) -> list[Any]:
        values: list[Any] = []

        @seed(0)
        @settings(
            max_examples=self.examples,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(self.from_schema(schema))
        def collect(value: Any) -> None:
            values.append(value)

        collect()
        return values


def verdict(schema: Any, values: list[Any]) -> Outcome:
    """By stock `jsonschema`, which the peer aims at; where that breaks, by the exact judge."""
    outcome = Outcome("served")
    for value in values:
        text = json.dumps(value, default=float)
        exact = judge(schema, text)
        try:
            validator = jsonschema.validators.validator_for(schema)(schema, registry=Registry())
            fault = next((error.message[:200] for error in validator.iter_errors(value)), None)
        except Exception:
            fault = exact.reason if exact.verdict == "invalid" else None
        # Under `oneOf` or `not`, a value may be valid only when formats are asserted.
        if fault is not None and not _valid_with_formats(schema, value):
            return Outcome("invalid", f"{fault}: {text[:2000]}")
        if exact.verdict in ("invalid", "bad_format"):
            outcome = Outcome("inexact", f"{exact.reason}: {text[:2000]}")
    return outcome


def _valid_with_formats(schema: Any, value: Any) -> bool:
    draft = jsonschema.validators.validator_for(schema)
    try:
        return draft(schema, registry=Registry(), format_checker=FORMAT_CHECKER).is_valid(value)
    except Exception:
        return False


def offline_drawer(library: str, examples: int) -> Drawer:
    """The peer's validators would otherwise fetch the addresses that a schema refers to."""

    def refuse(event: str, _: object) -> None:
        if event in ("urllib.Request", "socket.getaddrinfo", "socket.connect"):
            raise OSError("nothing is fetched")

    sys.addaudithook(refuse)
    return Drawer(library, examples)


def show(outcomes: dict[str, list[Outcome]]) -> None:
    table = new_table("Schemas", ("",), list(outcomes))
    counts = [Counter(outcome.kind for outcome in part) for part in outcomes.values()]
    table.add_row("all", *(number(count.total()) for count in counts))
    for kind, label in OUTCOMES.items():
        table.add_row(label, *(number(c[kind] + c["inexact"] * (kind == "served")) for c in counts))
    rows = [row for row in zip(*outcomes.values(), strict=True) if all(o.seconds for o in row)]
    if rows:
        times = (median(o.seconds for o in column) for column in zip(*rows, strict=True))
        table.add_row("median CPU ms where all draw", *(number(1000 * each) for each in times))
    Console(width=120).print(table)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", help="as for gramrail bench")
    parser.add_argument("--only", action="append", default=[], help="a glob of splits or cases")
    parser.add_argument("--sample", type=int, default=200, help="how many files")
    parser.add_argument("--seed", type=int, default=0, help="chooses the sample")
    parser.add_argument("--examples", type=int, default=20, help="per schema")
    parser.add_argument("--timeout", type=float, default=10, help="seconds per schema")
    parser.add_argument("--alone", action="store_true", help="leave the peer out")
    parser.add_argument("--out", type=Path, default=Path("gramrail-bench/strategies.jsonl"))
    arguments = parser.parse_args()
    libraries = [name for name, module in MODULES.items() if find_spec(module)]
    outcomes: dict[str, list[Outcome]] = {n: [] for n in libraries[: 1 if arguments.alone else 2]}
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        files = stack.enter_context(open_sources(arguments.paths))
        out = stack.enter_context(arguments.out.open("w", buffering=1))
        workers: dict[str, Worker[Any, Outcome]] = {}
        for name in outcomes:
            job = partial(offline_drawer, name, arguments.examples)
            workers[name] = stack.enter_context(Worker(name, job, Caps(arguments.timeout)))
        chosen = select(files, arguments.only, arguments.sample, arguments.seed)
        for file in track(chosen, "Drawing", console=Console(stderr=True), transient=True):
            for case in file.read():
                for name, worker in workers.items():
                    outcome = worker.run(case.schema)
                    if isinstance(outcome, TaskFailure):
                        capped = outcome.kind in ("timeout", "memory")
                        outcome = Outcome("capped" if capped else "error", str(outcome))
                    outcomes[name].append(outcome)
                    record = {"case": case.name, "library": name, **outcome._asdict()}
                    print(json.dumps(record), file=out)
    show(outcomes)
    print(f"Every outcome, with its reason: {arguments.out}")
    return int(any(outcome.kind == "invalid" for outcome in outcomes["gramrail"]))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except GramrailError as error:
        sys.exit(f"error: {error}")
