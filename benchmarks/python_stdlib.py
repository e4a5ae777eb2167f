"""Follows the standard library's top-level modules, token by token, under the `python` grammar.

A module counts as accepted if each of its tokens is in the mask, and the end of text is in the
last one. The mean mask is set beside a one-token pass of the model. To compare line 500 with line
5,000, the same code is read after that many lines of other code. Times are CPU time, except for
the model's pass, which is the least of several wall-clock times.

Usage: python benchmarks/python_stdlib.py [--every 1] [--model NAME]
"""

import argparse
import sysconfig
import time
import tokenize
from pathlib import Path
from statistics import median

import numpy as np
import torch

import gramrail
from gramrail import Grammar, Matcher
from gramrail.bench.tokenizer import from_transformers
from gramrail.constraints.builders import builtin_language

LIBRARY = Path(sysconfig.get_path("stdlib"))


def read(path):
    with tokenize.open(path) as file:
        return file.read()


def follow(matcher, tokens, row):
    """The time of each mask in microseconds, and whether all the tokens were allowed."""
    times = []
    for token in tokens:
        started = time.process_time_ns()
        matcher.fill_mask(row)
        times.append((time.process_time_ns() - started) / 1e3)
        if not (row[token >> 5] >> (token & 31) & 1 and matcher.advance(token)):
            return times, False
    return times, True


def pass_time(model):
    tokens, times = torch.zeros((1, 1), dtype=torch.long), []
    with torch.inference_mode():
        for _ in range(20):
            started = time.perf_counter()
            model.hf_model(tokens)
            times.append(time.perf_counter() - started)
    return min(times) * 1e6


def mean_after(lines, tokenizer, vocab, row):
    """The mean mask over one module, on a fresh grammar that has followed `lines` lines."""
    builtin_language.cache_clear()
    grammar = Grammar.builtin("python")
    before = read(LIBRARY / "_pydecimal.py").splitlines(keepends=True)
    matcher = Matcher(grammar, vocab)
    follow(matcher, tokenizer.encode("".join(before[:lines])), row)
    matcher.advance_bytes(matcher.completion())
    times, accepted = follow(matcher, tokenizer.encode("\n" + read(LIBRARY / "shlex.py")), row)
    assert accepted
    return np.mean(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--every", type=int, default=1, help="take every nth module")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    model = gramrail.load(options.model, device="cpu")
    vocab = model.vocabulary
    tokenizer = from_transformers(model.tokenizer, vocab)
    grammar, row = Grammar.builtin("python"), np.zeros(vocab.mask_words, np.int32)
    Matcher(grammar, vocab).fill_mask(row)  # loads the kernels

    paths, refused, masks = sorted(LIBRARY.glob("*.py"))[:: options.every], [], []
    for path in paths:
        tokens = [*tokenizer.encode(read(path)), vocab.eos_ids[0]]
        times, accepted = follow(Matcher(grammar, vocab), tokens, row)
        masks += times
        refused += [] if accepted else [path.name]
    share = 1 - len(refused) / len(paths)
    print(f"accepted {len(paths) - len(refused)} of {len(paths)} ({share:.1%}); refused: {refused}")
    mean, one_pass = np.mean(masks), pass_time(model)
    print(
        f"{len(masks):,} masks: mean {mean:.1f} µs, p50 {median(masks):.1f}, "
        f"p99 {np.percentile(masks, 99):.0f}"
    )
    print(f"the mean is {mean / one_pass:.3%} of a {one_pass / 1e3:.1f} ms pass")
    early, late = (mean_after(lines, tokenizer, vocab, row) for lines in (500, 5000))
    print(f"the same code from line 500: {early:.1f} µs; from line 5,000: {late:.1f} µs")


if __name__ == "__main__":
    main()
