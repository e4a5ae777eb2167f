"""Counts the model completions of standard-library files that parse, with and without masks.

A case removes the rest of a line of code, from a random column. The model reads the end of what
comes before, and the whole file is then given to `ast.parse`. The unconstrained
run is the same call under a grammar of any text, so it heals and stops by the same rules.

Usage: python benchmarks/code_completion.py [--cases 100] [--model NAME] [--dtype DTYPE]
"""

import argparse
import ast
import io
import random
import sysconfig
import time
import tokenize
import warnings
from collections import Counter
from pathlib import Path

import gramrail

LARGEST_FILE = 20_000
"""In characters."""


def parses_with_ast(text):
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except (SyntaxError, ValueError):
        return False
    return True


def sources():
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = {path.name: path.read_text(encoding="utf-8") for path in paths}
    return [(name, text) for name, text in texts.items() if len(text) <= LARGEST_FILE]


def cut(text, rng):
    """The prefix, the removed text and the suffix. The cursor is in a name, number or operator."""
    code = (tokenize.NAME, tokenize.NUMBER, tokenize.OP)
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    token = rng.choice([token for token in tokens if token.type in code])
    lines = text.split("\n")
    row, column = token.start[0] - 1, rng.randrange(token.start[1], token.end[1])
    start = sum(len(line) + 1 for line in lines[:row]) + column
    end = start + len(lines[row]) - column
    return text[:start], text[start:end], text[end:]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--context-tokens", type=int, default=128)
    parser.add_argument("--max-tokens", type=int, default=32)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print every completion")
    args = parser.parse_args()

    model, python = gramrail.load(args.model, dtype=args.dtype), gramrail.Grammar.builtin("python")
    options = {"model": model, "context_tokens": args.context_tokens, "max_tokens": args.max_tokens}
    files, rng = sources(), random.Random(args.seed)
    grammars = {"python grammar": python, "unconstrained": gramrail.Grammar.free_text()}
    totals = {arm: Counter() for arm in grammars}
    for _ in range(args.cases):
        name, text = rng.choice(files)
        prefix, removed, suffix = cut(text, rng)
        for arm, grammar in grammars.items():
            started, counts = time.perf_counter(), totals[arm]
            try:
                result = gramrail.complete(prefix, suffix, grammar, **options)
            except gramrail.GramrailError as error:
                counts["errors"] += 1
                print(f"{name}, {arm}: {error}")
                continue
            counts["seconds"] += time.perf_counter() - started
            middle = result.text
            whole = prefix + middle + suffix
            marks = {
                "ast.parse": parses_with_ast(whole),
                "original": middle == removed,
                "closed": result.finish_reason == "closed",
            }
            counts.update(marks | {"model seconds": result.stats.model_seconds})
            if args.show or (grammar is python and not marks["ast.parse"]):
                line = prefix.rpartition("\n")[2].lstrip()
                print(f"{name}, {arm}: {line!r} + {middle!r}", *filter(marks.get, marks))

    print(f"{args.cases} cases from {len(files)} files, {args.model}, {model.hf_model.dtype}")
    columns = ("ast.parse", "original", "closed", "errors", "seconds", "model seconds")
    print(f"{'':15}", *(f"{column:>13}" for column in columns))
    for arm, counts in totals.items():
        print(f"{arm:15}", *(f"{counts[column]:13.0f}" for column in columns))


if __name__ == "__main__":
    main()
