"""The samplers against laws that are enumerated. "ab" is a token, so texts have several spellings,
and the pattern has forced text."""

import importlib
import math
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import regex

from enumerable_model import enumerable_model, masked_law, p_value
from global_law import global_law, logits_after, normalised, total_variation, valid_chances
from gramrail import Generator, Limits
from gramrail.sampler.methods import trie
from gramrail.sampler.methods.reward import Reward
from gramrail.sampler.methods.search import Search
from gramrail.sampler.methods.smc import run_particles
from gramrail.sampler.options import Options
from toy_models import function_model

PROMPT, PATTERN = "c", "abab|c[ab]{1,2}c?|b"
TABLE = enumerable_model()
# The same scores without a cache, where a pass costs a look-up.
QUICK = function_model(lambda ids: logits_after(TABLE, tuple(ids)), TABLE.tokenizer)
LAW = global_law(TABLE, PROMPT, PATTERN)


def as_check(text):
    return bool(regex.fullmatch(PATTERN, text, partial=True)), bool(re.fullmatch(PATTERN, text))


CONSTRAINTS = {"mask": {"regex": PATTERN}, "check": {"check": as_check}}


def generator(sampler, model=TABLE, constraint="mask", **options):
    return Generator(model, sampler=sampler, chat=False, **CONSTRAINTS[constraint] | options)


def first_samples(sampler, count, **options):
    fresh = (generator(sampler, **options) for _ in range(count))
    return [each(PROMPT, seed=seed).tokens for seed, each in enumerate(fresh)]


def test_plain_masking_fails_the_global_law():
    results = generator("mask", QUICK, fast_forward=False).sample(PROMPT, 100, seed=0)
    assert p_value([each.tokens for each in results], LAW) < 1e-9


@pytest.mark.parametrize(("model", "constraint"), [(TABLE, "mask"), (QUICK, "check")])
def test_cars_is_global_from_its_first_sample(model, constraint):
    assert p_value(first_samples("cars", 120, model=model, constraint=constraint), LAW) > 0.001


def test_asap_starts_as_plain_masking():
    samples = first_samples("asap", 120, model=QUICK)
    assert p_value(samples, masked_law(TABLE, PROMPT, PATTERN)) > 0.001
    assert p_value(samples, LAW) < 1e-9


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("sampler", ["asap", "cars", "smc"])
def test_many_samples_converge(sampler, constraint):
    results = generator(sampler, constraint=constraint).sample(PROMPT, 1000, seed=0)
    assert total_variation(results, LAW) < (0.1 if constraint == "check" else 0.06)
    assert {each.guarantee for each in results} == {"global"}
    if sampler != "smc":
        assert p_value([each.tokens for each in results[200:]], LAW) > 0.001


@pytest.mark.parametrize("sampler", ["asap", "cars", "smc"])
def test_temperature_and_the_budget_are_part_of_the_law(sampler):
    law = global_law(TABLE, PROMPT, "[ab]+", temperature=2, max_tokens=2)
    results = generator(sampler, regex="[ab]+").sample(
        PROMPT, 600, temperature=2, max_tokens=2, best_effort=True, seed=0
    )
    assert total_variation(results, law) < 0.07


@pytest.mark.parametrize("sampler", ["cars", "smc"])
def test_truncation_drops_tokens_and_leaves_the_others_their_probability(sampler):
    kept = masked_law(TABLE, PROMPT, PATTERN, top_k=2)
    law = normalised({tokens: LAW[tokens] for tokens in kept})
    assert len(law) < len(LAW)
    results = generator(sampler).sample(PROMPT, 600, top_k=2, seed=0)
    assert {tuple(each.tokens) for each in results} <= set(law)
    assert total_variation(results, law) < 0.06


def test_a_reward_tilts_the_law_of_smc():
    def reward(text):
        return 1.5 * text.count("a")

    text_of = TABLE.tokenizer.decode
    law = normalised({key: chance * math.exp(reward(text_of(key))) for key, chance in LAW.items()})
    results = generator("smc", reward=reward).sample(PROMPT, 2000, seed=0)
    assert total_variation(results, law) < 0.06 < total_variation(results, LAW)
    assert results[0].guarantee == "valid"


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_the_mean_weight_of_few_particles_is_the_chance_of_a_valid_text(constraint):
    source, options = generator("smc", QUICK, constraint), Options(temperature=1)
    rng = np.random.default_rng(0)
    start = source._answering.prepare(PROMPT, options)

    def run(backend):
        problem = Search(backend, start, options, rng, fast_forward=True).problem
        return run_particles(problem, 4, Reward(None), rng)

    runs = source._serving.run([(options, run)] * 150, at_once=1)
    means = np.array([np.mean([math.exp(each.log_weight) for each in run]) for run in runs])
    error = means.std() / math.sqrt(len(means))
    truth = sum(valid_chances(TABLE, PROMPT, PATTERN).values())
    assert abs(means.mean() - truth) < 3.5 * error < 0.5 * truth


def test_bounds_never_rise_stay_above_the_truth_and_reach_it():
    source, truth = generator("cars"), sum(valid_chances(TABLE, PROMPT, PATTERN).values())
    bounds = []
    for seed in range(8):
        source.sample(PROMPT, 2**seed, seed=seed)
        (learnt,) = source._answering.sampling._memory._tries.values()
        bounds.append(math.exp(learnt.root.bound))
    assert bounds == sorted(bounds, reverse=True)
    assert truth * (1 - 1e-5) < bounds[-1] < truth * 1.05


def test_cars_stays_global_when_it_forgets_and_lists_few_tokens(monkeypatch):
    monkeypatch.setattr(trie, "_LISTED", 1)
    source = generator("cars", QUICK, limits=Limits(trie_bytes=12_000))
    results = source.sample(PROMPT, 240, seed=0)
    assert p_value([each.tokens for each in results], LAW) > 0.001
    assert sum(each.stats.model_passes for each in results[120:]) > 60
    assert sum(each.size for each in source._answering.sampling._memory._tries.values()) <= 12_000


def test_the_first_to_finish_is_the_shortest_of_independent_samples():
    lengths = Counter()
    for tokens, chance in masked_law(TABLE, PROMPT, "[ab]{1,4}").items():
        lengths[len(tokens)] += chance

    def longer(length):
        return sum(chance for each, chance in lengths.items() if each > length) ** 3

    law = {(length,): longer(length - 1) - longer(length) for length in lengths}
    racers = generator("first-finish", QUICK, regex="[ab]{1,4}", particles=3)
    samples = [[len(each.tokens)] for each in racers.sample(PROMPT, 200, seed=0)]
    assert p_value(samples, law) > 0.001
    assert p_value(samples, {(length,): chance for length, chance in lengths.items()}) < 1e-9


@pytest.mark.parametrize("sampler", ["asap", "cars", "smc"])
def test_five_zeros_get_their_true_share_from_a_transformers_model(sampler, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    example = importlib.import_module("samplers_distance")
    model = example.tiny_model()
    law = global_law(model, example.PROMPT, example.PATTERN, letters="01")
    source = Generator(model, regex=example.PATTERN, sampler=sampler, chat=False)
    assert total_variation(source.sample(example.PROMPT, 1000, seed=0), law) < 0.1
