"""The model's layers on tensors of fixed shapes. Nothing here waits for the device."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import embedding, linear, rms_norm, silu

from ...kernels.plan import NO_LIMIT, Plan
from .tables import Inputs
from .weights import DeviceWeights, Linear

Attend = Callable[[Tensor, Tensor, Plan, int], Tensor]


class Step:
    def __init__(self, weights: DeviceWeights, attend: Attend) -> None:
        self._weights, self._shape, self._attend = weights, weights.architecture, attend
        halves = torch.from_numpy(weights.frequencies).to(weights.device)
        self._frequencies = torch.cat([-halves, halves])
        """The sign is that which a half takes when the two change places."""
        counts = (self._shape.heads, self._shape.key_heads)
        self._head_norms = [
            torch.cat([each.expand(count, -1) for each, count in zip(norms, counts, strict=True)])
            for norms in (layer.head_norms for layer in weights.layers if layer.head_norms)
        ]

    def __call__(self, inputs: Inputs, cache: Tensor) -> Tensor:
        """Stores keys and values in `cache`, and gives each token's state after the last norm."""
        weights, shape, blocks = self._weights, self._shape, inputs.blocks.long()
        turns = inputs.plan.places[:, :1, None] * self._frequencies
        cos, sin = (
            (each * weights.rotary_factor).to(weights.dtype) for each in (turns.cos(), turns.sin())
        )
        states = embedding(inputs.tokens, weights.embedding.weights)
        for number, layer in enumerate(weights.layers):
            projected = linear(self._norm(states, layer.attention_norm), *layer.projection)
            heads = projected.unflatten(1, (-1, shape.head_size))
            turned = heads[:, : shape.heads + shape.key_heads]
            if self._head_norms:
                torch.mul(self._norm(turned), self._head_norms[number], out=turned)
            if shape.rotates[number]:
                swapped = turned.roll(shape.head_size // 2, -1)
                turned.mul_(cos).addcmul_(swapped, sin)
            cache[number].index_copy_(0, blocks, heads[:, shape.heads :])
            window = shape.windows[number] or NO_LIMIT
            mixed = self._attend(heads[:, : shape.heads], cache[number], inputs.plan, window)
            _add(states, mixed.flatten(1), layer.output)
            gate, up = linear(self._norm(states, layer.feeding_norm), *layer.gated).chunk(2, 1)
            _add(states, silu(gate).mul_(up), layer.down)
        return self._norm(states, weights.norm)

    def _norm(self, states: Tensor, scales: Tensor | None = None) -> Tensor:
        return rms_norm(states, states.shape[-1:], scales, self._shape.epsilon)


def _add(states: Tensor, inputs: Tensor, matrix: Linear) -> None:
    states.addmm_(inputs, matrix.weights.T)
    if matrix.bias is not None:
        states += matrix.bias
