"""Times masks beside llguidance, on a SQL grammar and a C-like one that both engines load.

Each engine runs in a process of its own, on the Llama 3 vocabulary, and follows the same seeded
texts. The grammar is fresh, so the mean includes every cache miss. Times are CPU time.

Usage: python benchmarks/grammar_masks.py [--texts 40] [--seed 0]
"""

import argparse
import multiprocessing
import random
import resource
from pathlib import Path
from time import process_time_ns as clock

import numpy as np

from gramrail.bench.tokenizer import LLAMA3, load_tokenizer

SECONDS, MEMORY = 600, 8 * 2**30
WORDS = [
    "user",
    "order",
    "price",
    "total",
    "count",
    "name",
    "city",
    "item",
    "index",
    "size",
    "buffer",
    "node",
    "next",
    "value",
    "key",
]


def name(rng):
    return "_".join(rng.sample(WORDS, rng.choice([1, 1, 2])))


def phrase(rng):
    return " ".join(rng.sample(WORDS, rng.randint(1, 4)))


def one_of(rng, depth, leaves, branches):
    return rng.choice(leaves if depth <= 0 or rng.random() < 0.35 else branches)()


def sql_value(rng, depth):
    def inner():
        return sql_value(rng, depth - 1)

    leaves = [
        lambda: name(rng),
        lambda: f"{rng.choice('abt')}.{name(rng)}",
        lambda: str(rng.randint(0, 5000)),
        lambda: f"'{phrase(rng)}'",
    ]
    branches = [
        lambda: f"{inner()} {rng.choice('+-*/')} {inner()}",
        lambda: f"{rng.choice(['sum', 'max', 'round'])}({inner()})",
        lambda: f"({inner()})",
        lambda: f"CASE WHEN {sql_test(rng, depth - 1)} THEN {inner()} ELSE {inner()} END",
    ]
    return one_of(rng, depth, leaves, branches)


def sql_test(rng, depth):
    leaves = [
        lambda: f"{name(rng)} {rng.choice(['=', '<>', '<', '>=', 'LIKE'])} {sql_value(rng, 1)}",
        lambda: f"{name(rng)} IS NOT NULL",
    ]
    branches = [
        lambda: (
            f"{sql_test(rng, depth - 1)} {rng.choice(['AND', 'OR'])} {sql_test(rng, depth - 1)}"
        ),
        lambda: f"{name(rng)} IN ({sql_select(rng, depth - 1)})",
    ]
    return one_of(rng, depth, leaves, branches)


def sql_select(rng, depth):
    results = ", ".join(sql_value(rng, depth) for _ in range(rng.randint(1, 3)))
    clauses = [
        f"LEFT JOIN {name(rng)} AS b ON a.{name(rng)} = b.{name(rng)}",
        f"WHERE {sql_test(rng, depth)}",
        f"GROUP BY {name(rng)}",
        f"ORDER BY {name(rng)} DESC",
        f"LIMIT {rng.randint(1, 100)}",
    ]
    chosen = [clause for clause in clauses if rng.random() < 0.6]
    return "\n".join([f"SELECT {results}", f"FROM {name(rng)} AS a", *chosen])


def c_value(rng, depth):
    def inner():
        return c_value(rng, depth - 1)

    leaves = [
        lambda: name(rng),
        lambda: f"{name(rng)}->{name(rng)}",
        lambda: str(rng.randint(0, 300)),
    ]
    branches = [
        lambda: f"{inner()} {rng.choice(['+', '-', '*', '<', '==', '&&', '|'])} {inner()}",
        lambda: f'{name(rng)}("{phrase(rng)}\\n", {inner()})',
        lambda: f"{name(rng)}[{inner()}]",
        lambda: f"({inner()})",
    ]
    return one_of(rng, depth, leaves, branches)


def c_block(rng, depth, indent):
    def inner():
        return c_block(rng, depth - 1, indent + "    ")

    leaves = [
        lambda: f"{name(rng)} {rng.choice(['=', '+='])} {c_value(rng, 2)};",
        lambda: f"{rng.choice(['int ', 'double ', 'char *'])}{name(rng)} = {c_value(rng, 2)};",
        lambda: f"return {c_value(rng, 1)}; // {phrase(rng)}",
    ]
    branches = [
        *leaves,
        lambda: f"if ({c_value(rng, 2)}) {inner()} else {inner()}",
        lambda: f"for (int i = 0; i < {name(rng)}; i++) {inner()}",
    ]
    lines = [one_of(rng, depth, leaves, branches) for _ in range(rng.randint(1, 4))]
    return "{\n" + "".join(f"{indent}    {line}\n" for line in lines) + indent + "}"


WRITERS = {
    "sql": lambda rng: sql_select(rng, 2) + ";",
    "c": lambda rng: f"int {name(rng)}(struct node *{name(rng)}, int n) {c_block(rng, 3, '')}",
}


def gramrail_engine(tokenizer, row):
    from gramrail import Grammar, Matcher, Vocabulary

    vocab = Vocabulary(tokenizer.tokens, tokenizer.eos_ids)

    def load(text):
        grammar = Grammar.from_lark(text)

        def begin():
            matcher = Matcher(grammar, vocab)
            return lambda: matcher.fill_mask(row), matcher.advance

        return begin

    return load


def llguidance_engine(tokenizer, row):
    from llguidance import LLMatcher
    from llguidance.tiktoken import lltokenizer_from_encoding

    vocab = lltokenizer_from_encoding(
        tokenizer.native, n_vocab=len(tokenizer.tokens), eos_token=list(tokenizer.eos_ids)
    )
    address, size = row.ctypes.data, row.nbytes

    def load(text):
        # One matcher, reset for each text, so that it too keeps what it has worked out.
        matcher = LLMatcher(vocab, LLMatcher.grammar_from_lark(text), log_level=0)
        assert not matcher.is_error(), matcher.get_error()

        def begin():
            matcher.reset()
            return lambda: matcher.unsafe_compute_mask_ptr(address, size), matcher.consume_token

        return begin

    return load


ENGINES = {"gramrail": gramrail_engine, "llguidance": llguidance_engine}


def measure(engine, texts):
    """For each grammar, the time to load it and the time of each mask, in microseconds."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    tokenizer = load_tokenizer(LLAMA3)
    row = np.zeros(tokenizer.mask_words, np.int32)
    load = ENGINES[engine](tokenizer, row)
    load('start: "a" "b"')()[0]()  # what a process pays once: imports, kernels, the index
    results = {}
    for kind, samples in texts.items():
        source = (Path(__file__).parent / "grammars" / f"{kind}.lark").read_text()
        started = clock()
        begin = load(source)
        loading, times = clock() - started, []
        for text in samples:
            fill, advance = begin()
            for token in tokenizer.encode(text):
                started = clock()
                fill()
                times.append(clock() - started)
                assert row[token >> 5] >> (token & 31) & 1 and advance(token), (engine, text)
        results[kind] = loading / 1e3, np.array(times) / 1e3
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--texts", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    texts = {kind: [write(rng) for _ in range(options.texts)] for kind, write in WRITERS.items()}
    results = {}
    for engine in ENGINES:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results[engine] = pool.apply_async(measure, (engine, texts)).get(SECONDS)
    print("grammar  engine       masks  load ms  mean µs  p50 µs  p99 µs  mean of first 200")
    for kind in texts:
        for engine in ENGINES:
            loading, times = results[engine][kind]
            p50, p99 = np.percentile(times, [50, 99])
            print(
                f"{kind:8} {engine:11} {len(times):6} {loading / 1e3:8.1f} {times.mean():8.1f} "
                f"{p50:7.1f} {p99:7.0f} {times[:200].mean():18.1f}"
            )
        ours, theirs = (results[engine][kind][1].mean() for engine in ENGINES)
        print(f"{kind:8} llguidance's mean is {theirs / ours:.1f} times ours")


if __name__ == "__main__":
    main()
