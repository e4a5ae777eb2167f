"""Every runner against a fresh pass of the model over the whole text."""

import random

import pytest
import torch
import transformers

from gramrail import Model
from gramrail.accel import transformers_internals
from gramrail.accel.runners import attention, key_groups, linear
from gramrail.accel.runners.views import with_attributes
from gramrail.accel.serving import Serving
from gramrail.sampler.draft_tree import DraftTree
from gramrail.sampler.options import Options
from gramrail.sampler.queries import Query
from toy_models import random_model

SLIDING = {"sliding_window": 5, "num_hidden_layers": 2}
FAMILIES = {
    "grouped heads": ("tree", {"num_hidden_layers": 2, "num_key_value_heads": 1}),
    "eager": ("tree", {"attn_implementation": "eager"}),
    "learned positions": ("tree", {"family": transformers.GPT2Config}),
    "scaled logits": ("tree", {"family": transformers.GraniteConfig, "logits_scaling": 4.0}),
    "sliding window": ("tree", {"family": transformers.MistralConfig, **SLIDING}),
    "capped scores": (
        "tree",
        {
            "family": transformers.Gemma2Config,
            "head_dim": 8,
            "attn_logit_softcapping": 0.5,
            **SLIDING,
        },
    ),
    "sinks": (
        "tree",
        {"family": transformers.GptOssConfig, "head_dim": 8, "num_local_experts": 4, **SLIDING},
    ),
    "alibi": ("chain", {"family": transformers.BloomConfig}),
    "recurrent": ("plain", {"family": transformers.MambaConfig, "state_size": 4}),
    "hybrid": (
        "plain",
        {
            "family": transformers.Lfm2Config,
            "num_hidden_layers": 2,
            "layer_types": ["conv", "full_attention"],
        },
    ),
}


def wander(model, shape, seed, steps=8):
    """A task whose texts grow, fork and go back, with drafts below them."""
    rng, texts = random.Random(seed), [[5, 6, 7, *range(seed, 9 * seed)]]
    for _ in range(steps):
        queries = []
        for text in rng.choices(texts, k=rng.choice([1, 1, 3])):
            text = text[: rng.choice([None, None, None, -2])] + rng.choices(
                [9, 10], k=rng.randint(0, 3)
            )
            tree = DraftTree(len(text := text or [5]), text[-1:])
            for token in rng.sample(range(9, 14), rng.choice([0, 2, 4])):
                tree.add(rng.randrange(len(tree)) if shape == "tree" else len(tree) - 1, token)
            queries.append(Query(text, tree))
        yield queries
        texts = []
        for query in queries:
            for node in range(query.nodes):
                texts.append(query.tokens + [query.tree.tokens[at] for at in query.tree.path(node)])
                with torch.no_grad():
                    fresh = model.weights()(torch.tensor([texts[-1]])).logits[0, -1]
                torch.testing.assert_close(query.row(node), fresh, atol=2e-3, rtol=1e-3)


def wander_together(model, shape):
    assert model.deployment().abilities.drafting == shape
    tasks = [(Options(), lambda _, seed=seed: wander(model, shape, seed)) for seed in range(1, 5)]
    assert Serving(model).run(tasks, at_once=3) == [None] * 4


@pytest.mark.parametrize("family", FAMILIES)
def test_every_node_scores_as_a_fresh_pass_does(family):
    shape, settings = FAMILIES[family]
    wander_together(random_model(**settings), shape)


@pytest.mark.parametrize("family", ["grouped heads", "sliding window"])
@pytest.mark.parametrize("cache_bytes", [3000, 30_000, None])
def test_scattered_blocks_and_chunked_prompts_change_no_score(family, cache_bytes, monkeypatch):
    monkeypatch.setattr(key_groups, "_LONG_RUN", 2)
    monkeypatch.setattr(key_groups, "_WIDEST_HOLE", 1)
    monkeypatch.setattr(key_groups, "_FREE_HOLES", 0)
    monkeypatch.setattr(attention, "_CPU_CALL_PAIRS", -100)
    monkeypatch.setattr("gramrail.accel.runners.packed._CPU_PASS_TOKENS", 6)
    monkeypatch.setattr("gramrail.accel.engine.packing._DECODING_TOKENS", 4)
    monkeypatch.setattr("gramrail.accel.engine.packing._LEAST_CHUNK", 3)
    toy = random_model(**FAMILIES[family][1])
    wander_together(Model(toy.hf_model, toy.tokenizer, cache_bytes=cache_bytes), "tree")


def test_fast_layers_give_the_same_scores_and_leave_the_model_alone(monkeypatch):
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        pytest.skip("torch was built without oneDNN")
    monkeypatch.setattr(linear, "_pays", lambda: True)
    monkeypatch.setattr(linear, "_LEAST_WEIGHTS", 0)
    hf_model, tokens = random_model(attention_bias=True).hf_model, torch.tensor([[5, 6, 7]])
    view = with_attributes(hf_model, linear.fast_layers(hf_model))
    assert "forward" in vars(view.lm_head) and "forward" not in vars(hf_model.lm_head)
    with torch.inference_mode():
        expected = hf_model(tokens).logits
        torch.testing.assert_close(view(tokens).logits, expected, atol=1e-4, rtol=1e-4)


def test_the_private_names_of_transformers_are_there():
    hf_model, seen = random_model(pad_token_id=3).hf_model, {}
    twin = transformers_internals.with_attention(hf_model.config, attention.NAME)
    assert twin._attn_implementation == attention.NAME != hf_model.config._attn_implementation
    assert transformers_internals.own_loop(hf_model, has_beams=True).__name__ == "_beam_search"
    assert transformers_internals.own_loop(hf_model, has_beams=False).__name__ == "_sample"

    def loop(model, input_ids, generation_config, **given):
        seen["ids"] = transformers_internals.ends_and_padding(generation_config)
        seen["is_users"] = any(map(transformers_internals.is_users_cache, given.values()))

    cache = transformers.DynamicCache()
    hf_model.generate(
        torch.tensor([[5]]), max_new_tokens=1, custom_generate=loop, past_key_values=cache
    )
    assert seen == {"ids": ([hf_model.config.eos_token_id], 3), "is_users": True}
