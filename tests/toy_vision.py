"""Tiny random vision-language models, each with its family's own processor."""

import copy
import functools

import numpy as np
import PIL.Image
import torch
import transformers
from tokenizers import processors

from toy_models import byte_level_tokenizer

TEXT = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "max_position_embeddings": 1024,
    "initializer_range": 0.3,
    "bos_token_id": None,
    "pad_token_id": None,
    "eos_token_id": 0,
}
TOWER = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 16,
    "patch_size": 4,
    "initializer_range": 0.3,
}
QWEN_TOWER = {"depth": 2, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
QWEN_TOWER |= {"out_hidden_size": 32, "patch_size": 4, "initializer_range": 0.3}
AXES = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}


def picture(seed, size=(24, 16)):
    pixels = np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    return PIL.Image.fromarray(pixels)


def user(*parts):
    listed = [
        {"type": "text", "text": each}
        if isinstance(each, str)
        else {"type": "image", "image": each}
        for each in parts
    ]
    return {"role": "user", "content": listed}


def template(image):
    """It reads only lists of parts."""
    return (
        "{% for message in messages %}{{ message.role + ':\\n' }}{% for part in message.content %}"
        f"{{% if part.type == 'image' %}}{image}{{% else %}}{{{{ part.text }}}}{{% endif %}}"
        "{% endfor %}<|turn|>{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
    )


def tokenizer_with(*names, **named):
    tokenizer = copy.deepcopy(byte_level_tokenizer())
    tokenizer.add_special_tokens({"additional_special_tokens": [*names, *named.values()]})
    for name, token in named.items():
        vars(tokenizer).update({name: token, f"{name}_id": tokenizer.convert_tokens_to_ids(token)})
    return tokenizer


def text_of(tokenizer, **settings):
    return TEXT | {"vocab_size": len(tokenizer)} | settings


def idefics3():
    tokenizer = tokenizer_with("<global-img>")
    images = transformers.Idefics3ImageProcessorPil(
        size={"longest_edge": 32}, max_image_size={"longest_edge": 16}
    )
    processor = transformers.Idefics3Processor(images, tokenizer, 4, template("<image>"))
    return processor, transformers.Idefics3Config(
        text_config=text_of(tokenizer),
        vision_config=TOWER,
        image_token_id=processor.image_token_id,
        pad_token_id=None,
    )


def llava_next():
    """As in the real one, the tokenizer adds a first token that the template leaves out, and the
    placeholder's id is no special one."""
    tokenizer, grids = tokenizer_with("<s>"), [[16, 32], [32, 16]]
    tokenizer.bos_token = "<s>"
    tokenizer.add_tokens(["<image>"])
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", tokenizer.bos_token_id)]
    )
    images = transformers.LlavaNextImageProcessorPil(
        size={"shortest_edge": 16}, crop_size=16, image_grid_pinpoints=grids
    )
    processor = transformers.LlavaNextProcessor(
        images, tokenizer, 4, "default", template("<image>\n"), num_additional_image_tokens=1
    )
    return processor, transformers.LlavaNextConfig(
        text_config=text_of(tokenizer),
        vision_config=TOWER,
        image_token_index=processor.image_token_id,
        image_grid_pinpoints=grids,
    )


def gemma3():
    """It attends both ways within an image, and joins line breaks around one."""
    tokenizer = tokenizer_with(boi_token="<boi>", eoi_token="<eoi>", image_token="<soft>")
    tokenizer.add_tokens(["\n\n", "\n\n\n"])
    images = transformers.Gemma3ImageProcessorPil(size={"height": 16, "width": 16})
    kinds = ["sliding_attention", "full_attention", "sliding_attention"]
    return transformers.Gemma3Processor(
        images, tokenizer, template("<boi>"), 4
    ), transformers.Gemma3Config(
        text_config=text_of(tokenizer, sliding_window=24, layer_types=kinds),
        vision_config=TOWER,
        mm_tokens_per_image=4,
        image_token_index=tokenizer.image_token_id,
    )


def mistral3():
    class InRows(transformers.LlavaProcessor):
        """In place of Pixtral's, which needs torchvision."""

        def replace_image_token(self, image_inputs, image_idx, **_):
            rows, columns = (int(side) // 8 for side in image_inputs["image_sizes"][image_idx])
            return "[IMG_BREAK]".join(["[IMG]" * columns] * rows) + "[IMG_END]"

    tokenizer = tokenizer_with("[IMG]", "[IMG_BREAK]", "[IMG_END]")
    images = transformers.PixtralImageProcessorPil(size={"longest_edge": 32}, patch_size=8)
    processor = InRows(images, tokenizer, chat_template=template("[IMG]"), image_token="[IMG]")
    return processor, transformers.Mistral3Config(
        text_config=text_of(tokenizer),
        vision_config=TOWER | {"image_size": 32, "model_type": "pixtral"},
        image_token_index=processor.image_token_id,
    )


def qwen(kind, family, tower, **text):
    class WithoutVideos(kind):
        """A video processor needs torchvision."""

        def check_argument_for_proper_class(self, *_): ...

    tokenizer = tokenizer_with(
        "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"
    )
    images = transformers.Qwen2VLImageProcessorPil(patch_size=4, min_pixels=64, max_pixels=4096)
    chat = template("<|vision_start|><|image_pad|><|vision_end|>")
    processor = WithoutVideos(images, tokenizer, None, chat_template=chat)
    return processor, family(
        text_config=text_of(tokenizer, rope_parameters=AXES | {"partial_rotary_factor": 1}, **text),
        vision_config=QWEN_TOWER | tower,
        image_token_id=processor.image_token_id,
        video_token_id=processor.video_token_id,
    )


FAMILIES = {
    "idefics3": idefics3,
    "llava_next": llava_next,
    "gemma3": gemma3,
    "mistral3": mistral3,
    "qwen2_5_vl": lambda: qwen(
        transformers.Qwen2_5_VLProcessor,
        transformers.Qwen2_5_VLConfig,
        {"window_size": 16, "fullatt_block_indexes": [1]},
    ),
    "qwen3_vl": lambda: qwen(
        transformers.Qwen3VLProcessor,
        transformers.Qwen3VLConfig,
        {"num_position_embeddings": 16, "deepstack_visual_indexes": [0, 1]},
    ),
    "qwen3_5": lambda: qwen(
        transformers.Qwen3VLProcessor,
        transformers.Qwen3_5Config,
        {"num_position_embeddings": 16},
        num_hidden_layers=2,
        layer_types=["linear_attention", "full_attention"],
        linear_key_head_dim=8,
        linear_value_head_dim=8,
        linear_num_key_heads=2,
        linear_num_value_heads=2,
    ),
}


@functools.cache
def vision_model(family, **settings):
    """transformers' model and processor."""
    processor, config = FAMILIES[family]()
    torch.manual_seed(0)
    hf_model = transformers.AutoModelForImageTextToText.from_config(config, **settings).eval()
    for weight in hf_model.parameters():  # Gemma's projection of an image starts at zero.
        if weight.ndim > 1 and not weight.any():
            torch.nn.init.normal_(weight)
    return hf_model, processor


def stock_inputs(processor, messages):
    return processor.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )


def stock_answer(hf_model, inputs, vocabulary, count=8):
    """The greedy ids of transformers' `generate`, among the ASCII letters, and their logprobs."""
    letters = [at for at, text in enumerate(vocabulary.tokens) if text and text.isalpha()]
    output = hf_model.generate(
        **inputs,
        max_new_tokens=count,
        do_sample=False,
        prefix_allowed_tokens_fn=lambda *_: letters,
        output_logits=True,
        return_dict_in_generate=True,
    )
    ids = output.sequences[0, -count:].tolist()
    rows = torch.cat(output.logits).log_softmax(-1)
    return ids, rows[range(count), ids].tolist()
