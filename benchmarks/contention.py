"""Times the first masks of small schemas while another thread does one slow job.

A wait is one `Grammar.from_json_schema`, a `Matcher` and its first mask, for a schema that is new.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from statistics import median

import numpy as np

from gramrail import Grammar, Matcher, Vocabulary
from gramrail.bench.tokenizer import LLAMA3, load_tokenizer

Job = Callable[[], object]

_numbers = count()


def record(number: int) -> dict[str, object]:
    properties = {
        f"name_{number}": {"type": "string", "maxLength": 40},
        f"age_{number}": {"type": "integer", "minimum": number},
        f"code_{number}": {"type": "string", "pattern": f"^{number}[A-Z]{{3}}$"},
    }
    return {"type": "object", "properties": properties, "required": list(properties)}


def idle(vocab: Vocabulary) -> Job:
    return lambda: time.sleep(0.3)


def unique_integers(vocab: Vocabulary) -> Job:
    items = {"type": "integer", "minimum": -next(_numbers)}
    schema = {"type": "array", "items": items, "uniqueItems": True, "minItems": 300}
    return Matcher(Grammar.from_json_schema(schema), vocab).completion


def large_schema(vocab: Vocabulary) -> Job:
    members = {f"record_{each}": record(next(_numbers)) for each in range(11_500)}
    text = json.dumps({"type": "object", "properties": members})
    return lambda: Matcher(Grammar.from_json_schema(text), vocab)


JOBS = {
    "nothing": idle,
    "the completion of 300 unique integers": unique_integers,
    "compiling a 3 MB schema": large_schema,
}


def first_mask(vocab: Vocabulary) -> float:
    schema, row = record(next(_numbers)), np.zeros(vocab.mask_words, np.int32)
    start = time.perf_counter()
    Matcher(Grammar.from_json_schema(schema), vocab).fill_mask(row)
    return time.perf_counter() - start


def waits_beside(job: Job, vocab: Vocabulary) -> Iterator[float]:
    """Requests come 10 ms apart. One that cannot even start on time has waited too."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(job)
        while not running.done():
            due = time.perf_counter() + 0.01
            time.sleep(0.01)
            yield time.perf_counter() - due + first_mask(vocab)
        running.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default=LLAMA3)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    tokenizer = load_tokenizer(options.tokenizer)
    vocab = Vocabulary(tokenizer.tokens, eos_ids=tokenizer.eos_ids)
    first_mask(vocab)
    for name, make_job in JOBS.items():
        waits = [wait for _ in range(options.runs) for wait in waits_beside(make_job(vocab), vocab)]
        print(
            f"beside {name}: worst {max(waits) * 1e3:.0f} ms, median {median(waits) * 1e3:.0f} ms"
        )


if __name__ == "__main__":
    main()
