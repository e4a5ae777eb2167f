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


def has_descriptions(schema):
    return any("description" in member for member in schema["properties"].values())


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
    print(f"{name}, {model.hf_model.dtype}")
    for label, described in (("with descriptions", True), ("without descriptions", False)):
        group = [task for task in tasks if has_descriptions(task["schema"]) == described]
        hidden, shown = score(model, group, False), score(model, group, True)
        pairs = list(zip(hidden, shown, strict=True))
        print(
            f"schemas {label}: of {len(pairs)} fields, {sum(hidden)} are right without the outline"
            f" and {sum(shown)} with it ({pairs.count((False, True))} mended,"
            f" {pairs.count((True, False))} broken)"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
