"""llama.cpp's model and context, as objects that free themselves and raise our errors."""

from __future__ import annotations

import ctypes
import logging
import os
import subprocess
import sys
import weakref
from collections import deque
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from ....sampler.errors import ModelError
from ...compiling import can_start_python

SEQUENCES = 256
"""The most that llama.cpp allows."""
PASS_TOKENS = 512
_ERROR_LEVEL = 4
_NO_ROOM = 1
_LOG = logging.getLogger("gramrail.llama_cpp")
_errors: deque[str] = deque(maxlen=16)


def _log(level: int, text: bytes, _: object) -> None:
    _LOG.debug("%s", line := text.decode(errors="replace").strip())
    if level == _ERROR_LEVEL:
        _errors.append(line)


@cache
def _start() -> object:
    """Returns the callback, which must outlive every call of the library."""
    llama_cpp.llama_log_set(callback := llama_cpp.llama_log_callback(_log), ctypes.c_void_p())
    llama_cpp.llama_backend_init()
    return callback


def _failure(what: str, name: str) -> ModelError:
    """The first error that llama.cpp logged is the cause. It starts with a function's name."""
    cause = _errors[0].split(": ", 1)[-1] if _errors else "it gave no reason"
    return ModelError(f"llama.cpp cannot {what}: {' '.join(cause.split())[:300]}", name)


def _require_survivable(path: str, name: str) -> None:
    """On some damage, such as a token listed twice, llama.cpp aborts the process."""
    script = Path(__file__).with_name("trial.py")
    trial = subprocess.run(
        [sys.executable, "-P", script, os.fsencode(path).hex()],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | {"GGML_NO_BACKTRACE": "1"},
    )
    if trial.returncode not in (0, 1):  # 1 is an error of Python's, and no fault of the file.
        last_words = trial.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = f"llama.cpp crashes on it ({last_words.rpartition(os.sep)[2][:200]})"
        raise ModelError(f"the file is damaged or unsupported: {cause}", name)


class LlamaModel:
    def __init__(self, path: str, name: str, offloads: bool) -> None:
        self.name, self._recipe = name, (path, name, offloads)
        if can_start_python():
            _require_survivable(path, name)
        _start()
        _errors.clear()
        settings = llama_cpp.llama_model_default_params()
        if not offloads:
            settings.n_gpu_layers = 0
        self.handle: Any = llama_cpp.llama_model_load_from_file(os.fsencode(path), settings)
        if not self.handle:
            raise _failure("load this file, which may be damaged or incomplete", name)
        # At exit, a daemon thread may still be in a pass.
        weakref.finalize(self, llama_cpp.llama_model_free, self.handle).atexit = False
        self.vocab: Any = llama_cpp.llama_model_get_vocab(self.handle)
        self.width: int = llama_cpp.llama_vocab_n_tokens(self.vocab)
        self.context_length: int = llama_cpp.llama_model_n_ctx_train(self.handle)
        self.sliding_window: int = llama_cpp.llama_model_n_swa(self.handle)
        self._architecture = self._metadata("general.architecture")
        self._require_causal_attention()

    def __reduce__(self) -> tuple[object, ...]:
        return LlamaModel, self._recipe

    @property
    def bytes_per_token(self) -> int:
        """Of its keys and values, in float16."""
        handle = self.handle
        usual = llama_cpp.llama_model_n_embd(handle) // max(llama_cpp.llama_model_n_head(handle), 1)
        head_size = int(self._metadata(f"{self._architecture}.attention.key_length") or usual)
        heads = llama_cpp.llama_model_n_layer(handle) * llama_cpp.llama_model_n_head_kv(handle)
        return int(max(4 * heads * head_size, 1))

    def _metadata(self, key: str) -> str:
        value = ctypes.create_string_buffer(256)
        llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), value, len(value))
        return value.value.decode(errors="replace")

    def _require_causal_attention(self) -> None:
        handle, kind = self.handle, self._architecture
        if llama_cpp.llama_model_is_recurrent(handle) or llama_cpp.llama_model_is_hybrid(handle):
            cause = f"this {kind} has recurrent layers, which gramrail does not run from GGUF"
            raise ModelError(f"{cause}; load its transformers checkpoint", self.name)
        if (
            llama_cpp.llama_model_has_encoder(handle)
            or llama_cpp.llama_model_is_diffusion(handle)
            or self._metadata(f"{kind}.attention.causal") == "false"
            or llama_cpp.llama_vocab_type(self.vocab) == llama_cpp.LLAMA_VOCAB_TYPE_NONE
        ):
            raise ModelError(f"this {kind} is not a causal model with a vocabulary", self.name)


class Entry(NamedTuple):
    """A token of a pass. It sees the earlier tokens of its sequences, which all agree."""

    token: int
    position: int
    sequences: Sequence[int]
    is_scored: bool


class LlamaContext:
    """A cache of so many `cells`. A cell holds one token, for any number of sequences."""

    def __init__(self, model: LlamaModel, cells: int, threads: int) -> None:
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_seq_max, settings.kv_unified = cells, SEQUENCES, True
        settings.n_batch = settings.n_ubatch = PASS_TOKENS
        settings.n_threads = settings.n_threads_batch = threads
        _errors.clear()
        self._model, self.cells = model, cells
        self._handle: Any = llama_cpp.llama_init_from_model(model.handle, settings)
        if not self._handle:
            raise _failure(f"make a cache of {cells:,} tokens", model.name)
        self._memory: Any = llama_cpp.llama_get_memory(self._handle)
        weakref.finalize(self, _free_context, self._handle, model).atexit = False

    def share(self, source: int, target: int, length: int) -> None:
        """Gives the empty sequence `target` the first cells of `source`, without a copy."""
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, 0, length)

    def cut(self, sequence: int, length: int) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory, sequence, length, -1)

    def can_resume(self, sequence: int, length: int) -> bool:
        """A layer that slides gives up the cells that are out of its sight."""
        first = llama_cpp.llama_memory_seq_pos_min(self._memory, sequence)
        return bool(0 <= first <= max(length - self._model.sliding_window, 0))

    def clear(self) -> None:
        llama_cpp.llama_memory_clear(self._memory, False)

    def decode(self, entries: Sequence[Entry]) -> NDArray[np.float32] | None:
        """The logits after the scored entries. None, and no change, if cells are short."""
        tokens, positions, sequences, scored = zip(*entries, strict=True)
        counts, size = [len(each) for each in sequences], ctypes.sizeof(ctypes.c_int32)
        members = _integers(list(chain.from_iterable(sequences)))
        starts = [ctypes.addressof(members) + size * at for at in accumulate(counts, initial=0)]
        batch = llama_cpp.llama_batch(
            n_tokens=len(entries),
            token=_integers(tokens),
            pos=_integers(positions),
            n_seq_id=_integers(counts),
            seq_id=ctypes.cast(
                (ctypes.c_void_p * len(starts))(*starts),
                ctypes.POINTER(ctypes.POINTER(ctypes.c_int32)),
            ),
            logits=(ctypes.c_int8 * len(scored))(*scored),
        )
        _errors.clear()
        if (status := llama_cpp.llama_decode(self._handle, batch)) == _NO_ROOM:
            return None
        if status:
            raise _failure("run the model", self._model.name)
        rows = np.empty((sum(scored), self._model.width), np.float32)
        if len(rows):  # The next pass overwrites them.
            ctypes.memmove(rows.ctypes.data, llama_cpp.llama_get_logits(self._handle), rows.nbytes)
        return rows


def _integers(values: Sequence[int]) -> ctypes.Array[ctypes.c_int32]:
    return (ctypes.c_int32 * len(values))(*values)


def _free_context(handle: Any, model: LlamaModel) -> None:
    """Takes the model so as to keep it alive until now."""
    llama_cpp.llama_free(handle)
