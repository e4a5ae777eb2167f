"""Measures the time and memory from a bad schema to its error, each in a new, warmed process.

Exits with 1 unless every input gets a `GrammarError` or `LimitError` with a place, within 2 s and
1 GB. Inputs that are merely hard may also be compiled, within the same bounds.
"""

from __future__ import annotations

import argparse
import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.text import Text

from gramrail import Grammar, GrammarError, LimitError, Limits, Matcher
from gramrail.automata import byte_vocabulary
from gramrail.bench.tables import new_table, number
from gramrail.bench.workers import Caps, TaskFailure, Worker, describe

MAX_SECONDS, MAX_MEGABYTES = 2, 1024
LIMITS = Limits()


def nested(depth: int, opening: str, closing: str) -> str:
    return opening * depth + "{}" + closing * depth


def chain(length: int, link: Callable[[dict[str, str]], Any], end: Any) -> str:
    """Definitions that each refer to the next one."""
    definitions = {f"d{i}": link({"$ref": f"#/$defs/d{i + 1}"}) for i in range(length)}
    return json.dumps({"$ref": "#/$defs/d0", "$defs": {**definitions, f"d{length}": end}})


def both(child: Any) -> Any:
    return {"type": "object", "properties": {"a": child, "b": child}, "required": ["a", "b"]}


def string(pattern: str, **keywords: Any) -> str:
    return json.dumps({"type": "string", "pattern": pattern, **keywords})


def combined(keyword: str, count: int, part: Callable[[int], Any]) -> str:
    return json.dumps({"type": "object", keyword: [part(index) for index in range(count)]})


def yaml_laughs() -> str:
    levels = [f"  d{i + 1}: &d{i + 1} {{allOf: [{', '.join([f'*d{i}'] * 9)}]}}" for i in range(30)]
    return "\n".join(["$defs:", "  d0: &d0 {type: string}", *levels, "allOf: [*d30]"])


BAD: dict[str, Callable[[], str]] = {
    "malformed JSON": lambda: '{"type": "object", "properties": {"a": }}',
    "JSON cut off after 5 MB": lambda: json.dumps({"enum": list(range(700_000))})[:5_000_000],
    "dangling $ref": lambda: '{"properties": {"a": {"$ref": "#/$defs/absent"}}}',
    "$ref to itself": lambda: '{"$ref": "#"}',
    "empty cycle of 10,000 $refs": lambda: chain(10_000, dict, {"$ref": "#/$defs/d0"}),
    "empty cycle through allOf": lambda: '{"allOf": [{"$ref": "#"}]}',
    "unsatisfiable bounds": lambda: '{"type": "integer", "minimum": 3, "maximum": 2}',
    "unsatisfiable pattern": lambda: string("^a{5}$", maxLength=4),
    "endless required recursion": lambda: json.dumps(both({"$ref": "#"})),
    "backreference": lambda: string(r"^(a+)\1$"),
    "file past source_bytes": lambda: json.dumps({"description": "x" * LIMITS.source_bytes}),
    "past subschemas": lambda: json.dumps(
        {"properties": {f"p{i}": {"const": i} for i in range(LIMITS.subschemas + 1)}}
    ),
    "just past nesting": lambda: nested(LIMITS.nesting + 2, '{"items":', "}"),
    "subschemas 100,000 deep": lambda: nested(100_000, '{"not":', "}"),
    "constant 100,000 deep": lambda: '{"const":' + nested(100_000, "[", "]") + "}",
    "regex groups 100,000 deep": lambda: string("(" * 100_000 + "a" + ")" * 100_000),
}
HARD: dict[str, Callable[[], str]] = {
    "chain of 50,000 $refs": lambda: chain(50_000, dict, {"type": "null"}),
    "$refs that double 60 times": lambda: chain(60, lambda ref: {"allOf": [ref, ref]}, {}),
    "shortest document 2**60 bytes": lambda: chain(60, both, {"type": "null"}),
    "YAML aliases, 9**30 nodes": yaml_laughs,
    "allOf of 40 anyOfs": lambda: combined(
        "allOf", 40, lambda i: {"anyOf": [{"required": [f"a{i}"]}, {"required": [f"b{i}"]}]}
    ),
    "oneOf of 200 that overlap": lambda: combined(
        "oneOf", 200, lambda i: {"properties": {f"a{i}": {"const": 1}, f"b{i}": {"const": 1}}}
    ),
    "40 overlapping key patterns": lambda: combined(
        "allOf", 40, lambda i: {"patternProperties": {f"^.{{{i}}}a": {"minimum": i}}}
    ),
    "regex of 2**40 states": lambda: string("a[ab]{40}$", **{"not": {"pattern": "a[ab]{39}.$"}}),
    "regex repeats, 10**9 in all": lambda: string("^((a{1000}){1000}){1000}$"),
    "minItems 10**9": lambda: '{"type": "array", "minItems": 1000000000}',
    "bound 1e999999999": lambda: '{"type": "integer", "minimum": 1e999999999}',
}


class Outcome(NamedTuple):
    seconds: float
    megabytes: float
    refused: bool
    placed: bool
    message: str


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage starts from the peak of the parent process.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def make_job() -> Callable[[Path], Outcome]:
    vocabulary = byte_vocabulary()
    row = np.zeros(vocabulary.mask_words, np.int32)
    Matcher(Grammar.from_json_schema({"pattern": "^a"}), vocabulary).fill_mask(row)

    def attempt(path: Path) -> Outcome:
        start = time.perf_counter()
        try:
            Matcher(Grammar.from_json_schema(path), vocabulary).fill_mask(row)
            said = (False, False, "compiled")
        except (GrammarError, LimitError) as error:
            said = (True, bool(error.place), describe(error).replace(f"{path.parent}/", ""))
        return Outcome(time.perf_counter() - start, peak_megabytes(), *said)

    return attempt


def is_right(outcome: Outcome, must_refuse: bool) -> bool:
    in_bounds = outcome.seconds <= MAX_SECONDS and outcome.megabytes <= MAX_MEGABYTES
    return in_bounds and (outcome.placed if outcome.refused else not must_refuse)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="keep the inputs whose names contain this")
    arguments = parser.parse_args()
    table = new_table("Bad and hard schemas", ("input", "", "outcome"), ("ms", "peak MB"))
    wrong = 0
    for name, make in {**BAD, **HARD}.items():
        if arguments.only not in name:
            continue
        with (
            tempfile.TemporaryDirectory() as scratch,
            Worker("gramrail", make_job, Caps(10 * MAX_SECONDS, 4 * MAX_MEGABYTES)) as worker,
        ):
            path = Path(scratch, "schema.yaml" if "YAML" in name else "schema.json")
            path.write_text(make())
            outcome = worker.run(path)
        if isinstance(outcome, TaskFailure):
            right, message, figures = False, str(outcome), []
        else:
            right, message = is_right(outcome, name in BAD), outcome.message
            figures = [outcome.seconds * 1000, outcome.megabytes]
        wrong += not right
        table.add_row(name, "ok" if right else "WRONG", Text(message[:160]), *map(number, figures))
    Console(width=140).print(table)
    print(f"{table.row_count - wrong} of {table.row_count} inputs were handled as promised.")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
