"""Measures whether showing a model the outline of a schema helps it to fill in the fields.

The records in show_schema_records.json are model-labelled. SNIPS (sonos/nlu-benchmark, the
train_*.json files in one folder) adds optional keys, and an enum that no prompt lists.
"""

import argparse
import json
from pathlib import Path

import gramrail
from gramrail.bench.accuracy.examples import Example, chat, closed_object
from gramrail.bench.accuracy.snips import read_intents, snips_examples


def own_tasks() -> dict[str, list[Example]]:
    groups: dict[str, list[Example]] = {"descriptions": [], "required keys only": []}
    for task in json.loads(Path(__file__).with_name("show_schema_records.json").read_text()):
        is_described = any("description" in each for each in task["schema"]["properties"].values())
        for record in task["records"]:
            prompt = chat("Extract the record.", [], record["text"])
            example = Example("", "", prompt, task["schema"], record["answer"])
            groups["descriptions" if is_described else "required keys only"].append(example)
    return groups


def snips_tasks(folder: Path, count: int, worked: int) -> dict[str, list[Example]]:
    """`count` utterances of each intent, each after so many worked examples."""
    intents, examples = list(read_intents(folder)), snips_examples(folder, 0, worked)
    # A prompt's last turn is the bare utterance only after a worked example.
    labelled = [
        (each.prompt[-1]["content"], {"intent": each.group}) for each in snips_examples(folder, 0)
    ]
    naming = closed_object({"intent": {"enum": intents}}, ["intent"])
    count *= len(intents)
    shown = labelled[count:][:worked]
    labels = [
        Example("", "", chat("Give the intent as JSON.", shown, text), naming, answer)
        for text, answer in labelled[:count]
    ]
    return {
        f"optional keys, {worked} examples": examples[:count],
        f"an enum, {worked} examples": labels,
    }


def score(model: gramrail.Model, tasks: list[Example], show_schema: bool | None) -> str:
    """A call that fails gets no field right."""
    generator = gramrail.Generator(model, show_schema=show_schema)
    rows = [{"schema": task.schema} for task in tasks]
    try:
        results = generator.batch([task.prompt for task in tasks], constraints=rows, max_tokens=128)
        values = [result.value for result in results]
    except gramrail.OutputError as error:
        values = [{} if n in error.errors else each.value for n, each in enumerate(error.results)]
    right = sum(
        sum(task.mark(value).fields.values()) for task, value in zip(tasks, values, strict=True)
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
