"""Times `fill_masks` on one thread, on several, and left to choose, on the Llama 3 vocabulary.

    python benchmarks/fill_masks.py

Rows stand at seeded places in seeded texts. Each figure is the best of many calls with warm
caches. Threads can only win on cores that are idle.
"""

import argparse
import random
from functools import partial
from pathlib import Path

import numpy as np
from apply_mask import best_microseconds
from grammar_masks import WRITERS

from gramrail import Grammar, Matcher, Vocabulary, fill_masks
from gramrail.bench.tokenizer import LLAMA3, load_tokenizer

RECORD = '{"name": "Ada Lovelace", "age": 36, "tags": ["notes on the engine", "poetry"]}'


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    tokenizer, rng = load_tokenizer(LLAMA3), random.Random(0)
    vocab = Vocabulary(tokenizer.tokens, tokenizer.eos_ids)

    def somewhere_in(grammar, text):
        matcher, tokens = Matcher(grammar, vocab), tokenizer.encode(text)
        assert all(map(matcher.advance, tokens[: rng.randrange(len(tokens))]))
        return matcher

    json = Grammar.from_json_schema({})
    source = (Path(__file__).parent / "grammars" / "c.lark").read_text()
    distinct = [Grammar.from_lark(f"{source}\n// {number}") for number in range(4)]
    batches = {
        "JSON": [somewhere_in(json, RECORD) for _ in range(256)],
        "C, one grammar": [somewhere_in(distinct[0], WRITERS["c"](rng)) for _ in range(32)],
        "C, four grammars": [somewhere_in(each, WRITERS["c"](rng)) for each in distinct * 8],
    }
    print(f"| Constraint | Rows | 1 thread µs | {args.threads} threads µs | Default µs |")
    print("|---|---|---|---|---|")
    for name, matchers in batches.items():
        for rows in (8, len(matchers)):
            fill = partial(fill_masks, matchers[:rows], np.zeros((rows, vocab.mask_words), "i4"))
            calls = [partial(fill, threads) for threads in (1, args.threads, None)]
            times = " | ".join(f"{time:.0f}" for time in best_microseconds(calls, args.rounds))
            print(f"| {name} | {rows} | {times} |", flush=True)


if __name__ == "__main__":
    main()
