"""Keeps attention away from cuDNN, which builds a plan for each new shape. Nearly all are new."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_lock = threading.Lock()
_passes: list[None] = []


@contextmanager
def without_cudnn_attention(device: torch.device) -> Iterator[None]:
    """torch has one switch for the whole process, so the last pass to end puts it back."""
    flags = torch.backends.cuda
    with _lock:
        is_on = device.type == "cuda" and flags.cudnn_sdp_enabled() and flags.math_sdp_enabled()
        if joins := is_on or (device.type == "cuda" and bool(_passes)):
            _passes.append(None)
            flags.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        with _lock:
            if joins:
                _passes.pop()
                flags.enable_cudnn_sdp(not _passes)
