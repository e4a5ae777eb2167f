"""Reads a checkpoint into the order in which the kernels stream it, in the bits that it has."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import safe_open

from .architecture import Architecture, Unsupported, frequencies
from .layout import BFLOAT16, FLOAT16, FLOAT32, PANEL, WIDENS_HALVES
from .matrices import Floats, Matrix, packed, padded

_KINDS = {"BF16": BFLOAT16, "F16": FLOAT16 if WIDENS_HALVES else FLOAT32, "F32": FLOAT32}
_ROWS_READ = 4096
_ADAPTER = "adapter_config.json"
_EMBEDDING, _HEAD = "model.embed_tokens", "lm_head"


class Layer(NamedTuple):
    attention_norm: Floats
    projection: Matrix
    head_norms: list[Floats]
    output: Matrix
    feeding_norm: Floats
    gated: Matrix
    down: Matrix


class Weights:
    def __init__(self, config: Any, files: list[Path], kind: int | None = None) -> None:
        """Raises `Unsupported` unless the files hold just what the configuration asks for.
        `kind` is how to store the matrices, if not as they are."""
        self._kind = kind
        self.architecture = shape = Architecture.of(config)
        self.frequencies, self.rotary_factor = frequencies(config, shape.head_size)
        self._homes: dict[str, tuple[Path, str, list[int]]] = {}
        for file in files:
            with safe_open(file, "pt") as opened:
                for name in opened.keys():  # noqa: SIM118 (it is no dict)
                    part = opened.get_slice(name)
                    self._homes[name] = file, part.get_dtype(), part.get_shape()
        self.layers = [self._layer(f"model.layers.{at}.") for at in range(len(shape.windows))]
        self.norm = self._vector("model.norm.weight", shape.width)
        self.embedding = self.head = self._matrix({_EMBEDDING: shape.vocabulary}, shape.width)
        # transformers too leaves a stored head untied, where it differs.
        if not shape.is_tied or f"{_HEAD}.weight" in self._homes:
            self.head = self._matrix({_HEAD: shape.vocabulary}, shape.width)
        if shape.is_tied and torch.equal(self.head.weights, self.embedding.weights):
            self.head = self.embedding
        for name in self._homes:
            if not name.endswith("rotary_emb.inv_freq"):
                raise Unsupported(f"its checkpoint also has {name}")

    def _layer(self, prefix: str) -> Layer:
        shape, attention, mlp = self.architecture, f"{prefix}self_attn.", f"{prefix}mlp."
        queries, keys = shape.heads * shape.head_size, shape.key_heads * shape.head_size
        projections = {
            f"{attention}q_proj": queries,
            f"{attention}k_proj": keys,
            f"{attention}v_proj": keys,
        }
        norms = [f"{attention}{each}_norm.weight" for each in "qk" if shape.norms_heads]
        gated = dict.fromkeys((f"{mlp}gate_proj", f"{mlp}up_proj"), shape.inner_width)
        return Layer(
            self._vector(f"{prefix}input_layernorm.weight", shape.width),
            self._matrix(projections, shape.width),
            [self._vector(each, shape.head_size) for each in norms],
            self._matrix({f"{attention}o_proj": shape.width}, queries),
            self._vector(f"{prefix}post_attention_layernorm.weight", shape.width),
            self._matrix(gated, shape.width, alternates=True),
            self._matrix({f"{mlp}down_proj": shape.width}, shape.inner_width),
        )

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
                weights = some.new_empty(len(bias) // PANEL, *some.shape[1:])
            weights.numpy()[start // PANEL :][: len(some)] = some.numpy()
        return Matrix(weights, kind, bias)

    def _vector(self, name: str, size: int) -> Floats:
        found = np.zeros(padded(size), np.float32)
        with safe_open(self._take(name, [size])[0], "pt") as opened:
            found[:size] = opened.get_tensor(name).float().numpy()
        return found

    def _take(self, name: str, shape: list[int]) -> tuple[Path, str]:
        file, kind, stored = self._homes.pop(name, (Path(), "", None))
        if stored != shape or kind not in _KINDS:
            raise Unsupported(f"its checkpoint has no {name} of the shape {shape}, in floats")
        return file, kind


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


def weight_files(name: str, revision: str | None) -> list[Path]:
    from transformers.utils import cached_file, is_peft_available

    def find(file: str) -> str | None:
        try:
            found: str | None = cached_file(name, file, revision=revision)
        except OSError:
            return None
        return found

    # With peft, transformers applies an adapter that a repository on the Hub has too.
    if Path(name, _ADAPTER).exists() or (is_peft_available() and find(_ADAPTER)):
        raise Unsupported("it has an adapter")
    files = [find("model.safetensors")]
    if files[0] is None and (index := find("model.safetensors.index.json")):
        files = list(
            map(find, sorted(set(json.loads(Path(index).read_bytes())["weight_map"].values())))
        )
    if None in files:
        raise Unsupported("its weights are not in safetensors files")
    return [Path(each) for each in files if each]
