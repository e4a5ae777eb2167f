"""Lets a model read a scene by its own forward pass, and keeps the keys and values in blocks.

Models differ in much more than an image's embeddings: Qwen's have positions on three axes, Qwen3-VL
adds features at later layers, and Gemma attends both ways within an image. None of that reaches the
text that follows, but through the keys and values, and a shift of its positions.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, PreTrainedConfig, PreTrainedModel

from ...sampler.errors import ModelError, first_line
from ...sampler.scenes import Scene, scene_of
from ..engine.protocols import Batch, Span
from ..transformers_internals import POSITION_SHIFT, own_attention, with_attention
from .attention import BlockStore
from .linear import fast_layers
from .views import with_attributes

_RECORDING = "gramrail_recording"

_Changes = Mapping[torch.nn.Module, Mapping[str, object]]
_Recorded = list[tuple[Tensor, Tensor]]


def read_scene(
    hf_model: Any, scene: Scene, ids: list[int], changes: _Changes, **keywords: Any
) -> tuple[Any, int]:
    """The output for `ids`, which begin with the scene, and the shift of all later positions."""
    # The pass leaves that shift on the model, and hooks on its tower, so each module is a copy.
    own = {
        each: {"_forward_hooks": each._forward_hooks.copy(), **changes.get(each, {})}
        for each in hf_model.modules()
    }
    view = with_attributes(hf_model, own)
    inputs = scene.inputs(ids).to(hf_model.device, hf_model.dtype)
    try:
        output = view(**inputs, **keywords)
    except torch.OutOfMemoryError:  # The scheduler makes room, and tries again.
        raise
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise ModelError(
            f"the model failed on its images: {first_line(error)}", "prompt"
        ) from error
    shifts = (vars(each).get(POSITION_SHIFT) for each in view.modules())
    # A mask hides no NaN, so blocks that hold one would spoil other texts.
    if not (best := output.logits[0, -1].max()).isfinite():
        raise ModelError(f"the model's logits hold {float(best)}; try dtype='float32'")
    return output, next((int(each) for each in shifts if each is not None), 0)


class SceneBlocks:
    """Takes the tokens of scenes out of packed passes, and fills their blocks."""

    def __init__(self, hf_model: Any) -> None:
        self._model = hf_model
        self._shifts: dict[int, int] = {}
        """By the first block of each text whose positions are shifted."""
        self._unfinished: tuple[Scene, _Recorded, int] | None = None
        """A scene that comes in chunks, with its layers and its shift."""

    def take(self, batch: Batch, store: BlockStore) -> tuple[Batch, list[int]]:
        """The rest of the pass, and the positions that the model is to be given."""
        if not self._shifts and not any(scene_of(batch.tokens[each.start]) for each in batch.spans):
            return batch, batch.positions
        kept, spans, positions = list[int](), list[Span](), list[int]()
        for context, start, end, parents in batch.spans:
            first = context[0] if context else batch.blocks[start]
            if not context:
                self._shifts.pop(first, None)
            if scene := scene_of(batch.tokens[start]):
                blocks = batch.blocks[start : min(end, start + len(scene.ids) - len(context))]
                self._fill(scene, first, len(context), blocks, store, batch.extent)
                context, start = context[:], start + len(blocks)
                context.extend(blocks)
            if start < end:
                spans.append(Span(context, len(kept), len(kept) + end - start, parents))
                kept += range(start, end)
                positions += (at + self._shifts.get(first, 0) for at in batch.positions[start:end])
        places = {place: number for number, place in enumerate(kept)}
        return replace(
            batch,
            tokens=[batch.tokens[place] for place in kept],
            positions=[batch.positions[place] for place in kept],
            blocks=[batch.blocks[place] for place in kept],
            spans=spans,
            scored=[places[place] for place in batch.scored],
        ), positions

    def _fill(
        self,
        scene: Scene,
        first: int,
        start: int,
        blocks: list[int],
        store: BlockStore,
        extent: int,
    ) -> None:
        unfinished, self._unfinished, end = self._unfinished, None, start + len(blocks)
        is_read = unfinished is not None and unfinished[0] is scene
        layers, shift = unfinished[1:] if unfinished and is_read else self._read(scene)
        for number, (keys, values) in enumerate(layers):
            places = torch.tensor(blocks, device=keys.device)
            store.write(number, (keys[0, :, start:end], values[0, :, start:end]), places, extent)
        if shift:
            self._shifts[first] = shift
        if end < len(scene.ids):
            self._unfinished = scene, layers, shift

    def _read(self, scene: Scene) -> tuple[_Recorded, int]:
        """The layers are recorded as they attend, as blocks hold them. A model's own cache may
        hold less, or in another form."""
        model, layers, twins = self._model, _Recorded(), dict[int, object]()
        changes = fast_layers(model)
        for module in model.get_decoder().modules():
            config = vars(module).get("config")
            # A whole model makes its masks by the name of its attention.
            if isinstance(config, PreTrainedConfig) and not isinstance(module, PreTrainedModel):
                if id(config) not in twins:
                    twins[id(config)] = with_attention(config, _RECORDING)
                changes[module] = {"config": twins[id(config)], _RECORDING: (module, layers)}
        keeps_few = "logits_to_keep" in inspect.signature(model.forward).parameters
        picks = {"logits_to_keep": 1} if keeps_few else {}
        return layers, read_scene(model, scene, scene.ids, changes, use_cache=False, **picks)[1]


def _record(view: Any, query: Tensor, key: Tensor, value: Tensor, *rest: Any, **given: Any) -> Any:
    module, layers = vars(view)[_RECORDING]
    layers.append((key, value))
    return own_attention(module)(module, query, key, value, *rest, **given)


AttentionInterface.register(_RECORDING, _record)
