"""Tells causal models from the families of diffusion models, by their configuration alone."""

from __future__ import annotations

from typing import Any, Literal

from ...sampler.errors import ModelError

Family = Literal["causal", "masked", "llada", "dream", "diffusion_gemma"]

_BY_MODEL_TYPE: dict[str, Family] = {
    "llada": "llada",
    "dream": "dream",
    "diffusion_gemma": "diffusion_gemma",
}
_TURN_ENDS = ("<|eot_id|>", "<|im_end|>")


def family_of(config: Any, class_names: list[str]) -> Family:
    """`class_names` settle it for BERT and its kin, whose configurations serve both ways."""
    model_type = str(getattr(config, "model_type", "")).lower()
    if model_type in _BY_MODEL_TYPE:
        return _BY_MODEL_TYPE[model_type]
    if model_type.startswith("llada"):
        raise ModelError(f"{model_type} attends block by block, and has no adapter", "model")
    return "masked" if any(name.endswith("ForMaskedLM") for name in class_names) else "causal"


def family_of_loaded(hf_model: Any) -> Family:
    """A wrapper, such as a compiled model, is known by the class that its configuration names."""
    names = [kind.__name__ for kind in type(hf_model).__mro__]
    if "PreTrainedModel" not in names:
        names += getattr(hf_model.config, "architectures", None) or []
    return family_of(hf_model.config, names)


def mask_id(family: Family, config: Any, tokenizer: Any) -> int | None:
    """The id that stands in an open slot; None where the model reads no masks."""
    if family in ("causal", "diffusion_gemma"):
        return None
    for source in (config, tokenizer):
        if isinstance(token := getattr(source, "mask_token_id", None), int):
            return token
    raise ModelError("neither the configuration nor the tokenizer has a mask_token_id", "model")


def further_end_ids(family: Family, config: Any, tokenizer: Any) -> list[int]:
    """The ids beside end-of-text with which a diffusion model says that nothing more comes."""
    found = []
    if family == "masked":
        found = [tokenizer.sep_token_id]
    elif family == "diffusion_gemma":
        found = [config.pad_token_id]
    elif family != "causal":
        found = [tokenizer.get_added_vocab().get(name) for name in _TURN_ENDS]
    return [token for token in found if token is not None]


def closing_ids(family: Family, tokenizer: Any) -> list[int]:
    """What a masked model expects after a text, such as [SEP]."""
    if family != "masked":
        return []
    last = tokenizer.encode("a")[-1:]
    return [token for token in last if token in (tokenizer.sep_token_id, tokenizer.eos_token_id)]
