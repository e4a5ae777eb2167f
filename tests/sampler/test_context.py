import random

import pytest
import torch
import transformers

from gramrail.accel.runners.cached_text import Context
from toy_models import random_model

FAMILIES = {
    "full attention": {},
    "learned positions": {"family": transformers.GPT2Config},
    "sliding window": {"family": transformers.MistralConfig, "sliding_window": 6},
    "recurrent": {"family": transformers.MambaConfig, "state_size": 4},
    "hybrid": {
        "family": transformers.Lfm2Config,
        "num_hidden_layers": 2,
        "layer_types": ["conv", "full_attention"],
    },
}


@pytest.mark.parametrize("family", FAMILIES)
def test_cached_logits_equal_a_fresh_pass_however_the_tokens_change(family):
    hf_model = random_model(**FAMILIES[family]).hf_model
    context, rng, tokens = Context(hf_model), random.Random(0), [5]
    for _ in range(25):
        kept = max(1, len(tokens) - rng.choice([0, 0, 0, 1, 4]))
        tokens = tokens[:kept] + rng.choices(range(2, 200), k=rng.choice([0, 1, 1, 3]))
        with torch.no_grad():
            fresh = hf_model(torch.tensor([tokens])).logits[0, -1]
        torch.testing.assert_close(context.logits(tokens), fresh, atol=1e-3, rtol=1e-3)


def test_only_new_tokens_are_fed():
    hf_model = random_model().hf_model
    widths = []
    hf_model.register_forward_pre_hook(
        lambda _, args, kwargs: widths.append(kwargs["input_ids"].shape[1]), with_kwargs=True
    )
    context = Context(hf_model)
    first = context.logits([5, 6, 7]).clone()
    context.logits([5, 6, 7]).fill_(0)
    assert torch.equal(context.logits([5, 6, 7]), first)
    context.logits([5, 6, 7, 8, 9])
    context.logits([5, 6, 7, 10])
    assert (widths, context.passes) == ([3, 2, 1], 3)
