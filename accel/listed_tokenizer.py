"""Another library's tokenizer, in the shape of one that transformers has in Python."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from transformers import PreTrainedTokenizer


class ListedTokenizer(PreTrainedTokenizer):  # type: ignore[misc]
    """A subclass splits the text. `pieces` names each id, and `token_bytes` has what it adds to a
    text, which for a special token is nothing."""

    def __init__(self, pieces: Sequence[str], token_bytes: Sequence[bytes], **options: Any) -> None:
        self._pieces, self.token_bytes = pieces, token_bytes
        self._ids = {piece: token for token, piece in enumerate(pieces)}
        super().__init__(**options)

    @property
    def vocab_size(self) -> int:
        return len(self._pieces)

    def get_vocab(self) -> dict[str, int]:
        return dict(self._ids)

    def convert_tokens_to_string(self, tokens: Iterable[str]) -> str:
        spellings = (self.token_bytes[self._ids[piece]] or piece.encode() for piece in tokens)
        text = b"".join(spellings).decode(errors="replace")
        return text.removeprefix(" ") if self._adds_space else text

    @cached_property
    def _adds_space(self) -> bool:
        """As SentencePiece does, before a text."""
        return self.token_bytes[self._ids[self.tokenize("a")[0]]].startswith(b" ")

    def _convert_token_to_id(self, token: str) -> int | None:
        return self._ids.get(token)

    def _convert_id_to_token(self, index: int) -> str:
        return self._pieces[index]
