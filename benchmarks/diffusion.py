"""Validity, field accuracy, passes and time of each unmasking policy, beside free decoding.

Both models turn held-out sentences into records. The small one is that of train_diffusion.py,
which is run first if its folder is missing. ModernBERT's passes are dear and it was never trained
for the task, so it gets three of the fields and one worked example. Learn2PD's filter is trained
for each model, on other records.
Usage: python benchmarks/diffusion.py [--model small|modernbert] [--records N] [--policies A,B]
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import jsonschema
from diffusion_records import SCHEMA, draw_record, test_records
from train_diffusion import FOLDER, train

import gramrail
from gramrail.policies import train_filter

POLICIES = (
    "one-per-step,threshold,prophet,credit,localleap,adablock,freedave,ccd,end-of-text,learn2pd"
)
FREE_POLICIES = ("one-per-step", "threshold")
MAX_TOKENS = 80
FEW = ["name", "age", "city"]
FEW_SCHEMA = SCHEMA | {
    "properties": {key: SCHEMA["properties"][key] for key in FEW},
    "required": FEW,
}
COLUMNS = "| Policy | Valid | Fields right | Passes | ms a record | Added by checks |"


def training_records(count):
    rng = random.Random(1)
    return [draw_record(rng, held_out=False) for _ in range(count)]


def shortened(record):
    return "{name}, {age}, lives in {city}.".format(**record), {key: record[key] for key in FEW}


def with_example(case):
    example, answer = shortened(training_records(1)[0][1])
    sentence, record = shortened(case[1])
    return f"{example}\n{json.dumps(answer)}\n{sentence}\n", record


def parsed(text):
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def measure(generator, schema, cases):
    """Fields count as right even in a record that breaks the schema, as long as it parses."""
    started = time.perf_counter()
    results = [generator(prompt, max_tokens=MAX_TOKENS, best_effort=True) for prompt, _ in cases]
    seconds = time.perf_counter() - started
    values = [parsed(result.text) for result in results]
    pairs = zip(values, cases, strict=True)
    right = [value.get(key) == record[key] for value, (_, record) in pairs for key in record]
    checking = sum(result.stats.mask_seconds for result in results)
    figures = (
        f"{sum(map(jsonschema.Draft202012Validator(schema).is_valid, values)) / len(cases):.1%}",
        f"{sum(right) / len(right):.1%}",
        f"{sum(result.stats.model_passes for result in results) / len(cases):.1f}",
        f"{1000 * seconds / len(cases):,.0f}",
        f"{checking / (seconds - checking):.1%}",
    )
    return " | ".join(figures), [result.text for result in results]


def compare(model, schema, reword, records, filter_records, policies):
    cases = [reword(case) for case in test_records(records)]
    lessons = [reword(case)[0] for case in training_records(1 + filter_records)[1:]]
    plain = gramrail.Generator(model, schema=schema)
    # Loads the weights and compiles the kernels.
    plain(lessons[0], max_tokens=MAX_TOKENS, best_effort=True)
    print(f"{COLUMNS}\n{'|---' * (COLUMNS.count('|') - 1)}|")
    texts = {}
    for name in policies:
        with tempfile.TemporaryDirectory() as folder:
            policy, path = name, Path(folder, "filter.json")
            if name == "learn2pd":
                train_filter(plain, lessons, path, max_tokens=MAX_TOKENS)
                policy = f"learn2pd:{path}"
            generator = gramrail.Generator(model, schema=schema, policy=policy)
        figures, texts[name] = measure(generator, schema, cases)
        print(f"| `{name}` | {figures} |", flush=True)
    for name in filter(policies.__contains__, FREE_POLICIES):
        figures, _ = measure(gramrail.Generator(model, policy=name), schema, cases)
        print(f"| `{name}`, unconstrained | {figures} |", flush=True)
    if {"freedave", "one-per-step"} <= texts.keys():
        same = sum(map(str.__eq__, texts["freedave"], texts["one-per-step"]))
        print(f"FreeDave wrote its baseline's text for {same} of {records} records.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", choices=("small", "modernbert"), default="small")
    parser.add_argument("--records", type=int, help="100 for the small model, 4 for ModernBERT")
    parser.add_argument("--policies", default=POLICIES)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="of the small model")
    arguments = parser.parse_args()
    policies = arguments.policies.split(",")
    if arguments.model == "modernbert":
        model = gramrail.load("answerdotai/ModernBERT-base")
        compare(model, FEW_SCHEMA, with_example, arguments.records or 4, 3, policies)
        return
    if not arguments.folder.exists():
        train(arguments.folder)
    compare(gramrail.load(arguments.folder), SCHEMA, tuple, arguments.records or 100, 20, policies)


if __name__ == "__main__":
    main()
