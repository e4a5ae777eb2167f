"""A causal model with its tokenizer, and the vocabulary that the two agree on."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from ...automata import Vocabulary
from ..errors import ModelError
from ..spelling import Speller
from .checkpoint import Checkpoint

if TYPE_CHECKING:
    from .lending import Lender


class Model:
    """Wraps a transformers causal model, and puts it in evaluation mode."""

    def __init__(self, hf_model: Any, tokenizer: Any) -> None:
        if not hasattr(hf_model, "config") or not hasattr(tokenizer, "encode"):
            found = f"{type(hf_model).__name__} and {type(tokenizer).__name__}"
            raise ModelError(f"takes a transformers model and its tokenizer, not {found}", "Model")
        if getattr(hf_model.config, "is_encoder_decoder", False):
            raise ModelError("encoder-decoder models are not supported; use a causal one", "Model")
        self._source = hf_model if isinstance(hf_model, Checkpoint) else hf_model.eval()
        self._text_config = hf_model.config.get_text_config()
        self.tokenizer = tokenizer
        self._memory: dict[str, Any] = {}
        """What drafters and the verifier learn across calls."""

    @property
    def hf_model(self) -> Any:
        return self._source.weights() if isinstance(self._source, Checkpoint) else self._source

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The tokens that the model can score, with every end-of-text id that anything names."""
        eos_ids: set[int] = set()
        for config in (self._source.config, self._text_config, self._source.generation_config):
            ids = getattr(config, "eos_token_id", None)
            eos_ids.update([ids] if isinstance(ids, int) else ids or [])
        named = Vocabulary.from_tokenizer(self.tokenizer, () if eos_ids else None)
        width = getattr(self._text_config, "vocab_size", len(named))
        eos_ids = {token for token in eos_ids.union(named.eos_ids) if 0 <= token < width}
        if not eos_ids:
            raise ModelError("neither the tokenizer nor the model names an end-of-text token")
        tokens = [*named.tokens[:width], *[None] * (max(eos_ids) + 1 - len(named))]
        return Vocabulary(tokens, eos_ids=sorted(eos_ids))

    @cached_property
    def _speller(self) -> Speller:
        encode = partial(self.tokenizer.encode, add_special_tokens=False, verbose=False)
        return Speller(self.vocabulary, encode)

    @cached_property
    def _lender(self) -> Lender:
        from .lending import Lender  # imports torch

        return Lender(self.hf_model)

    @property
    def _context_length(self) -> int | None:
        """How many tokens the model can attend to, if it has such a limit."""
        length = getattr(self._text_config, "max_position_embeddings", None)
        return length if isinstance(length, int) and length > 0 else None
