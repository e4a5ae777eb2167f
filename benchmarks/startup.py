"""Times the way from `import gramrail` to a first mask, in new processes, and weighs the indexes.

The first process starts with an empty kernel cache; the later ones reuse what it compiled.
With --model, it times a warm `gramrail generate` to its first token instead.
"""

from __future__ import annotations

import argparse
import gc
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "age": {"type": "integer", "minimum": 0},
        "code": {"type": "string", "pattern": "^[A-Z]{3}$"},
    },
    "required": ["name", "age", "code"],
}
DOCUMENT = '{"name": "Ada", "age": 36, "code": "LON"}'
HEAVY_MODULES = ("torch", "transformers", "jsonschema", "pydantic", "yaml", "rich", "typer")


def probe(inputs: Path) -> dict[str, Any]:
    """Runs in the new process. The tokens are read first, as a user's tokenizer would be."""
    import psutil

    tokens, eos_ids, spelling = pickle.loads(inputs.read_bytes())
    start = time.perf_counter()
    import numpy as np

    from gramrail import Grammar, Matcher, Vocabulary

    imported = time.perf_counter()
    row = np.zeros((len(tokens) + 31) // 32, np.int32)

    def write_document(vocabulary: Vocabulary) -> float:
        matcher = Matcher(Grammar.from_json_schema(SCHEMA), vocabulary)
        matcher.fill_mask(row)
        first_mask = time.perf_counter()
        for token in spelling:
            if not matcher.advance(token):
                raise SystemExit("a valid document was rejected")
            matcher.fill_mask(row)
        return first_mask

    def megabytes() -> float:
        gc.collect()
        return float(psutil.Process().memory_info().rss / 2**20)

    vocabularies = [Vocabulary(tokens, eos_ids=eos_ids)]
    first_mask = write_document(vocabularies[0])
    finished = time.perf_counter()
    heavy = [module for module in HEAVY_MODULES if module in sys.modules]
    # Further vocabularies add indexes but no code, so the growth is theirs alone.
    resident = megabytes()
    for extra in range(1, 5):
        vocabularies.append(Vocabulary([*tokens[:-1], b"\xff" * extra], eos_ids=eos_ids))
        write_document(vocabularies[-1])
    return {
        "import": imported - start,
        "first mask": first_mask - start,
        "first document": finished - start,
        "process": resident,
        "indexes": (megabytes() - resident) / 4,
        "heavy": heavy,
    }


def in_new_process(inputs: Path, cache: Path) -> tuple[dict[str, Any], str]:
    done = subprocess.run(
        [sys.executable, __file__, "--probe", str(inputs)],
        env={**os.environ, "NUMBA_CACHE_DIR": str(cache)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout), done.stderr.strip()


def show(label: str, runs: list[dict[str, Any]]) -> None:
    stages = ("import", "first mask", "first document")
    times = (f"{stage} {median(run[stage] for run in runs):.2f} s" for stage in stages)
    print(f"{label}: {', '.join(times)}")


def first_token(python: str, model: str, scratch: Path) -> float:
    """The answer is one token, so it is printed as soon as that is known."""
    (scratch / "schema.json").write_text('{"type": "boolean"}')
    command = [python, "-m", "gramrail", "generate", "Is 7 a prime? Say true or false."]
    # An installed package has its bytecode, so a checkout gets that too.
    bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch / "bytecode")}
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as notes,
        subprocess.Popen(
            [*command, "--schema", "schema.json", "--model", model],
            cwd=scratch,
            env=os.environ | bytecode,
            stdout=subprocess.PIPE,
            stderr=notes,
        ) as process,
    ):
        process.stdout.read(1)
        seconds = time.perf_counter() - start
        process.communicate()
        if process.returncode:
            notes.seek(0)
            sys.exit(notes.read())
    return seconds


def show_first_tokens(pythons: list[str], model: str, runs: int) -> None:
    """The installations take turns, and the first round only warms the caches."""
    model = os.path.abspath(model) if os.path.isdir(model) else model
    with tempfile.TemporaryDirectory() as scratch:
        rounds = [
            [first_token(python, model, Path(scratch)) for python in pythons]
            for _ in range(runs + 1)
        ]
    for python, times in zip(pythons, zip(*rounds[1:], strict=True), strict=True):
        spread = f"{min(times):.2f} to {max(times):.2f}"
        print(f"{python}: first token after {median(times):.2f} s (median of {runs}, {spread})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="how many later processes")
    parser.add_argument("--model", help="a Hub name or a folder")
    parser.add_argument("--beside", metavar="PYTHON", help="with --model, another installation")
    parser.add_argument("--probe", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.probe:
        print(json.dumps(probe(arguments.probe)))
        return
    if arguments.model:
        others = [os.path.abspath(arguments.beside)] if arguments.beside else []
        show_first_tokens([sys.executable, *others], arguments.model, max(arguments.runs, 1))
        return

    from gramrail import GramrailError
    from gramrail.bench.tokenizer import LLAMA3, load_tokenizer

    try:
        tokenizer = load_tokenizer(LLAMA3)
    except GramrailError as error:
        sys.exit(f"error: {error}")
    with tempfile.TemporaryDirectory() as scratch:
        inputs, cache = Path(scratch, "inputs.pickle"), Path(scratch, "kernels")
        spelling = tokenizer.encode(DOCUMENT)
        inputs.write_bytes(pickle.dumps((tokenizer.tokens, tokenizer.eos_ids, spelling)))
        first, notice = in_new_process(inputs, cache)
        later = [in_new_process(inputs, cache)[0] for _ in range(max(arguments.runs, 1))]
    print("Seconds count from the start of the import.")
    show("First process ever", [first])
    print(f"  It said: {notice or 'nothing'}")
    show(f"Later processes (median of {len(later)})", later)
    print(f"  Heavy modules loaded: {', '.join(later[0]['heavy']) or 'none'}")
    print(f"Indexes of {len(tokenizer.tokens):,} tokens: {later[0]['indexes']:.0f} MB")
    print(f"Whole process: {later[0]['process']:.0f} MB")


if __name__ == "__main__":
    main()
