"""The order in which the kernels stream a matrix: by panels of outputs, and then by inputs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .layout import BFLOAT16, BFLOAT16_PAIRS, BLOCK, FLOAT16, FLOAT32, INT8, LANES, PANEL

Floats = NDArray[np.float32]

_TYPES = {
    BFLOAT16: torch.bfloat16,
    FLOAT16: torch.float16,
    FLOAT32: torch.float32,
    BFLOAT16_PAIRS: torch.bfloat16,
}


class Matrix(NamedTuple):
    weights: torch.Tensor
    """The bytes of each panel's each step."""
    kind: int
    bias: Floats

    def rows(self, outputs: NDArray[np.int64]) -> Floats:
        """For an embedding that is also the output head."""
        panels, lanes = np.divmod(outputs, PANEL)
        stored, paired = self.weights.numpy(), lanes % LANES * 2 + lanes // LANES
        if self.kind == INT8:
            quads = stored[..., : BLOCK * PANEL].reshape(*stored.shape[:2], BLOCK // 4, PANEL, 4)
            scales = _widened(stored[..., BLOCK * PANEL :].view(np.uint16)[panels, :, paired])
            found = (quads[panels, :, :, lanes] - np.float32(128)) * scales[..., None, None]
        elif self.kind == BFLOAT16_PAIRS:
            found = _widened(stored.view(np.uint32)[panels, :, lanes].copy().view(np.uint16))
        elif self.kind == BFLOAT16:
            found = _widened(stored.view(np.uint16)[panels, :, paired])
        else:
            found = stored.view(np.float16 if self.kind == FLOAT16 else np.float32)[
                panels, :, lanes
            ]
        return np.asarray(found.reshape(len(outputs), -1), np.float32)


def padded(size: int) -> int:
    """Whole panels, and whole blocks of inputs."""
    return -(-size // BLOCK) * BLOCK


def packed(rows: torch.Tensor, kind: int) -> torch.Tensor:
    """`rows` fill whole panels and blocks."""
    panels = rows.unflatten(0, (-1, PANEL))
    if kind == INT8:
        blocks = panels.float().unflatten(2, (-1, BLOCK))
        # Rounded up, so that no weight leaves the range.
        scales = (blocks.abs().amax(3) * (1.004 / 127)).clamp(min=1e-30).bfloat16()
        levels = ((blocks / scales.float()[..., None]).round() + 128).to(torch.uint8)
        quads = levels.unflatten(3, (-1, 4)).permute(0, 2, 3, 1, 4).flatten(2)
        return torch.cat([quads, _interleaved(scales).view(torch.uint8)], 2)
    panels = panels.to(_TYPES[kind])
    if kind == BFLOAT16_PAIRS:
        panels = panels.view(torch.int32)
    steps = _interleaved(panels) if kind == BFLOAT16 else panels.mT.contiguous()
    return steps.view(torch.uint8)


def _interleaved(panels: torch.Tensor) -> torch.Tensor:
    """A word holds an output of each half of the panel, so that a shift and a mask widen them."""
    halves = panels.view(torch.uint16).numpy()
    words = halves[:, LANES:].astype(np.uint32)
    words <<= 16
    words |= halves[:, :LANES]
    return torch.from_numpy(words.transpose(0, 2, 1).copy()).view(panels.dtype)


def _widened(bits: NDArray[np.uint16]) -> Floats:
    return (bits.astype(np.uint32) << 16).view(np.float32)
