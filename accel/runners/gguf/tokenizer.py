"""A GGUF file's vocabulary and chat template, in the shape of a transformers tokenizer."""

from __future__ import annotations

import ctypes
from typing import Any

import llama_cpp
from transformers import AddedToken

from ...listed_tokenizer import ListedTokenizer
from .library import LlamaModel

_SPECIAL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN


class GgufTokenizer(ListedTokenizer):
    """llama.cpp splits the text, since a file only names the rules for that."""

    def __init__(self, model: LlamaModel) -> None:
        self._model, vocab, ids = model, model.vocab, range(model.width)
        stored = [llama_cpp.llama_vocab_get_text(vocab, token) for token in ids]
        pieces = [piece.decode(errors="backslashreplace") for piece in stored]
        self.end_ids = [token for token in ids if llama_cpp.llama_vocab_is_eog(vocab, token)]
        kinds = [llama_cpp.llama_vocab_get_attr(vocab, token) for token in ids]
        added = {
            token: AddedToken(
                pieces[token],
                special=bool(kind & _SPECIAL),
                lstrip=bool(kind & llama_cpp.LLAMA_TOKEN_ATTR_LSTRIP),
                rstrip=bool(kind & llama_cpp.LLAMA_TOKEN_ATTR_RSTRIP),
            )
            for token, kind in enumerate(kinds)
            if kind & (_SPECIAL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED)
        }
        named = {
            "bos_token": llama_cpp.llama_vocab_bos(vocab),
            "eos_token": llama_cpp.llama_vocab_eos(vocab),
        }
        super().__init__(
            pieces,
            [self._spelling(token) for token in ids],
            added_tokens_decoder=added,
            chat_template=self._chat_template(),
            special_tokens_pattern="bos" if llama_cpp.llama_vocab_get_add_bos(vocab) else "none",
            name_or_path=model.name,
            **{name: pieces[token] for name, token in named.items() if token in ids},
        )

    def __reduce__(self) -> tuple[object, ...]:
        return GgufTokenizer, (self._model,), {"chat_template": self.chat_template}

    def tokenize(self, text: str, split_special_tokens: bool = False, **_: Any) -> list[str]:
        data = text.encode()
        room = 3 * len(data) + 3  # A space, and one put in front, may become three byte tokens.
        found = (llama_cpp.llama_token * room)()
        count = llama_cpp.llama_tokenize(
            self._model.vocab, data, len(data), found, room, False, not split_special_tokens
        )
        assert count >= 0
        return [self._pieces[token] for token in found[:count]]

    def _spelling(self, token: int, room: int = 64) -> bytes:
        text = ctypes.create_string_buffer(room)
        size = llama_cpp.llama_token_to_piece(self._model.vocab, token, text, room, 0, False)
        return text.raw[:size] if size >= 0 else self._spelling(token, -size)

    def _chat_template(self) -> str | dict[str, str] | None:
        templates = {
            name: source.decode(errors="replace")
            for name, key in (("default", None), ("tool_use", b"tool_use"))
            if (source := llama_cpp.llama_model_chat_template(self._model.handle, key))
        }
        return templates if len(templates) > 1 else templates.get("default")
