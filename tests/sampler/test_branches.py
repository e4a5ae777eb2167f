import random

import numpy as np
import pytest
import torch
import transformers

from gramrail.accel.runners import branches
from gramrail.accel.runners.branches import Ask, open_branches
from toy_models import random_model

PROMPT = [5, 6, 7, 8]
MODELS = {
    "_Tree": {},
    "_Rows": {"family": transformers.MistralConfig, "sliding_window": 6},
    "_Apart": {"family": transformers.MambaConfig, "state_size": 4},
}


@pytest.mark.parametrize("kind", MODELS)
def test_branches_score_as_whole_sequences_do(kind, monkeypatch):
    """They fork, die, go back and are asked about twice, in a cache that is thinned often."""
    monkeypatch.setattr(branches, "_SLACK", 4)
    monkeypatch.setattr(branches, "WIDEST", 6)
    model, rng = random_model(**MODELS[kind]), random.Random(0)
    scorer = open_branches(model, model._lender.lend(PROMPT), PROMPT, 64)
    assert type(scorer).__name__ == kind

    def some(most):
        return tuple(rng.choices([9, 10, 11], k=rng.randint(0, most)))

    live = [()]
    for count in (1, 2, 3, 8, 1, 2, 1, 3, 2, 7, 1, 2):
        starts = [
            each[: rng.choice([None, None, None, -1, 2])] for each in rng.choices(live, k=count)
        ]
        asks = [Ask(start + some(2), some(2)) for start in starts]
        for ask, rows in zip(asks, scorer.score(asks, live[:1]), strict=True):
            with torch.no_grad():
                logits = model.hf_model(torch.tensor([[*PROMPT, *ask.tokens, *ask.ahead]])).logits
            expected = logits[0, len(PROMPT) - 1 + len(ask.tokens) :][: len(rows)]
            np.testing.assert_allclose(np.stack(rows), expected, atol=2e-3)
        live = [ask.tokens + ask.ahead for ask in asks]


def test_branches_may_together_be_longer_than_a_stored_causal_mask():
    layout = {"num_layers": 1, "num_heads": 2, "attention_types": [[["global"], 1]]}
    model = random_model(family=transformers.GPTNeoConfig, max_position_embeddings=8, **layout)
    scorer = open_branches(model, model._lender.lend(PROMPT), PROMPT, 4)
    *_, (found,) = scorer.score([Ask((token, 9)) for token in range(9)])
    with torch.no_grad():
        expected = model.hf_model(torch.tensor([[*PROMPT, 8, 9]])).logits[0, -1]
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_tree_reads_each_token_once_and_drops_dead_branches(monkeypatch):
    monkeypatch.setattr(branches, "_SLACK", 8)
    model, read = random_model(), []
    scorer = open_branches(model, model._lender.lend(PROMPT), PROMPT, 64)
    embeddings = model.hf_model.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, given, __: read.append(given[0].numel()))
    list(scorer.score([Ask(())]))
    for length in range(30):
        list(scorer.score([Ask((9,) * length + (token,)) for token in (9, 10, 11, 12)]))
    assert read == [len(PROMPT)] + [4] * 30
    assert len(scorer._tree) <= 2 * 30 + 8 + 4
