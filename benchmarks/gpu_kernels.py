"""Times the CUDA kernels beside XGrammar's, if that is installed, `masked_fill_` and a plain copy.

    python benchmarks/gpu_kernels.py

Times are the best of several runs of many calls, launches included. The copy shows the memory's
bandwidth. Both it and a mask of mixed words read and write every logit once.
"""

import argparse
import math
from functools import partial
from importlib.util import find_spec
from time import perf_counter

import numpy as np
import torch
from apply_mask import ALLOWED_SHARES, random_masks

from gramrail.accel import apply_mask
from gramrail.accel.kernels import cuda


def microseconds(call, repeats):
    best = math.inf
    for _ in range(5):
        torch.cuda.synchronize()
        started = perf_counter()
        for _ in range(repeats):
            call()
        torch.cuda.synchronize()
        best = min(best, (perf_counter() - started) / repeats)
    return best * 1e6


def forbidden_by(masks, width, device):
    bits = np.unpackbits(masks.numpy().view(np.uint8), axis=1, bitorder="little")
    return torch.from_numpy(bits[:, :width] == 0).to(device)


def mask_line(logits, share, repeats):
    rows, width = logits.shape
    masks = random_masks(rows, width, share)
    forbidden = forbidden_by(masks, width, logits.device)
    expected = logits.masked_fill(forbidden, -math.inf)
    apply_mask(logits, masks)
    if not torch.equal(logits, expected):
        raise SystemExit(f"apply_mask and masked_fill_ disagree in {logits.dtype}")
    calls = [
        partial(apply_mask, logits, masks.to(logits.device)),
        partial(apply_mask, logits, masks),
        partial(logits.masked_fill_, forbidden, -math.inf),
        partial(expected.copy_, logits),
    ]
    if find_spec("xgrammar"):
        from xgrammar import apply_token_bitmask_inplace

        calls.append(partial(apply_token_bitmask_inplace, logits, masks.to(logits.device)))
    ours, sent, filled, copy, *peer = (microseconds(call, repeats) for call in calls)
    return (
        f"| {str(logits.dtype).removeprefix('torch.')} | {rows} | {share:.1%} | {ours:.1f}"
        f" | {sent:.1f} | {filled:.1f} | {f'{peer[0]:.1f}' if peer else ''} | {copy / ours:.0%} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--width", type=int, default=128_256)
    parser.add_argument("--repeats", type=int, default=100)
    args = parser.parse_args()
    if not torch.cuda.is_available() or not cuda.can_run(torch.zeros(1, device="cuda")):
        raise SystemExit("this needs an NVIDIA GPU, a CUDA build of torch, and Triton")
    print(torch.cuda.get_device_name())
    print(
        "| Type | Rows | Allowed | µs | With upload | masked_fill_ | XGrammar | Of a copy's speed |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for dtype in (torch.bfloat16, torch.float32):
        for rows in (1, 64, 512):
            for share in ALLOWED_SHARES:
                logits = torch.randn(rows, args.width, dtype=dtype, device="cuda")
                print(mask_line(logits, share, args.repeats))


if __name__ == "__main__":
    main()
