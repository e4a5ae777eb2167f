"""How often each sampler's answer is right, in extraction and in SQL.

    python benchmarks/samplers_accuracy.py JSONSCHEMABENCH [--model NAME] [--prompts N]

Extraction is the workload of `gramrail bench`, on the JSON-mode-eval cases with short answers, and
counts the fields that equal the reference's. A query is right if, on random rows, it gives the rows
of a model-labelled one. A sampler that gives up gets nothing right.
"""

import argparse
import json
import random
import sqlite3
from collections import Counter, defaultdict
from pathlib import Path

from sql_queries import DATABASES

import gramrail
from gramrail.bench.quality import fields, reference, right_fields
from gramrail.bench.sources import open_sources, select
from gramrail.bench.speed.workloads import EXTRACTION, rounds

LANES = {
    "mask, greedy": ("mask", 0),
    **{name: (name, 1) for name in ("mask", "awrs", "asap", "cars", "smc", "first-finish")},
    "beam": ("beam", 0),
}
MAX_TOKENS, LONGEST_REFERENCE = 64, 40
QUERIES = {
    "How many customers live in Paris?": "SELECT count(*) FROM customers WHERE city = 'Paris'",
    "What is the average price of a product?": "SELECT avg(price) FROM products",
    "How many orders are there?": "SELECT count(*) FROM orders",
    "List the names of all customers.": "SELECT name FROM customers",
    "What is the highest price of a product?": "SELECT max(price) FROM products",
    "List the titles of products with a stock of 0.": "SELECT title FROM products WHERE stock = 0",
    "List the distinct cities of the customers.": "SELECT DISTINCT city FROM customers",
    "What is the total stock of all products?": "SELECT sum(stock) FROM products",
    "How many products have a price above 50?": "SELECT count(*) FROM products WHERE price > 50",
    "List the titles of all products.": "SELECT title FROM products",
}


def extraction_tasks(source, model, count):
    """Each task is a prompt, a constraint, a function that marks a text, and the full marks."""

    def is_short(job):
        return len(model.tokenizer.encode(json.dumps(reference(job.case)))) <= LONGEST_REFERENCE

    with open_sources([source]) as files:
        cases = (case for file in select(files, ["JME"]) for case in file.read())
        jobs = rounds([EXTRACTION], cases, count, is_short)
    for job in jobs:
        expected = reference(job.case)

        def mark(text, expected=expected):
            return right_fields(expected, json.loads(text))

        yield job.prompt, {"schema": job.case.schema}, mark, len(list(fields(expected)))


def shop(schema):
    connection, rng = sqlite3.connect(":memory:"), random.Random(0)
    connection.executescript(schema)
    for key in range(1, 24):
        city, price = rng.choice(["Paris", "Oslo", "Lima"]), rng.randrange(100)
        rows = {
            "customers": (key, f"Customer {key}", city, "2023-05-01"),
            "products": (key, f"Product {key}", price, rng.randrange(4)),
            "orders": (key, rng.randrange(1, 24), "2024-02-01"),
        }
        for table, row in list(rows.items())[: 1 + key % 4]:  # So that the counts differ.
            connection.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
    return connection


def sql_tasks(count):
    schema = next(iter(DATABASES))
    connection = shop(schema)
    grammar = gramrail.Grammar.builtin("sql", database=connection)
    for question, query in list(QUERIES.items())[:count]:

        def mark(text, query=query):
            try:
                return Counter(connection.execute(text)) == Counter(connection.execute(query))
            except sqlite3.Error:
                return False

        opening = f"{' '.join(schema.split())}\n\nAnswer with one SQLite query and nothing else."
        prompt = [
            {"role": "user", "content": f"{opening} List the dates of all orders."},
            {"role": "assistant", "content": "SELECT placed FROM orders;"},
            {"role": "user", "content": question},
        ]
        yield prompt, {"grammar": grammar}, mark, 1


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="JSONSchemaBench, as a folder or an archive")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompts", type=int, default=6, help="for each task")
    parser.add_argument("--attempts", type=int, default=20, help="before ASAp and CARS give up")
    parser.add_argument("--show", action="store_true", help="print each answer")
    arguments = parser.parse_args()
    model, limits = gramrail.load(arguments.model), gramrail.Limits(attempts=arguments.attempts)
    workloads = {
        "extraction": extraction_tasks(arguments.source, model, arguments.prompts),
        "sql": sql_tasks(arguments.prompts),
    }
    for workload, tasks in workloads.items():
        totals = defaultdict(Counter)
        for seed, (prompt, constraint, mark, marks) in enumerate(tasks):
            for lane, (sampler, temperature) in LANES.items():
                generator = gramrail.Generator(
                    model,
                    sampler=sampler,
                    draft=None,
                    show_schema=False,
                    limits=limits,
                    **constraint,
                )
                totals[lane].update(marks=marks)
                try:
                    out = generator(
                        prompt,
                        max_tokens=MAX_TOKENS,
                        best_effort=True,
                        temperature=temperature,
                        seed=seed,
                    )
                except gramrail.LimitError:
                    totals[lane].update(failed=1)
                    continue
                totals[lane].update(right=mark(out.text), passes=out.stats.model_passes, answers=1)
                if arguments.show:
                    print(f"{lane:13}{mark(out.text):2}/{marks} {out.text!r}", flush=True)
        for lane, total in totals.items():
            print(
                f"{workload:11}{lane:13}{total['right']:3} of {total['marks']} right,"
                f" {total['passes'] / max(total['answers'], 1):5.1f} passes an answer,"
                f" gave up on {total['failed']}",
                flush=True,
            )


if __name__ == "__main__":
    main()
