"""Holds Ctrl-C back while numba cannot take it.

numba fills its registries as it first loads or compiles a kernel. An exception in there breaks
every later compilation of the process, and one in a callback from LLVM is lost.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from numba.core import event

_Handler = Callable[[int, FrameType | None], object]


@contextmanager
def interrupts_between_passes() -> Iterator[None]:
    """SIGINT reaches its handler at the start of the compiler's next pass, or after the block."""
    handler = signal.getsignal(signal.SIGINT)
    if not _is_main_thread() or not callable(handler):
        yield
        return
    held = _HeldInterrupt(handler)
    signal.signal(signal.SIGINT, held.hold)
    try:
        with event.install_listener("numba:run_pass", held):
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
        held.deliver()


class _HeldInterrupt(event.Listener):  # type: ignore[misc]
    def __init__(self, handler: _Handler) -> None:
        self._handler = handler
        self._frames: list[FrameType | None] = []

    def hold(self, _: int, frame: FrameType | None) -> None:
        self._frames = [frame]

    def deliver(self) -> None:
        if self._frames:
            self._handler(signal.SIGINT, self._frames.pop())

    def on_start(self, _: object) -> None:
        if _is_main_thread():  # Listeners hear of every thread's passes.
            self.deliver()

    def on_end(self, _: object) -> None:
        pass


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
