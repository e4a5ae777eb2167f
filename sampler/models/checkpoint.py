"""A stored model. Its name is checked before torch is imported, and its weights are read last."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import ModelError, first_line


class Checkpoint:
    def __init__(self, name_or_path: str | os.PathLike[str], device: Any, dtype: Any) -> None:
        self.name = _locate(name_or_path)

        import transformers

        from .placement import choose_device, choose_dtype

        self._device = choose_device(device)
        self._dtype = choose_dtype(dtype, self._device)
        self._weights: Any = None
        self._lock = threading.Lock()
        with self._reading("configuration"):
            self.config = transformers.AutoConfig.from_pretrained(
                self.name, trust_remote_code=False
            )
        if not _is_causal(self.config, transformers.MODEL_FOR_CAUSAL_LM_MAPPING):
            raise ModelError(f"this {self.config.model_type} is not a causal model", self.name)
        with self._reading("tokenizer"):
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                self.name, trust_remote_code=False
            )
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise ModelError("the tokenizer's files are missing", self.name)
        try:
            self.generation_config = transformers.GenerationConfig.from_pretrained(self.name)
        except OSError:  # The file is optional.
            self.generation_config = None

    def weights(self) -> Any:
        """The transformers model, loaded on first use."""
        import transformers

        with self._lock, self._reading("weights"):
            if self._weights is None:
                model = transformers.AutoModelForCausalLM.from_pretrained(
                    self.name, dtype=self._dtype, trust_remote_code=False
                )
                self._weights = model.to(self._device).eval()
        return self._weights

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each file format has errors of its own.
            raise ModelError(f"cannot load the {part}: {first_line(error)}", self.name) from error


def _is_causal(config: Any, causal_models: Any) -> bool:
    """BERT and its kin are listed as causal too, but their checkpoints are not trained so."""
    return (
        type(config) in causal_models
        and not getattr(config, "is_encoder_decoder", False)
        and not any(name.endswith("ForMaskedLM") for name in config.architectures or [])
    )


def _locate(name_or_path: str | os.PathLike[str]) -> str:
    """The folder or Hub name of a model that exists."""
    name = os.fspath(name_or_path)
    folder = Path(os.path.expanduser(name))
    if name and os.path.exists(folder):
        if not (folder / "config.json").is_file():
            raise ModelError("not a model: expected a folder that holds config.json", name)
        return str(folder)
    if folder.is_absolute() or name.startswith("."):
        raise ModelError("no such model folder", name)

    import huggingface_hub
    from huggingface_hub import errors

    try:
        if not isinstance(huggingface_hub.try_to_load_from_cache(name, "config.json"), str):
            huggingface_hub.hf_hub_download(name, "config.json")
    except errors.GatedRepoError as error:
        cause = "this model is gated; accept its terms on the Hub and run `hf auth login`"
        raise ModelError(cause, name) from error
    except errors.LocalEntryNotFoundError as error:
        cause = "unknown model: it is no folder, it is not cached, and the Hub did not serve it"
        raise ModelError(cause, name) from error
    except (OSError, ValueError, errors.EntryNotFoundError, errors.HfHubHTTPError) as error:
        cause = "unknown model: it is neither a folder nor a transformers model on the Hub"
        raise ModelError(cause, name or "model") from error
    return name
