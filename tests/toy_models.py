"""Tiny tokenizers and models, built in memory."""

import functools
import json
from types import SimpleNamespace

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import gramrail

END, TURN_END = "<|end|>", "<|turn|>"
TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {{ message.content | trim }}<|turn|>"
    "{% endfor %}{% if add_generation_prompt %}assistant:\n{% endif %}"
)
CORPUS = [
    json.dumps({"name": name, "age": age, "tags": ["red", "green"], "ok": ok, "note": ""})
    for name, age, ok in [("Ada", 36, True), ("Alan", 41, False), ("international", 7, None)]
] + ["international", "hello world", "yes", "no", "the answer is here", "information"]


@functools.cache
def byte_level_tokenizer():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        special_tokens=[END, TURN_END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(CORPUS, trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token=END,
        additional_special_tokens=[TURN_END],
        chat_template=TEMPLATE,
    )


@functools.cache
def space_marker_tokenizer():
    """SentencePiece's conventions: a marker for spaces, a dummy one in front, byte fallback."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=120, show_progress=False))
    trained = json.loads(backend.to_str())["model"]
    pieces = [END, *(f"<0x{byte:02X}>" for byte in range(256)), *trained["vocab"]]
    backend.model = models.BPE(
        {piece: index for index, piece in enumerate(pieces)},
        [tuple(merge) for merge in trained["merges"]],
        byte_fallback=True,
    )
    backend.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END)


def tiny_config(tokenizer, family=transformers.LlamaConfig, **overrides):
    settings = {
        "vocab_size": len(tokenizer),
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "max_position_embeddings": 1024,
        "initializer_range": 0.5,
        "bos_token_id": None,
        "pad_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
    }
    return family(**settings | overrides)


def random_model(tokenizer=None, **overrides):
    tokenizer = tokenizer or byte_level_tokenizer()
    torch.manual_seed(0)
    config = tiny_config(tokenizer, **overrides)
    return gramrail.Model(transformers.AutoModelForCausalLM.from_config(config), tokenizer)


class FunctionModel(torch.nn.Module):
    """A model without a cache, whose logits are `score(ids)`."""

    device = torch.device("cpu")
    generation_config = None

    def __init__(self, config, score):
        super().__init__()
        self.config = config
        self.score = score
        self.inputs = []

    def forward(self, input_ids, use_cache):
        self.inputs.append(input_ids[0].tolist())
        logits = torch.as_tensor(self.score(self.inputs[-1]), dtype=torch.float32)
        return SimpleNamespace(logits=logits[None, None])


def function_model(score, tokenizer=None, **overrides):
    tokenizer = tokenizer or byte_level_tokenizer()
    return gramrail.Model(FunctionModel(tiny_config(tokenizer, **overrides), score), tokenizer)


def fond_of(*texts, tokenizer=None, **overrides):
    """A model that always prefers these one-token texts (or ids), in this order."""
    tokenizer = tokenizer or byte_level_tokenizer()
    logits = torch.zeros(overrides.get("vocab_size", len(tokenizer)))
    for rank, text in enumerate(texts):
        (token,) = [text] if isinstance(text, int) else tokenizer.encode(text)
        logits[token] = 100 - 10 * rank
    return function_model(lambda ids: logits, tokenizer, **overrides)


def reciting(answer, after=b"assistant:\n"):
    """A chat model that writes `answer` in the longest tokens it can, and then ends."""
    tokenizer = byte_level_tokenizer()
    texts = gramrail.Vocabulary.from_tokenizer(tokenizer).tokens

    def score(ids):
        written = b"".join(texts[token] or b"" for token in ids).rpartition(after)[2]
        rest = answer.encode()[len(written) :] if answer.encode().startswith(written) else b""
        logits = [len(text) if text and rest.startswith(text) else -50 for text in texts]
        logits[tokenizer.eos_token_id] = 0
        return logits

    return function_model(score)


def continuing(text):
    """A model that goes on with `text` from any start of it."""
    return reciting(text, after=b"\0")
