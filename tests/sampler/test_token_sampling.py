import collections
from functools import partial

import numpy as np
import pytest
import torch
import transformers

from gramrail import GramrailError
from gramrail.accel.drawing import draw_tokens
from gramrail.sampler.options import Options
from gramrail.sampler.sampling import Sampler

LOGITS = torch.tensor([9.0, 1.0, 2.0, 0.5, 8.0, 1.5, -1.0, 0.0])
ALLOWED = [1, 2, 3, 5, 6, 7]
MASK = np.array([sum(1 << token for token in ALLOWED)], dtype=np.int32)
WARPERS = {
    "temperature": transformers.TemperatureLogitsWarper,
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
}


def sampler(**options):
    return Sampler(Options(**options), np.random.default_rng(0), draw_tokens)


@pytest.mark.parametrize("method", ["choose", "rank"])
@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 1.0},
        {"temperature": 0.4},
        {"temperature": 1.0, "top_k": 2},
        {"temperature": 1.0, "top_p": 0.7},
        {"temperature": 1.0, "min_p": 0.3},
        {"temperature": 2.0, "top_k": 5, "top_p": 0.8, "min_p": 0.55},
    ],
)
def test_draws_follow_the_law_of_transformers_warpers_after_the_mask(options, method):
    scores = torch.full((1, 8), -torch.inf)
    scores[0, ALLOWED] = LOGITS[ALLOWED]
    for name, value in options.items():
        scores = WARPERS[name](value)(None, scores)
    law = scores.softmax(-1)[0].numpy()
    draw = partial(getattr(sampler(**options), method), **{"count": 3} if method == "rank" else {})
    counts = collections.Counter(np.ravel(draw(LOGITS.clone(), MASK))[0] for _ in range(2000))
    assert set(counts) <= set(np.flatnonzero(law))
    assert sum(abs(counts[token] / 2000 - law[token]) for token in range(8)) / 2 < 0.035


@pytest.mark.parametrize(
    "options", [{}, {"temperature": 1e-320}, {"temperature": 1, "top_p": 0}, {"min_p": 1}]
)
def test_the_greedy_limits_take_the_best_allowed_token(options):
    assert sampler(**options).choose(LOGITS.clone(), MASK) == 2
    assert sampler(**options).rank(LOGITS.clone(), MASK, 1)[0] == 2


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_model_that_rules_out_every_allowed_token_still_obeys_the_mask(temperature):
    assert sampler(temperature=temperature).choose(torch.full((8,), -torch.inf), MASK) in ALLOWED


@pytest.mark.parametrize("temperature", [0, 1])
def test_overflowed_logits_are_reported(temperature):
    with pytest.raises(GramrailError, match="logits hold nan"):
        sampler(temperature=temperature).choose(torch.full((8,), torch.nan), MASK)


def entropy(chances):
    chances = chances / chances.sum()
    return -sum(each * np.log(each) for each in chances if each)


@pytest.mark.parametrize("share", [0, 0.2, 0.4, 0.7, 0.99, 1])
@pytest.mark.parametrize("logits", [LOGITS, torch.zeros(8), LOGITS.where(LOGITS > 1, -torch.inf)])
def test_top_h_keeps_the_most_tokens_that_stay_within_its_share_of_the_entropy(share, logits):
    falling = np.sort(logits[ALLOWED].double().softmax(-1).numpy())[::-1]
    falling = falling[falling > 0]
    counts = range(1, len(falling) + 1)
    kept = max(n for n in counts if entropy(falling[:n]) <= share * entropy(falling) + 1e-12)
    _, law = sampler(temperature=1, top_h=share).distribution(logits.clone(), MASK)
    assert np.sort(law[law > 0])[::-1] == pytest.approx(falling[:kept] / falling[:kept].sum())
