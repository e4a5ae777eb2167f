"""mistral-common's tokenizer, with its chat format as a template.

transformers' `MistralCommonBackend` has no template, and cannot read a control token's name in a
text. Prompts, and the formats of tool calls, are worked out from both.
"""

from __future__ import annotations

from typing import Any

from transformers import AddedToken

from ...automata import Vocabulary
from ...automata.vocabulary.tokenizers import mistral_common_inside
from ...sampler.errors import ModelError, first_line
from ..listed_tokenizer import ListedTokenizer


class MistralTokenizer(ListedTokenizer):
    def __init__(self, backend: Any) -> None:
        self._backend, self._inner = backend, mistral_common_inside(backend)
        spellings = [each or b"" for each in Vocabulary.from_tokenizer(backend).tokens]
        # Its own names for halves of characters are all alike. Surrogates tell them apart.
        pieces = [each.decode(errors="surrogateescape") for each in spellings]
        self._is_tekken = hasattr(self._inner, "id_to_byte_piece")
        pieces = pieces if self._is_tekken else list(self._inner.vocab())
        controls = [token for token, each in enumerate(spellings) if not each]
        for token in controls:
            pieces[token] = self._inner.id_to_piece(token)
        super().__init__(
            pieces,
            spellings,
            added_tokens_decoder={
                each: AddedToken(pieces[each], special=True) for each in controls
            },
            chat_template=backend.chat_template or _chat_template(self._inner.file_path),
            special_tokens_pattern="bos",
            bos_token=backend.bos_token,
            eos_token=backend.eos_token,
            unk_token=backend.unk_token,
        )

    def __reduce__(self) -> tuple[object, ...]:
        return MistralTokenizer, (self._backend,), {"chat_template": self.chat_template}

    def _tokenize(self, text: str, **_: Any) -> list[str]:
        """The template writes the space that SentencePiece puts after each control token."""
        text = text if self._is_tekken or text == " " else text.removeprefix(" ")
        return [self._pieces[token] for token in self._inner.encode(text, bos=False, eos=False)]


def _chat_template(file: object) -> str:
    try:
        from mistral_common.integrations.chat_templates import chat_templates

        template: str = chat_templates.convert_tokenizer_to_chat_template(file)
    except (ImportError, ValueError) as error:
        cause = f"mistral-common gives no chat template for it ({first_line(error)})"
        raise ModelError(f"{cause}; run `pip install -U mistral-common`", str(file)) from error
    return template
