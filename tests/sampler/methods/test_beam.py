import math

import pytest

from enumerable_model import enumerable_model
from global_law import valid_chances
from gramrail import Generator

MODEL, PROMPT, PATTERN = enumerable_model(seed=1), "c", "abab|[abc]{3}"
CHANCES = valid_chances(MODEL, PROMPT, PATTERN)


def beam(**options):
    return Generator(MODEL, chat=False, **{"regex": PATTERN, "sampler": "beam"} | options)


def ranking(reward=lambda text: 0):
    """The texts, by the score of their best spelling."""
    scores = {}
    for tokens, chance in CHANCES.items():
        text = MODEL.tokenizer.decode(tokens)
        scores[text] = max(scores.get(text, -math.inf), math.log(chance) + reward(text))
    return sorted(scores, key=scores.get, reverse=True)


@pytest.mark.parametrize("fast_forward", [True, False])
def test_a_wide_beam_finds_the_likeliest_texts_in_order(fast_forward):
    results = beam(particles=64, fast_forward=fast_forward).sample(PROMPT, 5)
    assert [each.text for each in results] == ranking()[:5]
    chances = [CHANCES[tuple(each.tokens)] for each in results]
    assert [each.weight for each in results] == pytest.approx(
        [chance / sum(chances) for chance in chances], rel=1e-4
    )


def test_a_reward_reorders_the_beam():
    def reward(text):
        return -math.inf if "bb" in text else 3.0 * text.count("c")

    results = beam(particles=64, reward=reward).sample(PROMPT, 3)
    assert [each.text for each in results] == ranking(reward)[:3] != ranking()[:3]


@pytest.mark.parametrize("prompt", ["a", "b", "cab"])
def test_a_beam_of_one_is_greedy_decoding(prompt):
    greedy = beam(sampler="mask", fast_forward=False)(prompt)
    assert beam(particles=1)(prompt).tokens == greedy.tokens
    assert beam(sampler="first-finish")(prompt, temperature=0).tokens == greedy.tokens


@pytest.mark.parametrize("sampler", ["asap", "cars", "smc"])
def test_at_temperature_zero_the_global_samplers_search(sampler):
    result = beam(sampler=sampler)(PROMPT, temperature=0)
    assert (result.tokens, result.guarantee) == (beam()(PROMPT).tokens, "valid")


def test_diversity_keeps_every_line_of_descent():
    def starts(diversity, prompt):
        source = beam(regex="[abc]{6}", particles=3, diversity=diversity)
        return len({each.text[0] for each in source.sample(prompt, 3)})

    prompts = ["a", "b", "c", "ab"]
    assert [starts(100, prompt) for prompt in prompts] == [3] * 4
    assert sum(starts(0, prompt) for prompt in prompts) < 10


def test_when_texts_are_too_few_they_repeat_and_share_their_weight():
    results = beam(regex="a|b").sample(PROMPT, 5)
    chances = valid_chances(MODEL, PROMPT, "a|b")
    assert len(results) == 5
    assert sum(each.weight for each in results if each.text == "a") == pytest.approx(
        chances[0,] / sum(chances.values()), rel=1e-4
    )
