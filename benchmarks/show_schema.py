"""Measures whether showing a model the outline of a schema helps it to fill in the fields.

The records in show_schema_records.json are model-labelled. SNIPS (sonos/nlu-benchmark, the
train_*.json files in one folder) adds optional keys, and an enum that no prompt lists.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any, NamedTuple

import gramrail


class Task(NamedTuple):
    schema: dict[str, Any]
    prompt: list[dict[str, str]]
    answer: dict[str, Any]


def own_tasks() -> dict[str, list[Task]]:
    groups: dict[str, list[Task]] = {"descriptions": [], "required keys only": []}
    for task in json.loads(Path(__file__).with_name("show_schema_records.json").read_text()):
        is_described = any("description" in each for each in task["schema"]["properties"].values())
        groups["descriptions" if is_described else "required keys only"] += [
            Task(task["schema"], chat("Extract the record.", [], each["text"]), each["answer"])
            for each in task["records"]
        ]
    return groups


def snips_tasks(folder: Path, count: int, examples: int) -> dict[str, list[Task]]:
    """`count` utterances of each intent, each after so many worked examples."""
    intents = {
        intent: [utterance(each["data"]) for each in records]
        for path in sorted(folder.glob("train_*.json"))
        for intent, records in json.loads(path.read_text(errors="replace")).items()
    }
    rng, slots, labels = random.Random(0), [], []
    naming = {"properties": {"intent": {"enum": list(intents)}}, "required": ["intent"]}
    for intent, records in intents.items():
        keys = sorted({key for _, found in records for key in found})
        schema = {"properties": {key: {"type": "string"} for key in keys}}
        drawn = rng.sample(records, count + 4)
        others = [(intents[each][0][0], {"intent": each}) for each in rng.sample(list(intents), 4)]
        for text, found in drawn[:count]:
            shown = drawn[count:][:examples]
            slots.append(Task(schema, chat("Extract the slots as JSON.", shown, text), found))
            asked = chat("Give the intent as JSON.", others[:examples], text)
            labels.append(Task(naming, asked, {"intent": intent}))
    return {f"optional keys, {examples} examples": slots, f"an enum, {examples} examples": labels}


def utterance(parts: list[dict[str, str]]) -> tuple[str, dict[str, str]]:
    slots = {part["entity"]: part["text"].strip() for part in parts if "entity" in part}
    return "".join(part["text"] for part in parts), slots


def chat(request: str, examples: list[tuple[str, Any]], text: str) -> list[dict[str, str]]:
    turns = [each for asked, answer in examples for each in (asked, json.dumps(answer))] + [text]
    turns[0] = f"{request}\n\n{turns[0]}"
    return [
        {"role": "assistant" if number % 2 else "user", "content": content}
        for number, content in enumerate(turns)
    ]


def same(given: Any, expected: Any) -> bool:
    if isinstance(given, str) and isinstance(expected, str):
        return given.strip().casefold() == expected.casefold()
    return bool(given == expected)


def score(model: gramrail.Model, tasks: list[Task], show_schema: bool | None) -> str:
    """A call that fails gets no field right."""
    generator = gramrail.Generator(model, show_schema=show_schema)
    rows = [{"schema": task.schema} for task in tasks]
    try:
        results = generator.batch([task.prompt for task in tasks], constraints=rows, max_tokens=128)
        values = [result.value for result in results]
    except gramrail.OutputError as error:
        values = [{} if n in error.errors else each.value for n, each in enumerate(error.results)]
    right = sum(
        same(value.get(key), expected)
        for task, value in zip(tasks, values, strict=True)
        for key, expected in task.answer.items()
    )
    return f"{right} right of {sum(map(len, values))} written"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--snips", type=Path)
    parser.add_argument("--count", type=int, default=8, help="utterances of each intent")
    arguments = parser.parse_args()
    groups = own_tasks()
    for examples in (0, 4) if arguments.snips else ():
        groups |= snips_tasks(arguments.snips, arguments.count, examples)
    model = gramrail.load(arguments.model, dtype=arguments.dtype)
    for name, tasks in groups.items():
        fields = sum(len(task.answer) for task in tasks)
        print(f"{name}, {fields} fields")
        for show_schema in (False, None, True):
            print(f"  show_schema={show_schema}: {score(model, tasks, show_schema)}", flush=True)


if __name__ == "__main__":
    main()
