"""Measures whether showing a model the outline of a schema helps it to fill in the fields.

The records are in show_schema_records.json; their texts and answers are model-labelled.
Usage: python benchmarks/show_schema.py [MODEL] [DTYPE]
"""

import json
import sys
from pathlib import Path

import gramrail


def same(given, expected):
    if isinstance(given, str) and isinstance(expected, str):
        return given.strip().casefold() == expected.casefold()
    return given == expected


def score(model, tasks, show_schema):
    """For each field of each record, whether it came out right."""
    marks = []
    for task in tasks:
        generator = gramrail.Generator(model, schema=task["schema"], show_schema=show_schema)
        for record in task["records"]:
            value = generator(f"Extract the record.\n\n{record['text']}", max_tokens=80).value
            marks += [same(value[key], expected) for key, expected in record["answer"].items()]
    return marks


def main(name="HuggingFaceTB/SmolLM2-360M-Instruct", dtype=None):
    tasks = json.loads(Path(__file__).with_name("show_schema_records.json").read_text())
    model = gramrail.load(name, dtype=dtype)
    hidden, shown = score(model, tasks, False), score(model, tasks, True)
    pairs = list(zip(hidden, shown, strict=True))
    print(f"{name}, {model.hf_model.dtype}, {len(pairs)} fields")
    print(f"right without the outline: {sum(hidden)} ({sum(hidden) / len(pairs):.0%})")
    print(f"right with the outline:    {sum(shown)} ({sum(shown) / len(pairs):.0%})")
    print(f"mended {pairs.count((False, True))}, broken {pairs.count((True, False))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
