"""Locks that survive a fork. The child has one thread, so none may stay held by another.

No lock that all grammars share is held for a search. Terms and nodes only memoise exact answers,
so threads may race to work one out; a lock covers just the step that publishes it.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

Key = TypeVar("Key")
Value = TypeVar("Value")

_PATIENCE_SECONDS = 0.05

_registry = threading.RLock()
_awaited: WeakKeyDictionary[threading.RLock, None] = WeakKeyDictionary()
_freed: WeakSet[FreedByFork] = WeakSet()
_forking = threading.local()


def awaited_by_fork(lock: threading.RLock) -> threading.RLock:
    """A fork waits for this lock, so that the child inherits nothing half built.

    It takes the locks that were registered last first, as the threads do.
    """
    with _registry:
        _awaited[lock] = None
    return lock


class FreedByFork:
    """A reentrant lock that may be held too long to wait for, as while a model loads or runs."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _freed.add(self)

    # `with` calls the lock's own methods, as Ctrl-C could cut one of ours short.
    @property
    def __enter__(self) -> Callable[[], object]:
        return self._lock.__enter__

    @property
    def __exit__(self) -> Callable[..., None]:
        return self._lock.__exit__

    def _free(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


_interning = awaited_by_fork(threading.RLock())


def interned(known: WeakValueDictionary[Key, Value], key: Key, value: Value) -> Value:
    """The one value for a key, whichever thread comes first. `setdefault` alone is not atomic."""
    with _interning:
        return known.setdefault(key, value)


def _take_all() -> None:
    """A lock's holder may be waiting for one already taken here, so a long wait starts over."""
    held = _forking.held = []
    while True:
        _registry.acquire()
        held.append(_registry)
        for lock in reversed(list(_awaited)):
            if not lock.acquire(timeout=_PATIENCE_SECONDS):
                break
            held.append(lock)
        else:
            return
        _release_all()
        with lock:
            pass


def _release_all() -> None:
    while _forking.held:
        _forking.held.pop().release()


def _start_child() -> None:
    _release_all()
    for lock in _freed:
        lock._free()
    if sys.version_info < (3, 12):  # There each cached property has a lock for all instances.
        package = __name__.partition(".")[0]
        modules = [each for name, each in list(sys.modules.items()) if name.startswith(package)]
        values = [each for module in modules for each in vars(module).values()]
        kinds = [each for each in values if issubclass(type(each), type)]
        for member in (each for kind in kinds for each in vars(kind).values()):
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_start_child)
