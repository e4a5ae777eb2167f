"""What the model is shown of the text around a gap.

The cursor may stand inside what the tokenizer would spell as one token. So the last tokens of the
prefix are held back, and the model writes their bytes again in a spelling of its own choice.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...automata import Matcher, Vocabulary
from ...automata.matcher import HasLanguage
from ..chat_template import template_source
from ..control_tokens import PromptEncoder
from ..encoding import TokenEncoder
from ..first_space import decoded_spacing, first_state
from ..prompts import opening_id
from ..protocols import State

_MARKERS = (
    ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),  # Qwen, CodeGemma
    ("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),  # StarCoder, Granite
    ("<fim-prefix>", "<fim-suffix>", "<fim-middle>"),  # SantaCoder
    ("<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"),  # DeepSeek
    ("▁<PRE>", "▁<SUF>", "▁<MID>"),  # Code Llama
    ("[PREFIX]", "[SUFFIX]"),  # Codestral, which reads the suffix first
)
_ENDS = (
    "<|endoftext|>",
    "<|file_separator|>",
    "<|file_sep|>",
    "<file_sep>",
    "<|fim_pad|>",
    "▁<EOT>",
)
_HEALED_TOKENS = 3
_STRIDES = 4
_CHARS_PER_TOKEN = 6
"""Seldom more on average, so a long text need not all be encoded."""
_LONER = "☺"
"""It joins no other character in a token."""


@dataclass(frozen=True)
class Frame:
    prompt_ids: list[int]
    healed: bytes
    """The end of the prefix, which the prompt leaves out."""
    markers: tuple[int, ...]
    """The fill-in-the-middle ids in the prompt. Without them, the model does not see the suffix."""
    end_ids: tuple[int, ...]
    state: State
    """Where the prompt ends, before the healed bytes."""
    drops_space: bool
    """Whether the gap opens the text, and a first space is no part of that."""


def frame_gap(
    grammar: HasLanguage,
    prefix: str,
    suffix: str,
    tokenizer: Any,
    encoder: TokenEncoder,
    size: int,
    fim: bool,
    lead: Sequence[int] = (),
    patched: bytes | None = None,
) -> Frame:
    """A prompt with up to `size` tokens of the text that is nearest to the cursor, after `lead`.

    Where the prefix has faults, the grammar reads `patched` in its place.
    """
    held = prefix.encode() if patched is None else patched
    known = _named_ids(tokenizer, len(encoder.vocab))
    markers = _markers_among(known) if fim else ()
    reserved = [*known.values(), *encoder.vocab.eos_ids]
    encode = PromptEncoder(tokenizer, template_source(tokenizer), reserved).encode_plain
    adds_space = encoder.bytes_of(encode("a")) == b" a"
    encode = partial(_encode_inside, encode) if adds_space else encode
    after = encode(suffix[: size * _CHARS_PER_TOKEN])[: size // 4] if markers else []
    room = size - len(after)
    for reach in (size * _CHARS_PER_TOKEN, size * encoder.longest):
        # The start moves in strides, so that a keystroke leaves the rest of the prompt cached.
        near = prefix[max(len(prefix) // reach - 1, 0) * reach :]
        before = encode(f" {near}" if adds_space and near else near)
        if len(before) >= room or len(near) == len(prefix):
            break
    stride = max(room // _STRIDES, 1)
    before = before[math.ceil(max(len(before) - room, 0) / stride) * stride :]
    kept = _settled_tokens(before, (prefix.encode(), held), encoder)
    before, healed = before[:kept], encoder.bytes_of(before[kept:])

    if len(markers) == 3:
        ids = [markers[0], *before, markers[1], *after, markers[2]]
    else:
        ids = [markers[1], *after, markers[0], *before] if markers else before
    start = [token for token in tokenizer.encode("a")[:1] if token == tokenizer.bos_token_id]
    ends = [known[name] for name in _ENDS if markers and name in known]
    ids = [*(lead or start), *ids] or [opening_id(tokenizer)]

    def after_prompt(vocab: Vocabulary) -> State:
        state = Matcher(grammar, vocab)
        state.advance_bytes(held.removesuffix(healed))
        return state

    opens = not lead or bool(template_source(tokenizer))
    spacing = "kept" if prefix else decoded_spacing(tokenizer, encoder, ids, opens)
    state, drops_space = first_state(after_prompt, encoder.vocab, spacing)
    return Frame(ids, healed, markers, (*encoder.vocab.eos_ids, *ends), state, drops_space)


def _encode_inside(encode: Callable[[str], list[int]], text: str) -> list[int]:
    """Without the space that SentencePiece puts before a text, as Code Llama and Codestral do
    it."""
    lead, whole = encode(_LONER), encode(_LONER + text)
    return whole[len(lead) :] if whole[: len(lead)] == lead else encode(text)


def reads_suffixes(tokenizer: Any, encoder: TokenEncoder) -> bool:
    """Whether the model has fill-in-the-middle tokens."""
    return bool(_markers_among(_named_ids(tokenizer, len(encoder.vocab))))


def _markers_among(known: dict[str, int]) -> tuple[int, ...]:
    names = next((names for names in _MARKERS if known.keys() >= set(names)), ())
    return tuple(known[name] for name in names)


def _named_ids(tokenizer: Any, width: int) -> dict[str, int]:
    names = [*(name for family in _MARKERS for name in family), *_ENDS]
    pairs = zip(names, tokenizer.convert_tokens_to_ids(names), strict=True)
    return {
        name: token
        for name, token in pairs
        if token is not None and token < width and tokenizer.convert_ids_to_tokens(token) == name
    }


def _settled_tokens(tokens: list[int], prefixes: Sequence[bytes], encoder: TokenEncoder) -> int:
    """How many tokens stay: not the last, nor those at which a longer token could start."""
    settled = len(tokens)
    for start in reversed(range(len(tokens))[-_HEALED_TOKENS:]):
        if tokens[start] >= len(encoder.vocab) or not encoder.lengths[tokens[start]]:
            break
        tail = encoder.bytes_of(tokens[start:])
        if not all(prefix.endswith(tail) for prefix in prefixes):
            break
        if settled == len(tokens) or len(encoder.extensions(tail)):
            settled = start
    return settled
