"""Captures a step for each shape when that is first met, and trusts it only once it is checked."""

from __future__ import annotations

import gc
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ....sampler.errors import first_line
from .tables import Shape

Run: TypeAlias = Callable[[], Tensor]

_TOLERANCE = 0.05
"""Of the largest state. cuBLAS may sum in another order inside a graph."""
_ONE_AT_A_TIME = threading.Lock()


class CudaCapture:
    """Its graphs share their memory, so each one's result must be read before the next is run."""

    def __init__(self) -> None:
        self._stream: Any = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, step: Run) -> Run:
        # This compiles and sets up, on the caller's stream. So cuBLAS takes its workspace for ours
        # from the pool, where it stays valid though torch frees it whenever any graph is dropped.
        step()
        graph, stream = torch.cuda.CUDAGraph(), self._stream
        with (
            _ONE_AT_A_TIME,
            _without_collection(),
            torch.cuda.stream(stream),  # A failed capture does not restore the stream.
            torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"),
        ):
            states = step()

        def replay() -> Tensor:
            graph.replay()
            return states

        return replay


@contextmanager
def _without_collection() -> Iterator[None]:
    """Freeing a dead model's graphs would spoil the capture."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Graphs:
    def __init__(self, new_capture: Callable[[], Callable[[Run], Run]] | None) -> None:
        self._new_capture = new_capture
        self._capture: Callable[[Run], Run] | None = None
        self._replays: dict[Shape, Run] = {}

    def clear(self) -> None:
        """For when memory that they point to is given up."""
        self._capture, self._replays = None, {}

    def run(self, shape: Shape, step: Run, load: Callable[[bool], None]) -> Tensor:
        """`load` puts the pass where `step` reads it, or with False only padding. The capture sees
        the padding, so a replay is right only if it reads its inputs anew."""
        if self._new_capture is None or shape in self._replays:
            load(True)
            return self._replays.get(shape, step)()
        try:
            load(False)
            self._capture = self._capture or self._new_capture()
            replay = self._capture(step)
            load(True)
            found, wanted = replay(), step()
            if not wanted.isfinite().all():  # The model is at fault, and the caller will say so.
                return wanted
            if not (found - wanted).abs().max() <= _TOLERANCE * wanted.abs().max():
                raise RuntimeError("a replay differs from the same pass run step by step")
        except torch.OutOfMemoryError:  # The engine tries again with fewer requests.
            self.clear()
            raise
        except Exception as error:
            cause = f"running without CUDA graphs, and more slowly: {first_line(error)}"
            warnings.warn(cause, stacklevel=1)
            self._new_capture = None
            self.clear()
            return self.run(shape, step, load)
        self._replays[shape] = replay
        return replay()  # A seeded call must round the first time as it will later.
