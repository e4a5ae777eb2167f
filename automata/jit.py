"""How kernels are compiled, cached on disk and announced.

Kernels allocate nothing and hold no lock. numba notices an edit only in a kernel's own file, so
the cache folder is named after every source file that the kernel draws on.
"""

from __future__ import annotations

import logging
import os
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import event
from numba.core.dispatcher import Dispatcher
from numpy.typing import NDArray

Words = NDArray[np.int32]
Function = TypeVar("Function", bound=Callable[..., Any])

BUILD_LOCK = threading.RLock()
"""Held while Python adds to anything that matchers share. Kernels only read what is finished."""

_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_ARGUMENT_TYPES = {"Words": types.int32[::1], "int": types.int64, "bool": types.boolean}

_log = logging.getLogger("gramrail")


def inner(function: Function) -> Function:
    """A function that only kernels call. It is compiled once, whatever integers they pass."""
    dispatcher = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda _, keywords: resolve(_signature(function), keywords)
    return cast(Function, dispatcher)


def in_python(function: Function) -> Function:
    """The interpreted form of an `inner` function that calls no other."""
    return cast(Function, getattr(function, "py_func", function))


@cache
def compiled(function: Function) -> Function:
    """The kernel for a function, typed by its annotations. Other arguments raise TypeError."""
    with BUILD_LOCK:
        dispatcher = numba.njit(**_OPTIONS)(function)
        if not numba.config.DISABLE_JIT:
            _cache_on_disk(dispatcher, function.__module__)
            with event.install_listener("numba:compile", _notice):
                dispatcher.compile(_signature(function))
            dispatcher.disable_compile()
        return cast(Function, dispatcher)


def _signature(function: Callable[..., Any]) -> tuple[Any, ...]:
    annotations = function.__annotations__
    return tuple(_ARGUMENT_TYPES[annotations[name]] for name in annotations if name != "return")


def _cache_on_disk(dispatcher: Any, module: str) -> None:
    root = _cache_root()
    if root is not None:
        folder = root / f"kernels-{_checksum(module):08x}"
        configured, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            dispatcher.enable_caching()
        finally:
            numba.config.CACHE_DIR = configured


@cache
def _checksum(module: str) -> int:
    """Covers a module, those whose `inner` functions it reaches, and the layouts beside them."""
    names = [module]
    for name in names:
        for value in vars(sys.modules[name]).values():
            if isinstance(value, Dispatcher) and value.py_func.__module__ not in names:
                names.append(value.py_func.__module__)
    files = {Path(sys.modules[name].__file__ or "") for name in (*names, __name__)}
    files.update(*(file.parent.glob("layout.py") for file in tuple(files)))
    checksum = zlib.crc32(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for file in sorted(files):
        checksum = zlib.crc32(file.read_bytes(), checksum)
    return checksum


@cache
def _cache_root() -> Path | None:
    user_cache = Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gramrail"
    )
    for root in (numba.config.CACHE_DIR, user_cache, Path(__file__).parent / "__pycache__"):
        if root:
            with suppress(OSError):
                Path(root).mkdir(parents=True, exist_ok=True)
                if os.access(root, os.W_OK):
                    return Path(root)
    return None


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, when a kernel is not in the cache."""

    given = False

    def on_start(self, _: object) -> None:
        if not self.given:
            self.given = True
            later = "Later runs load them from disk."
            if _cache_root() is None:
                later = "Set NUMBA_CACHE_DIR to a writable folder to keep them."
            _log.warning("gramrail is compiling its mask kernels (some seconds). %s", later)

    def on_end(self, _: object) -> None:
        pass


_notice = _Notice()
