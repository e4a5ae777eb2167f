"""A folder's model is the one that its files hold now, with every weight."""

import pytest
import torch
from safetensors.torch import load_file, save_file

import gramrail
from gramrail.accel.models.loading import resolve_model
from gramrail.sampler.errors import ModelError
from toy_models import random_model

NORM, EMBEDDING = "model.norm.weight", "model.embed_tokens.weight"


def saved(folder, change=lambda weights: None, **overrides):
    model = random_model(**overrides)
    model.hf_model.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    weights = {name: each.clone() for name, each in load_file(folder / "model.safetensors").items()}
    change(weights)
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.mark.parametrize(
    ("change", "tied", "message"),
    [
        (lambda weights: weights.pop(NORM), False, f"{NORM} is missing"),
        (lambda weights: weights.pop("lm_head.weight"), False, "lm_head.weight is missing"),
        (lambda weights: weights.pop(EMBEDDING), True, f"{EMBEDDING} is missing"),
        (lambda weights: weights.update({NORM: weights[NORM][:3]}), False, r"\[3\], but .* \[16\]"),
        (lambda weights: weights.clear(), False, "is missing; and 9 more"),
    ],
)
def test_weights_that_would_be_random_are_refused(change, tied, message, tmp_path):
    saved(tmp_path, change, tie_word_embeddings=tied)
    with pytest.raises(ModelError, match=message):
        gramrail.load(tmp_path)
    with pytest.raises(ModelError, match=message):
        gramrail.generate("a", tmp_path, choices=["yes", "no"])


def test_a_tied_head_is_not_missing(tmp_path):
    model = gramrail.load(saved(tmp_path, tie_word_embeddings=True)).hf_model
    assert "lm_head.weight" not in load_file(tmp_path / "model.safetensors")
    assert model.lm_head.weight is model.model.embed_tokens.weight


def test_a_folder_is_read_again_only_once_it_has_changed(tmp_path):
    first = resolve_model(saved(tmp_path))
    assert first.hf_model.model.norm.weight[0] == 1
    (tmp_path / "answers.jsonl").touch()
    assert resolve_model(tmp_path) is first
    saved(tmp_path, lambda weights: weights[NORM].fill_(2))
    assert resolve_model(tmp_path).hf_model.model.norm.weight[0] == 2
    (tmp_path / "chat_template.jinja").write_text("new")
    assert resolve_model(tmp_path).tokenizer.chat_template == "new"


def test_a_relative_name_means_the_folder_where_it_was_given(tmp_path, monkeypatch):
    models = []
    for value in (2, 3):
        saved(tmp_path / str(value) / "model", lambda each, value=value: each[NORM].fill_(value))
        monkeypatch.chdir(tmp_path / str(value))
        models.append(resolve_model("model"))
    assert [model.hf_model.model.norm.weight[0] for model in models] == [2, 3]


@pytest.mark.parametrize("runner", ["native", "transformers"])
def test_yarn_lengthens_the_context(runner, tmp_path):
    rope = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
    stored = random_model(max_position_embeddings=16, rope_parameters=rope | {"rope_theta": 1e4})
    stored.hf_model.save_pretrained(tmp_path)
    stored.tokenizer.save_pretrained(tmp_path)
    model, prompt = gramrail.load(tmp_path, device="cpu", runner=runner), "q" * 56
    assert model.context_length == 64
    ids = torch.tensor([stored.tokenizer.encode(prompt)])
    expected = stored.hf_model.generate(ids, max_new_tokens=8)[0, 56:].tolist()
    assert gramrail.generate(prompt, model, chat=False).tokens == expected
    with pytest.raises(gramrail.LimitError, match="has 64"):
        gramrail.generate("q" * 64, model, chat=False)
