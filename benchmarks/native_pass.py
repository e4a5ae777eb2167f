"""Sets the native runner's passes beside this machine's memory bandwidth, and weighs its memory.

The bandwidth is the best of several plain reads of as many bytes as the weights, on as many
threads.
"""

import argparse
import resource
import statistics
from array import array
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numba
import numpy as np
import psutil
import torch

import gramrail
from gramrail.accel.engine.protocols import Batch, Span
from gramrail.accel.models.checkpoint import Checkpoint
from gramrail.accel.models.model import Model
from gramrail.accel.runners.native.runner import NativeRunner

CACHED, ROUNDS, MEBIBYTE = 256, 30, 2**20
WIDTHS = (1, 8, 16, 32, 64)


@numba.njit(nogil=True)
def read_streams(rows):
    """Several streams at once read faster than one."""
    total = 0
    for place in range(rows.shape[1]):
        total += rows[0, place] + rows[1, place] + rows[2, place] + rows[3, place]
    return total


def seconds_of(work):
    start = perf_counter()
    work()
    return perf_counter() - start


def bytes_read(weights):
    matrices = [weights.head]
    for layer in weights.layers:
        matrices += [layer.projection, layer.output, layer.gated, layer.down]
    return sum(matrix.weights.nbytes for matrix in matrices)


def batch(cached, count):
    places = list(range(cached, cached + count))
    spans = [Span(array("i", range(cached)), 0, count)]
    return Batch([1000 + each for each in places], places, places, spans, [count - 1], CACHED + 64)


def show_memory(checkpoint):
    """The runtime is the process once it has its libraries, the tokenizer and the masks' index."""
    model = Model(checkpoint, checkpoint.tokenizer)
    grammar = gramrail.Grammar.from_json_schema(list[int])
    mask = np.empty(model.vocabulary.mask_words, np.int32)
    gramrail.Matcher(grammar, model.vocabulary).fill_mask(mask)
    runtime = psutil.Process().memory_info().rss
    gramrail.generate("List the numbers 36, 41 and 7.", model, grammar=grammar, best_effort=True)
    added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - runtime
    size = bytes_read(checkpoint.native_weights())
    print(f"Weights {size / MEBIBYTE:.0f} MiB, runtime {runtime / MEBIBYTE:.0f} MiB")
    print(f"Loading and a call add {added / MEBIBYTE:.0f} MiB at the peak: {added / size:.2f}x")


def show_passes(weights):
    runner, size, threads = (
        NativeRunner(weights, 2**30, torch.float32),
        bytes_read(weights),
        torch.get_num_threads(),
    )
    runner.forward(batch(0, CACHED))
    parts = np.ones((threads, 4, size // threads // 32), np.int64)
    reads, passes = [], {count: [] for count in WIDTHS}
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(ROUNDS):
            reads.append(seconds_of(lambda: list(pool.map(read_streams, parts))))
            for count, times in passes.items():
                fed = batch(CACHED, count)
                times.append(seconds_of(lambda fed=fed: runner.forward(fed).row(0)))
    print(f"Memory bandwidth on {threads} threads: {size / min(reads) / 1e9:.1f} GB/s")
    for count, times in passes.items():
        print(f"{count} tokens after {CACHED}: {statistics.median(times) * 1e3:.1f} ms")
    print(f"One token reaches {min(reads) / statistics.median(passes[1]):.0%} of the bandwidth")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--quantize")
    given = parser.parse_args()
    checkpoint = Checkpoint(given.model, "cpu", given.dtype, False, None, "native", given.quantize)
    show_memory(checkpoint)
    show_passes(checkpoint.native_weights())


if __name__ == "__main__":
    main()
