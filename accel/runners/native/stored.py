"""Finds each tensor of a Llama-shaped checkpoint, and merges the matrices that share an input."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import torch
from safetensors import safe_open

from .architecture import Architecture, Unsupported, frequencies

_FLOATS = ("BF16", "F16", "F32")
_ADAPTER = "adapter_config.json"
_EMBEDDING, _HEAD = "model.embed_tokens", "lm_head"


class _HasWeights(Protocol):
    @property
    def weights(self) -> torch.Tensor: ...


_Matrix = TypeVar("_Matrix", bound=_HasWeights)
_Vector = TypeVar("_Vector")


class Layer(NamedTuple, Generic[_Matrix, _Vector]):
    attention_norm: _Vector
    projection: _Matrix
    head_norms: list[_Vector]
    output: _Matrix
    feeding_norm: _Vector
    gated: _Matrix
    down: _Matrix


class StoredWeights(ABC, Generic[_Matrix, _Vector]):
    """A subclass lays the tensors out for its kernels."""

    def __init__(self, config: Any, files: list[Path]) -> None:
        """Raises `Unsupported` unless the files hold just what the configuration asks for."""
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

    def _layer(self, prefix: str) -> Layer[_Matrix, _Vector]:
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

    @abstractmethod
    def _matrix(self, parts: dict[str, int], depth: int, alternates: bool = False) -> _Matrix:
        """`parts` has each one's outputs. If it `alternates`, they are used pair by pair."""

    @abstractmethod
    def _vector(self, name: str, size: int) -> _Vector: ...

    def _take(self, name: str, shape: list[int]) -> tuple[Path, str]:
        file, kind, stored = self._homes.pop(name, (Path(), "", None))
        if stored != shape or kind not in _FLOATS:
            raise Unsupported(f"its checkpoint has no {name} of the shape {shape}, in floats")
        return file, kind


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
