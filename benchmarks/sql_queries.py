"""The share of generated SQL queries that SQLite prepares against their database.

    python benchmarks/sql_queries.py [--walks N] [--model NAME]

Random walks draw tokens from the masks and then finish with `completion()`. With `--model`, the
model answers each question greedily: with no grammar, with `sql`, and with `sql` held to the
database. A query that prepares is well formed; it need not answer the question.
"""

import argparse
import random
import re
import sqlite3
import string
import time
from collections import Counter

import numpy as np

import gramrail
from gramrail import Grammar, Matcher, Vocabulary

DATABASES = {
    """
    CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT, joined DATE);
    CREATE TABLE products (id INTEGER PRIMARY KEY, title TEXT, price REAL, stock INTEGER);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id REFERENCES customers, placed DATE);
    CREATE TABLE order_items (order_id REFERENCES orders, product_id REFERENCES products, quantity);
    """: [
        "How many customers live in Paris?",
        "List the three most expensive products.",
        "Which products are out of stock?",
        "How many orders has each customer placed?",
        "Which customers have never placed an order?",
        "What is the total quantity sold of each product?",
        "What is the average price of a product?",
        "Which city has the most customers?",
        "List the orders placed in 2024, newest first.",
        "What is the revenue of each order?",
    ],
    """
    CREATE TABLE departments (dept_no INTEGER PRIMARY KEY, dept_name TEXT, budget REAL);
    CREATE TABLE employees (emp_no INTEGER PRIMARY KEY, "full name" TEXT, salary REAL,
        dept_no REFERENCES departments, manager REFERENCES employees, "group" TEXT);
    CREATE TABLE projects (code TEXT PRIMARY KEY, lead REFERENCES employees, "end" DATE);
    """: [
        "Who earns the most?",
        "What is the average salary in each department?",
        "How many employees are in each group?",
        "Which departments have a budget above one million?",
        "List the names of the employees who lead a project.",
        "Which employees earn more than the average?",
        "Which projects end after 2025?",
        "How many employees have no manager?",
        "Which department has the most employees?",
        "List each employee with the name of their department.",
    ],
}
KEYWORDS = """select distinct from where join left on using group by having order desc limit union
    except and or not in is null like between exists case when then else end as cast over partition
    count sum avg min max abs round coalesce substr rank t1 t2"""


def complaint(connection, query):
    """Why SQLite does not prepare a query, without the names in it, or None."""
    try:
        connection.execute(f"EXPLAIN {query}")
    except sqlite3.Error as error:
        return re.sub(r'near ".*": |:.*', "", str(error), flags=re.DOTALL)
    return None


def vocabulary_for(schema):
    """Whole words make a walk reach far more of the grammar than single bytes do."""
    words = {*KEYWORDS.split(), *re.findall(r"[a-z_]{2,}", schema)}
    pieces = {*string.printable, " (", ", ", *words, *(f" {word}" for word in words)}
    return Vocabulary(piece.encode() for piece in sorted(pieces))


def walk(grammar, vocab, rng):
    matcher, row, text = Matcher(grammar, vocab), np.zeros(vocab.mask_words, np.int32), b""
    weights = np.array([0.02 if token in b"\t\n\r;'\"" else len(token) for token in vocab.tokens])
    for _ in range(rng.randrange(5, 80)):
        matcher.fill_mask(row)
        allowed = np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little"))
        if not len(allowed):
            assert matcher.is_complete
            break
        (token,) = rng.choices(allowed.tolist(), weights[allowed])
        matcher.advance(token)
        text += vocab.tokens[token]
    return (text + matcher.completion()).decode()


def mask_times(model, grammar, queries):
    """In milliseconds of CPU time, along the model's own tokens, with nothing cached for them."""
    row, times = np.zeros(model.vocabulary.mask_words, np.int32), []
    for query in queries:
        matcher = Matcher(grammar, model.vocabulary)
        for token in model.tokenizer.encode(query, add_special_tokens=False):
            started = time.process_time()
            matcher.fill_mask(row)
            times.append(1000 * (time.process_time() - started))
            matcher.advance(token)
    return times


def answer(model, grammar, schema, question):
    prompt = f"{' '.join(schema.split())}\n\nWrite one SQLite query. {question}"
    text = gramrail.generate(
        prompt, grammar=grammar, model=model, max_tokens=96, best_effort=True
    ).text
    if grammar is None and (query := re.search(r"(?is)\bselect\s.*?(?=;|```|\Z)", text)):
        return query[0]  # Prose around a query is not held against the model.
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--walks", type=int, default=500, help="for each database and grammar")
    parser.add_argument("--model", help="such as HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--show", action="store_true", help="print each query")
    arguments = parser.parse_args()
    model = gramrail.load(arguments.model) if arguments.model else None
    rng, outcomes, masks, started = random.Random(0), {}, [], time.perf_counter()
    for schema, questions in DATABASES.items():
        connection = sqlite3.connect(":memory:")
        connection.executescript(schema)
        vocab = vocabulary_for(schema)
        grammars = {
            "sql, held": Grammar.builtin("sql", database=connection),
            "sql": Grammar.builtin("sql"),
            "no grammar": None,
        }
        for name, grammar in grammars.items():
            queries = {
                "walks": [walk(grammar, vocab, rng) for _ in range(arguments.walks) if grammar],
                "model": [answer(model, grammar, schema, each) for each in questions if model],
            }
            if model and name == "sql, held":
                fresh = Grammar.builtin("sql", database=connection)
                masks += mask_times(model, fresh, queries["model"])
            for source, texts in queries.items():
                for text in texts:
                    error = complaint(connection, text)
                    outcomes.setdefault(f"{source}, {name}", Counter())[error] += 1
                    if arguments.show:
                        print(f"{source}, {name}: {error or 'prepares'}: {text!r}")
    for name, counts in sorted(outcomes.items()):
        total, prepared = counts.total(), counts.pop(None, 0)
        errors = "; ".join(f"{count} {error}" for error, count in counts.most_common(4))
        print(f"{name:18} {prepared:5} of {total:5} prepare ({prepared / total:.1%})  {errors}")
    if masks:
        print(f"held masks: median {np.median(masks):.1f} ms, mean {np.mean(masks):.1f} ms")
    print(f"SQLite {sqlite3.sqlite_version}, {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    main()
