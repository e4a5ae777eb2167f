"""Runs a program of phases on as many threads as torch is set to use."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from ....automata.jit import unchecked
from . import layout as at
from .kernels import work

Table = NDArray[np.int64]

_LEAST_SHARED = 2**20
"""Bytes of weights times tokens, below which waking a thread costs more than it saves."""


def address(array: NDArray[np.generic]) -> int:
    found: int = array.__array_interface__["data"][0]
    return found


def run_program(
    program: Table, tokens: int, epsilon: float, given: Mapping[int, int], tiles: int = 0
) -> None:
    """`given` has the job's fields that attention needs, for so many `tiles`."""
    size = tokens * int(program[:, at.DEPTH] * program[:, at.STEP_BYTES] @ program[:, at.PANELS])
    threads = torch.get_num_threads() if size >= _LEAST_SHARED else 1
    tasks = np.full(at.ATTEND + 1, threads * -(-tokens // at.TOKENS_OF_A_PRODUCT))
    tasks[at.NORM :] = -(-tokens // at.TOKENS_OF_A_TASK)
    tasks[at.ATTEND] = tiles * given.get(at.KEY_HEADS, 0)
    firsts = np.concatenate([[0], tasks[program[:, at.OPERATION]].cumsum()])
    vectors = 2 * given.get(at.HEAD_SIZE, 0) + at.KEYS_AT_ONCE
    scratch = np.empty((threads + 1, vectors * at.LANES), np.float32)
    fields = {
        at.PROGRAM: address(program),
        at.FIRSTS: address(firsts),
        at.TASKS: firsts[-1],
        at.TOKENS: tokens,
        at.PARTS: threads,
        at.SCRATCH: -(-address(scratch) // 64) * 64,
        at.SCRATCH_BYTES: scratch[0].nbytes,
        at.YIELD: _yielding(),
        **given,
    }
    job = np.zeros(at.JOB_FIELDS, np.int64)
    job[list(fields)] = list(fields.values())
    job.view(np.float32)[2 * at.EPSILON] = epsilon
    kernel = unchecked(work)
    try:
        with suppress(RuntimeError):  # No thread can start, as when Python exits.
            for thread in range(1, threads):
                _helpers(os.getpid()).submit(_help, job, firsts, thread)
    finally:  # Even after an interrupt, since helpers may be working in the caller's memory.
        kernel(address(job), 0)


def _help(job: Table, firsts: Table, thread: int) -> None:
    """One that comes late finds no task, and reads nothing but these two tables."""
    unchecked(work)(address(job), thread)


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "gramrail-kernel")


@cache
def _yielding() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
