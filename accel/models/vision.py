"""Puts images into a prompt, through the model's own processor.

The processor never sees the messages, since it would take a user's `<image>` for an image. It is
given the placeholders alone, and what it makes of each is put into the rendered chat.
"""

from __future__ import annotations

import hashlib
from array import array
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, lru_cache, partial
from itertools import groupby
from typing import Any

from ...sampler.control_tokens import PromptEncoder
from ...sampler.errors import ModelError, UsageError, first_line
from ...sampler.images import Image
from ...sampler.scenes import Scene

_NO_SCENES = ("blip-2", "emu3", "instructblip", "mllama", "shieldgemma2")
"""Their images are more, or other, than tokens in a text."""


def reads_images(config: Any) -> bool:
    return hasattr(config, "image_token_id") and config.model_type not in _NO_SCENES


def sees(config: Any) -> bool:
    """Whether a checkpoint has a part for images. Some are saved from the text's part alone."""
    import transformers

    is_cut = any(name.endswith("ForCausalLM") for name in config.architectures or ())
    if is_cut or not reads_images(config):
        return False
    return type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING


def is_processor(given: object) -> bool:
    return hasattr(given, "image_processor") and hasattr(given, "tokenizer")


def with_template(tokenizer: Any, template: object) -> Any:
    """A processor has a chat template of its own. Its tokenizer's may know nothing of images."""
    if template and template != tokenizer.chat_template:
        tokenizer = copy(tokenizer)
        tokenizer.chat_template = template
    return tokenizer


def stored_template(name: str, **given: Any) -> object:
    from transformers import ProcessorMixin

    return ProcessorMixin.get_processor_dict(name, **given)[0].get("chat_template")


def stored_processor(name: str, **given: Any) -> Any:
    from transformers import AutoProcessor

    try:
        processor = AutoProcessor.from_pretrained(name, **given)
    except Exception as error:  # Each file format has errors of its own.
        lacks = (each for each in ("torchvision", "pillow") if each in str(error).lower())
        missing = next(lacks, None) if isinstance(error, ImportError | ValueError) else None
        cause = f"it needs {missing}; install that" if missing else first_line(error)
        raise ModelError(f"cannot load the processor for images: {cause}", name) from error
    if not is_processor(processor):
        raise ModelError("cannot load the processor for images: its files are missing", name)
    return processor


class Vision:
    def __init__(self, processor: Any) -> None:
        """A `partial` that loads it is called at the first image, since text needs no processor."""
        self._processor = processor

    def __reduce__(self) -> tuple[object, ...]:
        return Vision, (self._processor,)

    @property
    def processor(self) -> Any:
        if isinstance(opener := self._processor, partial):
            self._processor = opener()
        return self._processor

    @cached_property
    def _processed(self) -> Callable[[tuple[Image, ...], str], Any]:
        """Pixels can take 50 MB an image, so a prompt that waits in a batch holds none."""
        return lru_cache(maxsize=4)(partial(_process, self.processor))

    def with_images(
        self,
        text: str,
        images: Sequence[Image],
        encoder: PromptEncoder,
        encode: Callable[[str], list[int]],
    ) -> list[int]:
        """The ids of a rendered chat, in which the user's own text holds no placeholder."""
        if getattr(self.processor, "image_token", None) is None:
            raise ModelError("names no image_token, so images have no place", "processor")
        first, *runs = text.split(str(self.processor.image_token))
        if len(runs) != len(images):
            cause = f"the model's chat template shows {len(runs)} of its {len(images)} images"
            raise UsageError(f"{cause}; most show only those in a user's message", "prompt")
        settings = self.processor.image_processor.to_json_string()
        processed = partial(self._processed, tuple(images), settings)
        spelt = _spellings(processed()["input_ids"][0].tolist(), self.processor.tokenizer)
        ids = encode(first + "".join(map("".join, zip(spelt, runs, strict=True))))
        last = encoder.encode(encoder.names_in(spelt[-1])[-1])[-1]
        end = len(ids) - ids[::-1].index(last)
        if end == len(ids):
            raise UsageError("the model's chat template leaves it ending in an image", "prompt")
        digest = hashlib.sha256(b"".join(image.digest for image in images) + settings.encode())
        digest.update(array("i", ids[:end]))
        scene = Scene(ids[:end], partial(_inputs, processed, self.processor.tokenizer))
        return scene.tokens(digest.digest()) + ids[end:]


def _process(processor: Any, images: Sequence[Image], settings: str) -> Any:
    if processor.image_processor.to_json_string() != settings:
        raise ModelError("its settings have changed since this prompt was given", "processor")
    gap = processor.tokenizer.eos_token
    try:
        return processor(
            text=[gap + f"{processor.image_token}{gap}" * len(images)],
            images=[[image.picture() for image in images]],
            add_special_tokens=False,
            return_tensors="pt",
        )
    except Exception as error:  # Each processor has errors of its own.
        place = images[0].place if len(images) == 1 else "prompt"
        raise UsageError(f"the model's processor failed: {first_line(error)}", place) from error


def _spellings(ids: list[int], tokenizer: Any) -> list[str]:
    """As text, since a line break beside an image may be one token with the template's own."""
    runs = groupby(ids[ids.index(tokenizer.eos_token_id) :], tokenizer.eos_token_id.__eq__)
    decode = partial(tokenizer.decode, clean_up_tokenization_spaces=False)
    return [decode(list(run)) for is_gap, run in runs if not is_gap]


def _inputs(processed: Callable[[], Any], tokenizer: Any, ids: list[int]) -> Any:
    inputs = copy(made := processed())
    tokens = made["input_ids"]
    inputs["input_ids"] = tokens.new_tensor([ids])
    inputs["attention_mask"] = tokens.new_ones(1, len(ids))
    for name in (name for name in made if name.endswith("token_type_ids")):
        types = dict(zip(tokens[0].tolist(), made[name][0].tolist(), strict=True))
        of_text = types[tokenizer.eos_token_id]
        inputs[name] = made[name].new_tensor([[types.get(token, of_text) for token in ids]])
    return inputs
