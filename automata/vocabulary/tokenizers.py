"""Finds the bytes that each token of a tokenizer decodes to in the middle of a text.

Tokenizers are told apart by their methods, so none of their libraries is imported. One whose
tokens have no fixed bytes, such as WordPiece, is refused: its masks would be wrong in silence.
"""

from __future__ import annotations

import codecs
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ...grammar import GrammarError

_Spelling = Callable[[str], bytes]
"""Gives the bytes of a piece, which is a token as its tokenizer prints it."""

_SPACE_MARKER = "\u2581"
_FALLBACK_BYTES = {
    f"<0x{byte:02{case}}>": bytes([byte]) for byte in range(256) for case in ("X", "x")
}
_CUSTOMARY_ENDS = (
    "</s>",
    "<eos>",
    "<end_of_turn>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|eot_id|>",
    "<|im_end|>",
)
_PROBES = 300


@dataclass
class TokenTable:
    tokens: list[bytes | None]
    eos_ids: tuple[int, ...] = ()
    """The ids that the tokenizer itself declares to end a text."""
    special_ids: dict[str, int] = field(default_factory=dict)

    def customary_eos_ids(self) -> tuple[int, ...]:
        return tuple(self.special_ids[name] for name in _CUSTOMARY_ENDS if name in self.special_ids)

    def assign(self, token_id: int, text: bytes | None) -> None:
        self.tokens.extend([None] * (token_id + 1 - len(self.tokens)))
        self.tokens[token_id] = text

    def mark_special(self, name: str, token_id: int) -> None:
        self.assign(token_id, None)
        self.special_ids[name] = token_id


def read_tokenizer(tokenizer: Any) -> TokenTable:
    if hasattr(tokenizer, "all_special_ids") and hasattr(tokenizer, "get_vocab"):
        return _read_transformers(tokenizer)
    if hasattr(tokenizer, "get_added_tokens_decoder"):
        return _read_bare_tokenizers(tokenizer)
    if hasattr(tokenizer, "decode_single_token_bytes"):
        return _read_tiktoken(tokenizer)
    if hasattr(tokenizer, "id_to_piece"):
        return _read_sentencepiece(tokenizer)
    raise GrammarError(
        "must be a loaded transformers, tokenizers, sentencepiece or tiktoken tokenizer, "
        f"not a {type(tokenizer).__name__}",
        "tokenizer",
    )


def _unmappable(reason: str) -> GrammarError:
    return GrammarError(
        f"its tokens cannot be mapped to bytes, because {reason}; "
        "list the bytes yourself with Vocabulary(tokens, eos_ids)",
        "tokenizer",
    )


def _read_transformers(tokenizer: Any) -> TokenTable:
    if hasattr(tokenizer, "backend_tokenizer"):
        table = _read_tokenizers(tokenizer.backend_tokenizer)
    elif hasattr(tokenizer, "token_bytes"):  # One of our own, as for a GGUF file.
        table = TokenTable(list(tokenizer.token_bytes))
        for token_id, added in tokenizer.added_tokens_decoder.items():
            if added.special:
                table.mark_special(added.content, token_id)
    elif (inner := mistral_common_inside(tokenizer)) is not None:
        table = _read_mistral_common(inner)
    else:
        table = _read_slow(tokenizer)
    for token_id in tokenizer.all_special_ids:
        if token_id is None:
            continue
        table.assign(token_id, None)
        if isinstance(name := tokenizer.convert_ids_to_tokens(token_id), str):
            table.mark_special(name, token_id)
    if tokenizer.eos_token_id is not None:
        table.eos_ids = (tokenizer.eos_token_id,)
    return table


def mistral_common_inside(tokenizer: Any) -> Any:
    """The tokenizer of plain text within transformers' `MistralCommonBackend`, or None."""
    instruct = getattr(getattr(tokenizer, "tokenizer", None), "instruct_tokenizer", None)
    return instruct and instruct.tokenizer


def _read_mistral_common(inner: Any) -> TokenTable:
    if hasattr(inner, "id_to_byte_piece"):  # Tekken.
        return TokenTable([inner.id_to_byte_piece(each) for each in range(inner.n_words)])
    table = TokenTable([_spell_marked_with_fallback(piece) for piece in inner.vocab()])
    table.assign(inner.unk_id, None)
    return table


def _read_tiktoken(encoding: Any) -> TokenTable:
    table = TokenTable([None] * encoding.n_vocab)
    for token_id in range(encoding.n_vocab):
        try:
            table.tokens[token_id] = encoding.decode_single_token_bytes(token_id)
        except KeyError:
            continue  # A hole in the range of ids.
    for name in encoding.special_tokens_set:
        table.mark_special(name, encoding.encode(name, allowed_special="all")[0])
    return table


def _read_sentencepiece(processor: Any) -> TokenTable:
    if not processor.serialized_model_proto():
        raise GrammarError("it has no model loaded", "tokenizer")
    table = TokenTable([None] * processor.get_piece_size())
    for token_id, piece in enumerate(processor.id_to_piece(list(range(len(table.tokens))))):
        if processor.is_control(token_id) or processor.is_unknown(token_id):
            table.mark_special(piece, token_id)
        elif piece in _FALLBACK_BYTES and processor.is_byte(token_id):
            table.tokens[token_id] = _FALLBACK_BYTES[piece]
        else:
            table.tokens[token_id] = _spell_marked(piece)
    if processor.eos_id() >= 0:
        table.eos_ids = (processor.eos_id(),)
    return table


def _read_bare_tokenizers(tokenizer: Any) -> TokenTable:
    table = _read_tokenizers(tokenizer)
    # With no transformers wrapper to list it, the unknown token is known only to the model.
    model = tokenizer.model
    if hasattr(model, "unk_token"):
        unknown_id = model.token_to_id(model.unk_token) if model.unk_token else None
    else:
        unknown_id = json.loads(model.__getstate__()).get("unk_id")
    if unknown_id is not None:
        table.assign(unknown_id, None)
    return table


def _read_tokenizers(tokenizer: Any) -> TokenTable:
    if getattr(tokenizer.model, "end_of_word_suffix", None):
        raise _unmappable("it marks the ends of words")
    spell = _decoder_spelling(tokenizer.decoder)
    ids = tokenizer.get_vocab(with_added_tokens=False)
    table = _spell_all(ids, spell)
    for token_id, added in tokenizer.get_added_tokens_decoder().items():
        if added.special:
            table.mark_special(added.content, token_id)
        elif ids.get(added.content) != token_id:
            table.assign(token_id, _spell_added(added.content, spell))
    return table


def _decoder_spelling(decoder: Any) -> _Spelling:
    """Follows a `tokenizers` decoder step by step."""
    if decoder is None:
        raise _unmappable("it has no decoder")
    try:
        steps = list(_flattened(json.loads(decoder.__getstate__())))
    except Exception as error:  # The library raises nothing narrower.
        raise _unmappable("its decoder is custom code") from error
    replacements: list[tuple[str, str]] = []
    to_bytes: _Spelling = str.encode
    fused = False
    for step in steps:
        match step:
            case {"type": "Fuse"}:
                fused = True
            case {"type": "Strip"} if fused:
                pass  # It trims only the two ends of the whole text.
            case {"type": "ByteLevel"} if to_bytes is str.encode:
                to_bytes, fused = _spell_byte_level, True
            case {"type": "ByteFallback"} if not fused:
                to_bytes = _spell_with_fallback
            case {"type": "Metaspace", "replacement": marker} if not fused:
                replacements.append((marker, " "))
            case {"type": "Replace", "pattern": {"String": old}, "content": new} if not fused or (
                len(old) == 1 and to_bytes is not _spell_byte_level
            ):
                replacements.append((old, new))
            case _:
                raise _unmappable(f"its decoder has a {step['type']} step")
    return partial(_spell_replacing, replacements, to_bytes) if replacements else to_bytes


def _flattened(step: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if step["type"] == "Sequence":
        for inner in step["decoders"]:
            yield from _flattened(inner)
    else:
        yield step


def _read_slow(tokenizer: Any) -> TokenTable:
    """Reads a transformers tokenizer that is written in Python."""
    added_tokens = getattr(tokenizer, "added_tokens_decoder", {})
    set_apart = {*added_tokens, *tokenizer.all_special_ids}
    ids = {
        piece: token_id
        for piece, token_id in tokenizer.get_vocab().items()
        if token_id not in set_apart
    }
    spell: _Spelling
    if hasattr(tokenizer, "sp_model"):
        # The wrapper may number the pieces differently from its SentencePiece model.
        model = tokenizer.sp_model
        inner = _read_sentencepiece(model).tokens
        table = _spell_all(ids, lambda piece: inner[model.piece_to_id(piece)] or b"")
        spell = _spell_marked
    else:
        spell = _probed_spelling(tokenizer, list(ids))
        table = _spell_all(ids, spell)
    for token_id, added in added_tokens.items():
        if added.special:
            table.mark_special(added.content, token_id)
        elif tokenizer.convert_tokens_to_string([added.content]) == added.content:
            table.assign(token_id, added.content.encode())
        else:
            table.assign(token_id, _spell_added(added.content, spell))
    return table


def _probed_spelling(tokenizer: Any, pieces: list[Any]) -> _Spelling:
    """The known spelling that agrees with the tokenizer's own decoding of a sample of pieces."""
    if all(isinstance(piece, bytes) for piece in pieces):
        return _spell_raw
    frame = next((piece for piece in pieces if piece.isascii() and piece.isalnum()), None)
    if frame is None or not hasattr(tokenizer, "convert_tokens_to_string"):
        raise _unmappable("it offers no way to see how they decode")
    telling = [piece for piece in pieces if len(piece) == 1 or piece in _FALLBACK_BYTES]
    decoded = {
        piece: tokenizer.convert_tokens_to_string([frame, piece, frame])
        for piece in (*_sample(telling), *_sample(pieces))
    }
    known: list[_Spelling] = [
        str.encode,
        _spell_marked,
        _spell_marked_with_fallback,
        _spell_byte_level,
        _spell_latin1,
    ]
    for spell in known:
        # Decoders differ on whether half a character is dropped or replaced.
        if all(
            text.replace("\ufffd", "")
            == (frame + spell(piece).decode(errors="ignore") + frame).replace("\ufffd", "")
            for piece, text in decoded.items()
        ):
            return spell
    raise _unmappable("it decodes them in none of the known ways")


def _sample(pieces: list[str]) -> Iterable[str]:
    return pieces[:: len(pieces) // _PROBES + 1]


def _spell_all(ids: Mapping[str, int], spell: _Spelling) -> TokenTable:
    tokens: list[bytes | None] = [None] * (max(ids.values(), default=-1) + 1)
    for piece, token_id in ids.items():
        tokens[token_id] = spell(piece)
    return TokenTable(tokens)


def _byte_level_alphabet() -> str:
    """GPT-2's letter for each byte: itself if it is visible, else the next one from U+0100."""
    stand_ins = map(chr, range(0x100, 0x200))
    return "".join(
        char if char.isprintable() and char != " " else next(stand_ins)
        for char in map(chr, range(256))
    )


_BYTE_OF_LETTER = {ord(letter): byte for byte, letter in enumerate(_byte_level_alphabet())}


def _spell_byte_level(piece: str) -> bytes:
    try:
        return codecs.charmap_encode(piece, "strict", _BYTE_OF_LETTER)[0]
    except UnicodeEncodeError:
        return piece.encode()


def _spell_latin1(piece: str) -> bytes:
    return piece.encode("latin-1" if max(piece, default="") <= "\xff" else "utf-8")


def _spell_raw(piece: str | bytes) -> bytes:
    return piece if isinstance(piece, bytes) else piece.encode()


def _spell_marked(piece: str) -> bytes:
    return piece.replace(_SPACE_MARKER, " ").encode()


def _spell_with_fallback(piece: str) -> bytes:
    return _FALLBACK_BYTES.get(piece) or piece.encode()


def _spell_marked_with_fallback(piece: str) -> bytes:
    return _FALLBACK_BYTES.get(piece) or _spell_marked(piece)


def _spell_replacing(replacements: list[tuple[str, str]], then: _Spelling, piece: str) -> bytes:
    for old, new in replacements:
        piece = piece.replace(old, new)
    return then(piece)


def _spell_added(content: str, spell: _Spelling) -> bytes | None:
    """An added token is stored as plain text, but decoded like any piece. With a letter for each
    byte, "café" comes out as no text at all, so it is never written."""
    data = spell(content)
    return data if data.decode(errors="ignore").encode() == data else None
