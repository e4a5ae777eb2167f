"""Tries the attention kernel on this very device, before any weights depend on it."""

from __future__ import annotations

import warnings
from array import array
from importlib.util import find_spec

import torch

from ....sampler.errors import first_line
from ...engine.protocols import Batch, Span
from ...kernels import cuda, portable
from ..native.architecture import Architecture, Unsupported
from .tables import Inputs, Shape, table_of

_BLOCKS, _WINDOW, _TOLERANCE = 200, 100, 0.05


def require_attention(shape: Architecture, device: torch.device, dtype: torch.dtype) -> None:
    if find_spec("triton") is None:
        raise Unsupported("on CUDA it needs Triton")
    try:
        if not attention_error(shape, device, dtype) < _TOLERANCE:
            raise RuntimeError("its attention differs from torch's")
    except Exception as error:  # Each stage of its compiler has errors of its own.
        cause = f"Triton failed: {first_line(error)}"
        warnings.warn(f"not using the native runner, as {cause}", stacklevel=1)
        raise Unsupported(cause) from error


@torch.inference_mode()
def attention_error(shape: Architecture, device: torch.device, dtype: torch.dtype) -> float:
    """On a tree after a cached text, beside a new text and some padding."""
    generator = torch.Generator().manual_seed(0)
    blocks = torch.randperm(_BLOCKS, generator=generator, device="cpu").tolist()
    positions = [150, 151, 152, 152, 153, *range(9)]
    spans = [Span(array("i", blocks[:150]), 0, 5, [-1, 0, 0, 1]), Span(array("i"), 5, 14)]
    batch = Batch([0] * 14, positions, blocks[150:164], spans)
    queries, cache = (
        torch.randn(*size, shape.head_size, generator=generator, device="cpu").to(device, dtype)
        for size in ((16, shape.heads), (_BLOCKS + 1, 2 * shape.key_heads))
    )
    errors = []
    with torch.cuda.device_of(cache):
        for size, window in ((Shape(16, 1), 10 * _WINDOW), (Shape(16, 2), _WINDOW)):
            table = table_of(batch, size, shape.heads // shape.key_heads, _BLOCKS, device)
            given = queries, cache, Inputs.within(table.to(device), size).plan, window
            errors.append((cuda.attend(*given) - portable.attend(*given)).abs().max())
    return float(torch.stack(errors).max())
