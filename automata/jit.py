"""How kernels are compiled, cached on disk and announced.

Kernels allocate nothing and hold no lock. numba notices an edit only in a kernel's own file, so
the cache folder is named after all the code that the kernel draws on.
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
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import caching, event
from numba.core.dispatcher import Dispatcher
from numpy.typing import NDArray

from . import spans
from .interrupts import interrupts_between_passes
from .locks import awaited_by_fork
from .numba_internals import COMPILER_LOCKS, NO_ALLOCATION, cache_in, is_on_disk, type_calls_as

Words = NDArray[np.int32]
Function = TypeVar("Function", bound=Callable[..., Any])

for _lock in COMPILER_LOCKS:
    awaited_by_fork(_lock)

_compiling = awaited_by_fork(threading.RLock())

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **NO_ALLOCATION}
_ARGUMENT_TYPES = {"Words": spans.WORD_ARRAY, "int": types.int64, "bool": types.boolean}
_INNER_TYPES = {**_ARGUMENT_TYPES, "Words": spans.SPAN}

_log = logging.getLogger("gramrail")


def inner(function: Function) -> Function:
    """A function that only kernels call. It is compiled once, whatever integers they pass.

    Its arrays arrive as `spans`, which offer less than arrays do.
    """
    dispatcher = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        type_calls_as(_signature(function, _INNER_TYPES), dispatcher)
    return cast(Function, dispatcher)


def in_python(function: Function) -> Function:
    """The interpreted form of an `inner` function that calls no other."""
    return cast(Function, getattr(function, "py_func", function))


@cache
def compiled(function: Function) -> Function:
    """The kernel for a function, typed by its annotations. Other arguments raise TypeError."""
    with _compiling, interrupts_between_passes():
        dispatcher = _dispatcher(function)
        if not numba.config.DISABLE_JIT:
            with event.install_listener("numba:compile", _notice):
                dispatcher.compile(_signature(function, _ARGUMENT_TYPES))
            dispatcher.disable_compile()
        return cast(Function, dispatcher)


@cache
def unchecked(function: Function) -> Function:
    """A faster way into a kernel, for callers that are sure of every argument's type and layout."""
    kernel: Any = compiled(function)
    return cast(
        Function, kernel.get_overload(kernel.signatures[0]) if kernel is not function else kernel
    )


def is_stored(function: Callable[..., Any]) -> bool:
    """Whether `compiled` would find the kernel on disk."""
    with _compiling, interrupts_between_passes():
        return is_on_disk(_dispatcher(function), _signature(function, _ARGUMENT_TYPES))


def _dispatcher(function: Callable[..., Any]) -> Any:
    make = numba.njit(**_OPTIONS)
    if numba.config.DISABLE_JIT:
        return make(function)
    folder = f"kernels-{_checksum(function.__module__):08x}"
    # An image may have compiled its kernels as another user, or be mounted read-only.
    for root in _roots():
        if os.path.isdir(root / folder) and not os.access(root, os.W_OK):
            _read_from(root / folder, dispatcher := make(function))
            if is_on_disk(dispatcher, _signature(function, _ARGUMENT_TYPES)):
                return dispatcher
    dispatcher = make(function)
    if writable := cache_root():
        cache_in(writable / folder, dispatcher)
    return dispatcher


class _ReadingLocator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        """numba's own locators pass over a folder that they cannot write to."""


def _read_from(folder: Path, dispatcher: Any) -> None:
    configured = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{_ReadingLocator.__name__}"
    try:
        cache_in(folder, dispatcher)
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = configured


def _signature(function: Callable[..., Any], known: dict[str, Any]) -> tuple[Any, ...]:
    annotations = function.__annotations__
    return tuple(known[annotations[name]] for name in annotations if name != "return")


@cache
def _checksum(module: str) -> int:
    """Covers a module, those whose `inner` functions it reaches, and the layouts that they use.

    It reads them as loaded: the files may have been replaced since.
    """
    names = [module, spans.__name__]
    facts: list[object] = [numba.__version__, numba.config.BOUNDSCHECK, _OPTIONS]
    for name in names:
        for label, value in vars(sys.modules[name]).items():
            if isinstance(value, Dispatcher):
                value = value.py_func
                names += {value.__module__}.difference(names)
            if (emit := getattr(value, "emits", None)) and isinstance(emit, FunctionType):
                names += {emit.__module__}.difference(names)
                facts.append(_facts_of(emit.__code__))
            if isinstance(value, ModuleType) and value.__name__.endswith(".layout"):
                names += {value.__name__}.difference(names)
            elif isinstance(value, FunctionType) and value.__module__ == name:
                facts += (_facts_of(value.__code__), value.__annotations__)
            elif _is_plain(value):
                facts += (label, value)
            elif isinstance(value, np.ndarray):
                facts += (label, value.tobytes())
    return zlib.crc32(repr(facts).encode())


def _facts_of(code: CodeType) -> object:
    inner_code = [_facts_of(each) for each in code.co_consts if isinstance(each, CodeType)]
    return code.co_code, code.co_names, [*filter(_is_plain, code.co_consts)], inner_code


def _is_plain(value: object) -> bool:
    return (
        all(map(_is_plain, value))
        if type(value) is tuple
        else isinstance(value, int | float | bytes)
    )


def _roots() -> list[Path]:
    user_cache = Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gramrail"
    )
    roots = (numba.config.CACHE_DIR, user_cache, Path(__file__).parent / "__pycache__")
    return [Path(root) for root in roots if root]


@cache
def cache_root() -> Path | None:
    """Where new kernels are kept."""
    for root in _roots():
        with suppress(OSError):
            root.mkdir(parents=True, exist_ok=True)
            if os.access(root, os.W_OK):
                return root
    return None


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, when a kernel is not in the cache."""

    given = False

    def on_start(self, _: object) -> None:
        if not self.given:
            self.given = True
            later = "Later runs load them from disk."
            if cache_root() is None:
                later = "Set NUMBA_CACHE_DIR to a writable folder to keep them."
            _log.warning("gramrail is compiling its kernels (some seconds). %s", later)

    def on_end(self, _: object) -> None:
        pass


_notice = _Notice()
