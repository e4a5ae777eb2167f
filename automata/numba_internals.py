"""The private names of numba and llvmlite that kernels, their disk cache and forks need."""

from __future__ import annotations

import hashlib
import logging
import pickle
import secrets
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import ffi
from numba.core import caching, compiler_lock, serialize

COMPILER_LOCKS = (ffi.lib._lock._lock, compiler_lock.global_compiler_lock._lock)
"""The inner one first."""

NO_ALLOCATION = {"_nrt": False}
"""The option that spares a kernel the counting of references."""

_DIGEST_BYTES = hashlib.sha256().digest_size


def type_calls_as(signature: tuple[Any, ...], dispatcher: Any) -> None:
    """Callers convert their arguments to `signature`, which is compiled when first needed."""
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda _, keywords: resolve(signature, keywords)


def cache_in(folder: Path, dispatcher: Any) -> None:
    """Keeps the dispatcher's kernel under `folder`. A file that fails only costs a compilation."""
    configured, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # No folder is writable.
        return
    finally:
        numba.config.CACHE_DIR = configured
    kept = dispatcher._cache
    assert isinstance(kept._cache_file, caching.IndexDataCacheFile)
    stamp = (folder.name, kept._impl.locator.get_source_stamp())
    kept._cache_file = _CheckedFiles(Path(kept.cache_path, kept._impl.filename_base), stamp)
    kept._impl.locator.ensure_cache_path = lambda: None  # `save` does it, and survives a failure
    # Loading would first import all that the compiler knows, which these kernels never call.
    kept.load_overload = kept._load_overload


def is_on_disk(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    """For a dispatcher that has been through `cache_in`."""
    kept = dispatcher._cache
    if not isinstance(files := getattr(kept, "_cache_file", None), _CheckedFiles):
        return False
    return files.load(kept._index_key(signature, dispatcher.targetctx.codegen())) is not None


class _CheckedFiles:
    """Stands in for numba's index and data files, whose machine code it would run unchecked.

    Each file begins with a digest of its content and of all that the kernel was compiled from.
    """

    def __init__(self, stem: Path, stamp: object) -> None:
        self._stem = stem
        self._stamp = stamp

    def load(self, key: object) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return pickle.loads(content) if digest == self._digest(key, content) else None

    def save(self, key: object, kernel: object) -> None:
        path, content = self._path(key), serialize.dumps(kernel)
        unfinished = path.with_suffix(f".{secrets.token_hex(8)}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(self._digest(key, content) + content)
            unfinished.replace(path)
        except OSError as error:
            _say_once(error.strerror)
        finally:
            with suppress(OSError):
                unfinished.unlink()

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{zlib.crc32(repr(key).encode()):08x}.nbc")

    def _digest(self, key: object, content: bytes) -> bytes:
        return hashlib.sha256(repr((self._stamp, key)).encode() + content).digest()


@cache
def _say_once(cause: str | None) -> None:
    logging.getLogger("gramrail").warning(
        "gramrail cannot keep its kernels on disk (%s), so the next run compiles them again.", cause
    )
