"""Tiny checkpoints of each family that the native runners take, and their oracle."""

from array import array

import torch
import transformers

from gramrail.accel.engine.protocols import Batch, Span
from gramrail.accel.runners.captured.runner import CapturedRunner
from gramrail.accel.runners.captured.weights import DeviceWeights
from gramrail.accel.runners.native.stored import weight_files
from toy_models import byte_level_tokenizer, tiny_config

SHAPE = {
    "hidden_size": 48,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "initializer_range": 0.2,
}
HEADS = {"num_attention_heads": 6, "num_key_value_heads": 2}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 5e4, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3 |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 64}
YARN = {
    "rope_type": "yarn",
    "rope_theta": 1e4,
    "factor": 4.0,
    "original_max_position_embeddings": 256,
}
SLIDING = {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}
FAMILIES = {
    "llama": (transformers.LlamaConfig, {"tie_word_embeddings": True}),
    "llama 3": (transformers.LlamaConfig, {"rope_parameters": LLAMA3, "num_key_value_heads": 6}),
    "biased": (transformers.LlamaConfig, {"attention_bias": True, "mlp_bias": True}),
    "mistral": (transformers.MistralConfig, {"sliding_window": 20, "head_dim": 16}),
    "qwen2": (transformers.Qwen2Config, SLIDING),
    "qwen3": (transformers.Qwen3Config, {"head_dim": 24, "rope_parameters": YARN}),
    "smollm3": (transformers.SmolLM3Config, {"no_rope_layer_interval": 2}),
}


def saved(folder, family=transformers.LlamaConfig, stored=torch.bfloat16, **settings):
    tokenizer = byte_level_tokenizer()
    torch.manual_seed(0)
    config = tiny_config(tokenizer, family, **SHAPE | HEADS | settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weight in model.parameters():
        if weight.ndim == 1:  # Norms and biases start at values that would hide a fault.
            weight.data += 0.3 * torch.randn_like(weight)
    model.to(stored).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def device_weights(folder, device="cpu", dtype=torch.float32):
    config = transformers.AutoConfig.from_pretrained(folder)
    return DeviceWeights(config, weight_files(str(folder), None), torch.device(device), dtype)


def captured_runner(folder, device="cpu", dtype=torch.float32):
    return CapturedRunner(device_weights(folder, device, dtype), 2**24)


def largest_error(folder, runner):
    """Of a long text in two passes, the second with a tree and beside another text."""
    oracle = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    generator = torch.Generator().manual_seed(0)
    text = torch.randint(oracle.config.vocab_size, (230,), generator=generator).tolist()
    blocks = torch.randperm(300, generator=generator).tolist()
    runner.forward(
        Batch(text[:110], [*range(110)], blocks[:110], [Span(array("i"), 0, 110)], [], 300)
    )
    spans = [
        Span(array("i", blocks[:110]), 0, 124, [-1, 0, 0, 1, 2]),
        Span(array("i", blocks[:3]), 124, 125),
    ]
    tokens, positions = [*text[110:], 5, 6, 7, 8, 9], [*range(110, 230), 230, 230, 231, 231, 3]
    scores = runner.forward(
        Batch(tokens, positions, blocks[110:235], spans, [0, *range(119, 125)], 300)
    )
    texts = [text[:111], *(text + more for more in ([], [5], [6], [5, 7], [6, 8])), [*text[:3], 9]]
    with torch.no_grad():
        wanted = torch.stack([oracle(torch.tensor([each])).logits[0, -1] for each in texts])
    found = torch.stack([scores.row(place).cpu() for place in range(len(texts))])
    return float((found - wanted).abs().max() / wanted.abs().max())
