import itertools
import math
import re

import numpy as np
import pytest
import torch

import gramrail
from enumerable_model import enumerable_model, masked_law, p_value
from gramrail.sampler.checking import awrs
from gramrail.sampler.checking.characters import code_points, endings

PATTERN = "(ab|ba|c){1,2}b?"
WORDS = {
    word
    for length in range(6)
    for word in map("".join, itertools.product("abc", repeat=length))
    if re.fullmatch(PATTERN, word)
}


def in_words(text):
    return any(word.startswith(text) for word in WORDS), text in WORDS


@pytest.mark.parametrize("passing", [{0}, {4}, {1, 3}, {0, 2, 3, 4}, set(range(5)), set()])
def test_the_step_has_the_restricted_law_and_an_unbiased_weight_over_every_order(passing):
    chances = np.array([0.4, 0.25, 0.1, 0.04, 0.01])  # A mask has taken the other fifth.
    law, weights = np.zeros(5), np.zeros(5)
    for order in itertools.permutations(range(5)):
        drawn = chances[list(order)]
        chance = np.prod(drawn / np.cumsum(drawn[::-1])[::-1])
        step = awrs.draw(np.log(chances), iter(order), passing.__contains__, weighs=True)
        if step.chosen is None:
            assert not passing and step.log_weight == -math.inf
        else:
            law[step.chosen] += chance
            weights[step.chosen] += chance * math.exp(step.log_weight)
    wanted = chances * np.isin(range(5), list(passing))
    assert weights == pytest.approx(wanted)
    assert law * wanted.sum() == pytest.approx(wanted)


def test_the_order_is_that_of_draws_without_replacement():
    chances, rng = np.array([0.6, 0.3, 0.1]), np.random.default_rng(0)
    law = {
        (a, b, c): chances[a] * chances[b] / (1 - chances[a])
        for a, b, c in itertools.permutations(range(3))
    }
    orders = [list(awrs.drawing_order(np.log(chances), rng)) for _ in range(2000)]
    assert p_value(orders, law) > 0.001


def test_the_lazy_order_equals_a_stable_sort():
    keys = np.random.default_rng(0).integers(0, 900, 5000).astype(float)
    assert list(awrs.drawing_order(keys, None)) == np.argsort(-keys, kind="stable").tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"check": in_words, "sampler": "awrs", "draft": None},
        {"check": in_words, "regex": "[abc]{1,5}", "draft": "ngram", "fast_forward": False},
    ],
    ids=["awrs", "on a grammar, with drafts"],
)
def test_a_check_gives_the_law_of_masks(options):
    model = enumerable_model()
    results = gramrail.Generator(model, chat=False, **{"sampler": "mask"} | options).sample(
        "a", 200, seed=0
    )
    assert {result.guarantee for result in results} == {"local"}
    assert p_value([each.tokens for each in results], masked_law(model, "a", PATTERN)) > 0.001
    if options.get("sampler") == "awrs":
        assert_weights_are_unbiased(model, results)


def chance_of(model, prompt, tokens):
    ids = [*prompt, *tokens, model.tokenizer.eos_token_id]
    rows = model.hf_model(torch.tensor([ids])).logits[0].softmax(-1).detach()
    return math.prod(float(rows[at - 1, ids[at]]) for at in range(len(prompt), len(ids)))


def assert_weights_are_unbiased(model, results):
    """Their mean is the chance that the model writes a valid text by itself."""
    prompt, valid = model.tokenizer.encode("a"), masked_law(model, "a", PATTERN)
    truth = sum(chance_of(model, prompt, tokens) for tokens in valid)
    weights = np.exp([each.log_weight for each in results])
    assert abs(weights.mean() - truth) < 3 * weights.std() / math.sqrt(len(weights)) < truth
    assert [each.weight for each in results] == pytest.approx(weights / weights.sum())


def test_under_a_mask_alone_the_weight_is_exact():
    model = enumerable_model()
    law = masked_law(model, "a", PATTERN, temperature=1)
    generator = gramrail.Generator(model, regex=PATTERN, sampler="awrs", chat=False)
    for result in generator.sample("a", 8, seed=0):
        expected = result.logprob - math.log(law[tuple(result.tokens)])
        assert result.log_weight == pytest.approx(expected, abs=1e-4)


def test_a_rescued_text_weighs_nothing():
    generator = gramrail.Generator(
        enumerable_model(), regex="[abc]{2}", check=lambda t: (True, t[:1] == "c"), sampler="awrs"
    )
    results = generator.sample("a", 20, seed=0)
    assert {each.text[0] for each in results} == {"c"}
    assert {(each.guarantee, each.weight > 0) for each in results} == {
        ("local", True),
        ("valid", False),
    }


@pytest.mark.parametrize("character", "é߿ࠀ日\ud7ff\ue000\uffff🙂\U00020000\U0010ffff")
def test_the_endings_of_a_split_character_are_those_of_utf8(character):
    data = character.encode()
    for start in (data[:length] for length in range(1, len(data))):
        span = code_points(start)
        assert ord(character) in span
        for point in (span.start - 1, span.start, span.stop - 1, min(span.stop, 0x10FFFF)):
            spelt = chr(point).encode(errors="ignore")
            assert spelt.startswith(start) == (point in span)
        assert character in endings(start) or character == "\U0010ffff"


@pytest.mark.parametrize(
    "start", [b"\xc0", b"\xe0\x80", b"\xed\xa0", b"\xf4\x90", b"\xf5", b"\xff"]
)
def test_bytes_that_start_no_character_have_no_endings(start):
    assert list(endings(start)) == []
