"""Times the CUDA kernels beside `masked_fill_`, torch's own sampling and a plain copy.

    python benchmarks/gpu_kernels.py

Times are the best of several runs of many calls, launches included. The copy shows the memory's
bandwidth; the mask's GB/s counts every logit once, whether or not it is written.
"""

import argparse
import math
from functools import partial
from time import perf_counter

import numpy as np
import torch
from apply_mask import DTYPES, random_masks

from gramrail.accel import apply_mask
from gramrail.accel.device_drawing import draw_on_device
from gramrail.accel.kernels import cuda
from gramrail.sampler.options import Options
from gramrail.sampler.queries import Draw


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
    ours, sent, theirs, copy = (microseconds(call, repeats) for call in calls)
    return (
        f"| {str(logits.dtype).removeprefix('torch.')} | {rows} | {share:.1%} | {ours:.1f}"
        f" | {sent:.1f} | {theirs:.1f} | {logits.nbytes / ours / 1e3:.0f}"
        f" | {2 * logits.nbytes / copy / 1e3:.0f} |"
    )


def draw_line(logits, repeats):
    masks, rng = random_masks(1, len(logits), 0.5), np.random.default_rng(0)
    forbidden = forbidden_by(masks, len(logits), logits.device)[0]

    def unfused():
        return (logits.masked_fill(forbidden, -math.inf) / 0.7).softmax(0).multinomial(1).item()

    draw = Draw(masks.numpy()[0], Options(temperature=0.7), rng.random())
    ours = microseconds(partial(draw_on_device, [logits], [draw]), repeats)
    return f"A draw: {ours:.1f} µs fused, {microseconds(unfused, repeats):.1f} µs in torch."


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--width", type=int, default=128_256)
    parser.add_argument("--repeats", type=int, default=100)
    args = parser.parse_args()
    if not torch.cuda.is_available() or not cuda.can_run(torch.zeros(1, device="cuda")):
        raise SystemExit("this needs an NVIDIA GPU, a CUDA build of torch, and Triton")
    print(torch.cuda.get_device_name())
    print("| Type | Rows | Allowed | µs | With upload | masked_fill_ | GB/s | Copy GB/s |")
    print("|---|---|---|---|---|---|---|---|")
    for dtype in DTYPES:
        for rows in (1, 32, 512):
            for share in (0.001, 0.5, 0.95):
                logits = torch.randn(rows, args.width, dtype=dtype, device="cuda")
                print(mask_line(logits, share, args.repeats))
    print(draw_line(torch.randn(args.width, device="cuda"), args.repeats))


if __name__ == "__main__":
    main()
