"""A model in a GGUF file, as `Model` sees it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from ...sampler.errors import ModelError, UsageError, first_line
from .families import Family


class GgufFile:
    family: Family = "causal"

    def __init__(self, find_path: Callable[[], str], name: str, device: Any = None) -> None:
        if device is not None and str(device) != "cpu":
            cause = 'a GGUF model takes "cpu", or None for any GPU that llama.cpp was built for'
            raise UsageError(cause, "device")
        try:
            from ..runners.gguf.library import LlamaModel
        except (ImportError, OSError, RuntimeError) as error:  # It loads a shared library.
            cause = f"a GGUF model needs llama-cpp-python ({first_line(error)})"
            raise ModelError(f"{cause}; install gramrail with its [gguf] extra", name) from error
        self.llama = LlamaModel(find_path(), name, offloads=device is None)

        import torch
        from transformers import PreTrainedConfig

        from ..runners.gguf.tokenizer import GgufTokenizer

        self.tokenizer = GgufTokenizer(self.llama)
        self.config = PreTrainedConfig(
            name_or_path=name,
            vocab_size=self.llama.width,
            max_position_embeddings=self.llama.context_length,
            eos_token_id=self.tokenizer.end_ids,
        )
        self.device = torch.device("cpu")
        """Where its logits arrive."""
        self.dtype = torch.float16
        """That of its keys and values, so seeded calls are treated as in half precision."""

    def weights(self) -> NoReturn:
        uses = 'has no hf_model, takes no draft="skip", and cannot draft for another model'
        raise UsageError(f"a GGUF model runs on llama.cpp, so it {uses}", self.llama.name)
