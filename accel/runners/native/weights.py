"""Reads a checkpoint into the order in which the kernels stream it, in the bits that it has."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open

from .architecture import Unsupported
from .layout import BFLOAT16, FLOAT16, FLOAT32, PANEL, WIDENS_HALVES
from .matrices import Floats, Matrix, packed, padded
from .stored import StoredWeights

_KINDS = {"BF16": BFLOAT16, "F16": FLOAT16 if WIDENS_HALVES else FLOAT32, "F32": FLOAT32}
_ROWS_READ = 4096
_LEAST_ROOM, _LINE = 2**26, 64


class Weights(StoredWeights[Matrix, Floats]):
    def __init__(self, config: Any, files: list[Path], kind: int | None = None) -> None:
        """`kind` is how to store the matrices, if not as they are."""
        self._kind, self._room = kind, np.empty(0, np.uint8)
        super().__init__(config, files)

    def _matrix(self, parts: dict[str, int], depth: int, alternates: bool = False) -> Matrix:
        """The parts' outputs follow one another, or else their panels alternate."""
        homes = [self._take(f"{name}.weight", [size, depth]) for name, size in parts.items()]
        if len({kind for _, kind in homes}) > 1:
            raise Unsupported(f"{' and '.join(parts)} have different types")
        kind = _KINDS[homes[0][1]] if self._kind is None else self._kind
        biases = [
            torch.from_numpy(self._vector(f"{name}.bias", size)[:size])
            if name.endswith(self.architecture.biased)
            else torch.from_numpy(np.zeros(size, np.float32))
            for name, size in parts.items()
        ]
        bias = _joined([each[:, None] for each in biases], alternates, 1)[:, 0].numpy()
        step = _ROWS_READ if len(parts) == 1 else len(bias)
        for start in range(0, len(bias), step):
            rows = []
            for name, (file, _) in zip(parts, homes, strict=True):
                with safe_open(file, "pt") as opened:  # A file that stayed mapped would be a copy.
                    rows.append(
                        opened.get_slice(f"{name}.weight")[start : min(start + step, parts[name])]
                    )
            some = packed(_joined(rows, alternates, padded(depth)), kind)
            if not start:
                weights = self._allocate((len(bias) // PANEL, *some.shape[1:]))
            weights.numpy()[start // PANEL :][: len(some)] = some.numpy()
        return Matrix(weights, kind, bias)

    def _allocate(self, shape: tuple[int, ...]) -> torch.Tensor:
        """NumPy asks for huge pages for a large array, and weights stream faster from those."""
        size = math.prod(shape)
        if size > len(self._room):
            room = np.empty(max(size, _LEAST_ROOM) + _LINE, np.uint8)
            self._room = room[-room.ctypes.data % _LINE :]
        taken, self._room = self._room[:size], self._room[size + -size % _LINE :]
        return torch.from_numpy(taken.reshape(shape))

    def _vector(self, name: str, size: int) -> Floats:
        found = np.zeros(padded(size), np.float32)
        with safe_open(self._take(name, [size])[0], "pt") as opened:
            found[:size] = opened.get_tensor(name).float().numpy()
        return found


def _joined(parts: list[torch.Tensor], alternates: bool, depth: int) -> torch.Tensor:
    """Padded with zeros. numpy copies, since torch's threads spin where cores are shared."""
    sizes = list(map(len, parts))
    outputs = len(parts) * padded(sizes[0]) if alternates else padded(sum(sizes))
    joined = np.zeros((outputs, depth * parts[0].itemsize), np.uint8)
    for number, part in enumerate(parts):
        places, rows = np.arange(len(part)), part.view(torch.uint8).numpy()
        places += (places // PANEL + number) * PANEL if alternates else sum(sizes[:number])
        joined[places, : rows.shape[1]] = rows
    return torch.from_numpy(joined).view(parts[0].dtype)
