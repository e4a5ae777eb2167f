"""Times `apply_mask` on the CPU beside XGrammar's, on one thread and the same tensors.

    python benchmarks/apply_mask.py

Each figure is the best of many whole calls, taken in turns, so other load matters little.
"""

import argparse
import math
from functools import partial
from time import perf_counter

import numpy as np
import torch

from gramrail.accel import apply_mask

ALLOWED_SHARES = (0.001, 0.5, 0.97, 0.999, 1)
DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def random_masks(rows, width, share):
    allowed = np.random.default_rng(0).random((rows, math.ceil(width / 32) * 32)) < share
    return torch.from_numpy(np.packbits(allowed, axis=1, bitorder="little").view(np.int32))


def best_microseconds(calls, rounds):
    best = [math.inf] * len(calls)
    for _ in range(rounds):
        for place, call in enumerate(calls):
            for _ in range(5):
                started = perf_counter()
                call()
                best[place] = min(best[place], perf_counter() - started)
    return [seconds * 1e6 for seconds in best]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--width", type=int, default=128_256)
    parser.add_argument("--rows", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=100)
    args = parser.parse_args()

    from xgrammar import apply_token_bitmask_inplace as peer

    torch.set_num_threads(1)
    print("| Type | Allowed | gramrail µs | XGrammar µs | Plain fill µs | Speed-up |")
    print("|---|---|---|---|---|---|")
    for dtype in DTYPES:
        for share in ALLOWED_SHARES:
            masks = random_masks(args.rows, args.width, share)
            logits = torch.randn(args.rows, args.width).to(dtype)
            expected = logits.clone()
            apply_mask(logits, masks)
            peer(expected, masks)
            if not torch.equal(logits, expected):
                raise SystemExit(f"the engines disagree at {share:.1%} in {dtype}")
            calls = [
                partial(apply_mask, logits, masks),
                partial(peer, logits, masks),
                partial(logits.fill_, -math.inf),
            ]
            ours, theirs, fill = best_microseconds(calls, args.rounds)
            print(
                f"| {str(dtype).removeprefix('torch.')} | {share:.1%} | {ours:.1f} | {theirs:.1f}"
                f" | {fill:.1f} | {theirs / ours:.1f}x |"
            )


if __name__ == "__main__":
    main()
