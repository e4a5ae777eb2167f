"""Chooses the form in which the native runner holds a checkpoint, for a device and a dtype."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numba
import torch

from ..compiling import compiling_beside
from ..runners.captured.trial import require_attention
from ..runners.captured.weights import DeviceWeights
from ..runners.native.architecture import Architecture, Unsupported
from ..runners.native.layout import BFLOAT16, BFLOAT16_PAIRS, HAS_BFLOAT16_DOTS, INT8
from ..runners.native.weights import Weights

NativeWeights: TypeAlias = Weights | DeviceWeights

_KINDS = {torch.float32: None, torch.bfloat16: BFLOAT16_PAIRS if HAS_BFLOAT16_DOTS else BFLOAT16}


@contextmanager
def native_reader(
    shape: Architecture, device: torch.device, dtype: torch.dtype, quantize: str | None
) -> Iterator[Callable[[Any, list[Path]], NativeWeights]]:
    if quantize and device.type != "cpu":
        raise Unsupported('int8 is for device="cpu"')
    with torch.device("cpu"):  # The program may have another default.
        if device.type == "cuda" and dtype != torch.float64:
            require_attention(shape, device, dtype)
            yield partial(DeviceWeights, device=device, dtype=dtype)
        elif device.type != "cpu" or dtype not in _KINDS:
            raise Unsupported("it runs on CUDA, or on a CPU in float32 or bfloat16")
        elif numba.config.DISABLE_JIT:
            raise Unsupported("NUMBA_DISABLE_JIT is set")
        else:
            with compiling_beside(["the native runner"]):
                yield partial(Weights, kind=INT8 if quantize else _KINDS[dtype])
