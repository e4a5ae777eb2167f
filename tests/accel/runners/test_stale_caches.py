"""Shortcuts are given up wherever they would change a text."""

import pickle

import pytest
import torch
import transformers

from gramrail import Generator, Model, ModelError, load
from toy_models import random_model

PROMPT = "hello world the answer is here information yes no hello world"
WORDS = {"regex": "[a-z ]{20}", "chat": False}


def afresh(model, prompt=PROMPT):
    return Generator(Model(model.hf_model, model.tokenizer), draft=None, **WORDS)(prompt).text


def test_a_fused_optimiser_step_clears_the_caches():
    model = random_model(num_hidden_layers=2)
    generator, tokens = Generator(model, **WORDS), torch.tensor([[5, 6, 7, 8]])
    generator(PROMPT)
    model.hf_model(tokens, labels=tokens).loss.backward()
    torch.optim.AdamW(model.hf_model.parameters(), lr=0.3, fused=True).step()
    result = generator(PROMPT)
    assert (result.text, result.stats.reused_tokens) == (afresh(model), 0)
    assert generator(PROMPT).stats.reused_tokens > 0


def attention_of(hf_model):
    return hf_model.model.layers[0].self_attn


def swap_columns(hf_model):
    weight = attention_of(hf_model).v_proj.weight.data
    weight[:, [0, 2]] = weight[:, [2, 0]]


CHANGES = {
    "data": lambda each: attention_of(each).v_proj.weight.data.neg_(),
    "one weight": lambda each: attention_of(each).k_proj.weight.data[3, 3].add_(9),
    "columns": swap_columns,
    "embedding": lambda each: each.model.embed_tokens.weight.data[200:].mul_(-1),
    "setting": lambda each: setattr(attention_of(each), "scaling", 9.0),
    "module": lambda each: setattr(each.model.layers[0], "mlp", torch.nn.Identity().eval()),
    "hook": lambda each: each.model.layers[0].mlp.register_forward_hook(lambda *given: -given[2]),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_loaded", [False, True])
def test_no_change_to_the_model_leaves_a_stale_prefix(change, is_loaded, tmp_path):
    model = random_model(num_hidden_layers=2)
    if is_loaded:
        model.hf_model.save_pretrained(tmp_path)
        model.tokenizer.save_pretrained(tmp_path)
        model = load(tmp_path)
    generator = Generator(model, **WORDS)
    generator(PROMPT)
    assert generator(PROMPT).stats.reused_tokens > 0
    CHANGES[change](model.hf_model)
    result = generator(PROMPT)
    assert (result.text, result.stats.reused_tokens) == (afresh(model), 0)
    assert generator(PROMPT).stats.reused_tokens > 0


def test_a_hook_that_changes_its_mind_leaves_no_stale_prefix():
    model, strength = random_model(num_hidden_layers=2), [1]
    model.hf_model.model.layers[0].mlp.register_forward_hook(lambda *given: given[2] * strength[0])
    generator = Generator(model, **WORDS)
    before, strength[0] = generator(PROMPT), -3
    assert generator(PROMPT).text == afresh(model) != before.text


def test_a_logprob_is_refused_once_the_weights_have_changed(tmp_path):
    toy = random_model()
    toy.hf_model.save_pretrained(tmp_path)
    toy.tokenizer.save_pretrained(tmp_path)
    model = load(tmp_path)
    read, unread = Generator(model, **WORDS).batch([PROMPT, "no"])
    hf_model = model.hf_model
    assert read.logprob < 0
    CHANGES["data"](hf_model)
    with pytest.raises(ModelError, match="weights have changed"):
        _ = unread.logprob


def test_longrope_does_not_mix_the_caches_of_long_and_short_texts():
    short = {"original_max_position_embeddings": 64}
    factors = {"short_factor": [1.0] * 4, "long_factor": [2.0, 4.0, 8.0, 16.0]}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, **factors, **short}
    model = random_model(family=transformers.Phi3Config, rope_parameters=rope, **short)
    generator = Generator(model, **WORDS)
    with pytest.warns(UserWarning, match="scaled by the length of the text"):
        assert generator(PROMPT + " qzx" * 30).logprob < 0
        result = generator(PROMPT)
    assert (result.text, result.stats.drafting) == (afresh(model), "plain")


def test_a_cache_of_the_models_own_kind_is_decoded_plainly():
    model = random_model(family=transformers.MiniMaxConfig, num_hidden_layers=2, head_dim=8)
    with pytest.warns(UserWarning, match="its cache"):
        result = Generator(model, **WORDS)(PROMPT)
    assert (result.text, result.stats.drafting) == (afresh(model), "plain")


def test_a_seed_repeats_drawn_drafts_after_the_same_prompt():
    model = random_model(num_hidden_layers=4)
    for draft, reuses in (("skip", False), (None, True)):
        generator = Generator(model, draft=draft, **WORDS)
        first, second = (generator(PROMPT, temperature=1, seed=0) for _ in range(2))
        assert (second.text, second.stats.reused_tokens > 0) == (first.text, reuses)


@pytest.mark.parametrize("on_head", [False, True])
def test_a_hook_added_after_the_first_call_is_obeyed(on_head):
    model = random_model()
    generator = Generator(model, regex="[xyz]{8}")
    before = generator(PROMPT).text

    def favour_z(module, inputs, output):
        (output if on_head else output.logits)[..., model.tokenizer.encode("z")] += 1000

    with (model.hf_model.lm_head if on_head else model.hf_model).register_forward_hook(favour_z):
        assert generator(PROMPT).text == "z" * 8 != before
    assert generator(PROMPT).text == before


def test_a_hook_on_the_last_place_reaches_every_row():
    def steer(module, inputs, output):
        return torch.cat([output[:, :-1], output[:, -1:] + 3], dim=1)

    model, prompts = random_model(num_hidden_layers=2), ["yes", "hello world", "no"]
    model.hf_model.model.layers[-1].register_forward_hook(steer)
    generator = Generator(model, draft=None, **WORDS)
    assert [each.text for each in generator.batch(prompts)] == [afresh(model, p) for p in prompts]


def test_calls_in_and_out_of_autocast_share_no_cache():
    generator = Generator(random_model(), **WORDS)
    before, paused = generator(PROMPT), generator.stream(PROMPT + " no")
    next(paused)
    with torch.autocast("cpu", torch.bfloat16):
        assert generator(PROMPT).stats.reused_tokens == 0
        assert len(paused.result.text) == 20
    assert generator(PROMPT) == before


def test_a_used_model_can_be_pickled():
    model = random_model()
    expected = Generator(model, **WORDS)(PROMPT)
    assert Generator(pickle.loads(pickle.dumps(model)), **WORDS)(PROMPT) == expected
