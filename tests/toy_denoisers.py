"""Tiny diffusion models of each family, built in memory."""

import functools
from types import SimpleNamespace

import pytest
import torch
import transformers
from tokenizers import Tokenizer, processors

import gramrail
from toy_models import byte_level_tokenizer, tiny_config


@functools.cache
def masked_tokenizer():
    """Like ModernBERT's: byte-level, with [CLS] and [SEP] around a text, and no end-of-text."""
    backend = Tokenizer.from_str(byte_level_tokenizer().backend_tokenizer.to_str())
    names = {f"{name}_token": f"[{name.upper()}]" for name in ("cls", "sep", "mask", "pad")}
    backend.add_special_tokens(list(names.values()))
    backend.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        special_tokens=[(name, backend.token_to_id(name)) for name in ("[CLS]", "[SEP]")],
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **names)


def random_masked_lm(seed=0, family=transformers.ModernBertConfig, **overrides):
    tokenizer = masked_tokenizer()
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("cls", "sep")}
    torch.manual_seed(seed)
    config = tiny_config(tokenizer, family, pad_token_id=tokenizer.pad_token_id, **ids, **overrides)
    return gramrail.Model(transformers.AutoModelForMaskedLM.from_config(config), tokenizer)


class FunctionDenoiser(torch.nn.Module):
    """`score(ids)` gives the logits of every position of one text."""

    device = torch.device("cpu")

    def __init__(self, config, score):
        super().__init__()
        self.config = config
        self.score = score

    def forward(self, input_ids, attention_mask):
        texts = [
            ids[kept.bool()].tolist() for ids, kept in zip(input_ids, attention_mask, strict=True)
        ]
        rows = [torch.as_tensor(self.score(ids), dtype=torch.float32) for ids in texts]
        return SimpleNamespace(logits=torch.nn.utils.rnn.pad_sequence(rows, batch_first=True))


def function_denoiser(score, family="llada", tokenizer=None):
    """Its mask is one id past those of the tokenizer."""
    tokenizer = tokenizer or byte_level_tokenizer()
    config = tiny_config(tokenizer, vocab_size=len(tokenizer) + 1, mask_token_id=len(tokenizer))
    config.diffusion_family = family
    return gramrail.Model(FunctionDenoiser(config, score), tokenizer)


def random_diffusion_gemma(canvas_length=16):
    if not hasattr(transformers, "DiffusionGemmaForBlockDiffusion"):
        pytest.skip("this version of transformers has no DiffusionGemma")
    tokenizer = byte_level_tokenizer()
    text_config = tiny_config(
        tokenizer,
        transformers.DiffusionGemmaTextConfig,
        num_hidden_layers=2,
        layer_types=["sliding_attention", "full_attention"],
        sliding_window=8,
        head_dim=8,
        global_head_dim=8,
        num_experts=2,
        top_k_experts=1,
        moe_intermediate_size=8,
        pad_token_id=tokenizer.eos_token_id,
    )
    sizes = {"hidden_size": 8, "intermediate_size": 8, "head_dim": 8, "position_embedding_size": 4}
    counts = {"num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1}
    config = transformers.DiffusionGemmaConfig(
        text_config=text_config,
        vision_config=transformers.Gemma4VisionConfig(**sizes, **counts),
        canvas_length=canvas_length,
        initializer_range=0.5,
    )
    torch.manual_seed(0)
    return gramrail.Model(transformers.DiffusionGemmaForBlockDiffusion(config), tokenizer)
