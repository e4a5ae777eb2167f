"""Tiny chat tokenizers of the kinds that SentencePiece and Mistral have."""

import base64
import copy
import functools
import json

import pytest
import transformers
from tokenizers import decoders

import gramrail
from toy_models import byte_level_tokenizer, space_marker_tokenizer

LLAMA_2 = (
    "{% for message in messages %}{% if message.role == 'user' %}[INST] {{ message.content }} "
    "[/INST]{% else %} {{ message.content }}<|end|>{% endif %}{% endfor %}"
)
_CONTROLS = (
    "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS]"
    " [/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX]"
    " [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT] [ARGS] [CALL_ID]"
)


@functools.cache
def sentencepiece_tokenizer():
    """Like Llama 2's: its decoder drops the space that it puts before a text."""
    tokenizer = copy.deepcopy(space_marker_tokenizer())
    backend = tokenizer.backend_tokenizer
    backend.decoder = decoders.Sequence([backend.decoder, decoders.Strip(" ", 1, 0)])
    tokenizer.chat_template = LLAMA_2
    return tokenizer


def write_tekken(folder):
    """A tekken.json with the tokens of the toy byte-level tokenizer."""
    known = gramrail.Vocabulary.from_tokenizer(byte_level_tokenizer()).tokens
    tokens = [bytes([byte]) for byte in range(256)] + [t for t in known if t and len(t) > 1]
    tokens.append("☺".encode()[:2])  # mistral-common counts on two tokens for it.
    controls = len(_CONTROLS.split()) + 2
    tekken = {
        "config": {
            "pattern": r" ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
            "num_vocab_tokens": len(tokens),
            "default_vocab_size": len(tokens) + controls,
            "default_num_special_tokens": controls,
            "version": "v7",
        },
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
            for rank, token in enumerate(tokens)
        ],
        "special_tokens": [
            {"rank": rank, "token_str": name, "is_control": True}
            for rank, name in enumerate(_CONTROLS.split())
        ],
    }
    (folder / "tekken.json").write_text(json.dumps(tekken))
    return folder / "tekken.json"


def converted_tekken(file):
    """As transformers reads it without mistral-common."""
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(
        file.parent, bos_token="<s>", eos_token="</s>"
    )
    tokenizer.chat_template = "<s>[INST]{{ messages[-1].content }}[/INST]"
    return tokenizer


def mistral_common_tokenizer(file):
    pytest.importorskip("mistral_common")
    return transformers.MistralCommonBackend(file)
