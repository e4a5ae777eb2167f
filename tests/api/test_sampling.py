import copy
import json
import math
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
import torch
from pydantic import BaseModel, field_validator

import gramrail
from enumerable_model import enumerable_model
from global_law import chance_of, normalised, spellings
from gramrail import Generator, GramrailError, LimitError, Limits
from gramrail.sampler.methods import adaptive, trie
from gramrail.sampler.methods.trie import Memory
from interrupting import interrupted
from toy_models import fond_of, random_model, reciting

SAMPLERS = ["asap", "cars", "smc", "beam", "first-finish"]
TABLE, TINY = enumerable_model(), random_model()
PATTERN = "abab|c[ab]{1,2}c?|b"
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}


def on_table(sampler, model=TABLE, **options):
    return Generator(model, sampler=sampler, chat=False, **{"regex": PATTERN} | options)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_call_gives_valid_results_with_their_true_probability(sampler):
    source = on_table(sampler)
    stream = source.stream("c", temperature=0.5)
    assert "".join(stream) == stream.result.text
    samples = source.sample("c", 11, seed=0)
    assert len(samples) == 11
    assert sum(each.weight for each in samples) == pytest.approx(1)
    first, other = source.batch(["c", "a"], constraints=[None, {"regex": "cc"}])
    assert other.text == "cc"
    for result in [source("c"), stream.result, first, *samples]:
        assert re.fullmatch(PATTERN, result.text)
        assert result.logprob == pytest.approx(
            math.log(chance_of(TABLE, "c", result.tokens)), abs=1e-4
        )
        assert result.guarantee == ("valid" if sampler in ("beam", "first-finish") else "global")
        assert len(result.origins) == result.stats.tokens == len(result.tokens)
    assert first.weight == 1
    assert pickle.loads(pickle.dumps(first)) == first
    assert on_table(sampler).sample("c", 11, seed=0) == on_table(sampler).sample("c", 11, seed=0)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_prefilled_answer_is_continued(sampler):
    chat = [{"role": "user", "content": "Who?"}, {"role": "assistant", "content": '{"name": "A'}]
    model = reciting('{"name": "Ada", "age": 36}')
    result = Generator(model, schema=PERSON, sampler=sampler)(chat, temperature=0.1, seed=0)
    assert result.value == {"name": "Ada", "age": 36}
    assert result.finish_reason == "stop"


@pytest.mark.parametrize("max_tokens", [14, 40])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_model_that_never_stops_is_closed_within_the_budget(sampler, max_tokens, monkeypatch):
    monkeypatch.setattr(adaptive, "_OVERRUN_TOKENS", 64)
    model = reciting('{"name": "' + "x" * 99)
    source = Generator(model, schema=PERSON, sampler=sampler)
    result = source("Who?", max_tokens=max_tokens, best_effort=True, temperature=0.1, seed=0)
    jsonschema.validate(json.loads(result.text), PERSON)
    assert len(result.tokens) <= max_tokens
    assert model.tokenizer.decode(result.tokens) == result.text
    assert result.finish_reason == "closed" or result.guarantee == "global"


def test_free_text_that_the_budget_ends_is_closed():
    result = Generator(fond_of("x"), sampler="smc")("Go", max_tokens=3)
    assert (result.text, result.finish_reason) == ("xxx", "closed")


def test_forced_text_is_scored_in_the_pass_before_it():
    model = enumerable_model(("a", "b", "c"))
    passes = [
        on_table("smc", model, regex="a{6}[bc]a{6}", fast_forward=each)("c").stats.model_passes
        for each in (True, False)
    ]
    assert passes == [2, 14]


@pytest.mark.parametrize("sampler", ["asap", "cars"])
def test_what_is_learnt_saves_every_pass_until_the_law_changes(sampler):
    model = enumerable_model()
    source = on_table(sampler, model, regex="[ac]b?")

    def passes(prompt="c", **options):
        return sum(each.stats.model_passes for each in source.sample(prompt, 150, **options))

    assert passes(temperature=9, seed=0) > 0
    with ThreadPoolExecutor(3) as pool:  # A call that finds the trie in use starts its own.
        assert 0 in pool.map(lambda seed: passes(temperature=9, seed=seed), range(3))
    assert passes(temperature=9, seed=3) == 0
    assert (
        min(passes("a", temperature=9), passes(temperature=8), passes(temperature=9, top_k=2)) > 0
    )
    with torch.no_grad():
        model.hf_model.lm_head.bias.add_(1)
    assert passes(temperature=9) > 0


def test_the_prompts_longest_unused_are_forgotten_first():
    source = on_table("cars", regex="c", limits=Limits(trie_bytes=8000))
    passes = [source(prompt).stats.model_passes for prompt in ["a", "b", "a", "c", "a", "b"]]
    assert passes == [1, 1, 0, 1, 0, 1]


def test_memory_is_capped_within_one_long_attempt(monkeypatch):
    sizes, make_room = [], Memory.make_room
    monkeypatch.setattr(
        Memory, "make_room", lambda self, trie: (sizes.append(trie.size), make_room(self, trie))
    )
    limits = Limits(trie_bytes=30_000)
    source = Generator(fond_of("x"), check=str.isascii, sampler="asap", limits=limits)
    assert source("Go", max_tokens=12, best_effort=True).text == "x" * 12
    assert 30_000 < max(sizes) < 45_000


def test_an_interrupt_at_any_line_leaves_what_is_learnt_consistent():
    def edges_below(node):
        for place, child in node.children.items():
            yield from [trie.Edge(node, place, child), *edges_below(child)]

    def fresh():
        source = on_table("cars", regex="[ab]{2}", limits=Limits(trie_bytes=3000))

        def work():
            source("c", seed=0)
            return source._answering.sampling._memory._tries.values()

        return work

    for place, work in interrupted(fresh, [trie]):
        (learnt,) = work()
        edges = list(edges_below(learnt.root))
        assert set(learnt._edges) == set(edges), place
        sizes = trie.Trie(1).size + learnt.root.size + sum(edge.child.size for edge in edges)
        assert learnt.size == sizes, place
        assert all(parent.bounds[at] == child.bound for parent, at, child in edges), place


def test_cars_gives_up_at_its_limit_and_can_go_on():
    source = Generator(TINY, regex="[a-z]{12}", sampler="cars", limits=Limits(attempts=5))
    with pytest.raises(LimitError, match=r"Limits\.attempts \(5\).*smc"):
        source("Go", seed=0)
    assert len(source("Go", temperature=0).text) == 12


class Even(BaseModel):
    age: int

    @field_validator("age")
    @classmethod
    def is_even(cls, age):
        assert age % 2 == 0
        return age


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_validators_are_met(sampler):
    age = 8 if sampler == "cars" else 7  # CARS would have to wait for a most unlikely digit.
    source = Generator(reciting(f'{{"age": {age}}}'), schema=Even, sampler=sampler)
    assert source("Age?", max_tokens=8, best_effort=True, seed=0).value.age % 2 == 0


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_bad_check_is_an_error_that_leaves_the_generator_usable(sampler):
    mood = ["raises"]

    def check(text):
        if mood == ["raises"] and len(text) > 1:
            raise KeyError("no such thing")
        return True, "c" in text

    source = on_table(sampler, regex="[abc]{2}", check=check)
    with pytest.raises(GramrailError, match="no such thing"):
        source("c", seed=0)
    mood.clear()
    assert all("c" in each.text for each in source.sample("c", 9, seed=0))
    with pytest.raises(GramrailError, match="check"):
        on_table(sampler, regex="[abc]{2}", check=lambda text: (True, False))("c")


@pytest.mark.parametrize("sampler", ["asap", "smc"])
def test_a_hopeless_check_gets_one_round_of_attempts_in_each_search(sampler):
    model, limits = fond_of("x", "y"), Limits(check_attempts=4)
    hopeless = {"regex": "[xy]*", "check": lambda text: (len(text) < 9, False)}
    with pytest.raises(LimitError, match=r"check_attempts \(4\)"):
        Generator(model, sampler=sampler, limits=limits, **hopeless)("Go", seed=0)
    assert len(model.hf_model.inputs) < 2 * 4 * 9


@pytest.mark.parametrize("sampler", ["smc", "beam"])
@pytest.mark.parametrize(
    ("reward", "cause"),
    [
        (json.loads, "raised JSONDecodeError"),
        (lambda text: math.nan, "not nan"),
        (lambda text: "1", "not '1'"),
        (lambda text: -math.inf, "minus infinity"),
    ],
)
def test_a_bad_reward_is_named(sampler, reward, cause):
    with pytest.raises(GramrailError, match=f"reward: .*{cause}"):
        on_table(sampler, reward=reward)("c")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "best"}, 'sampler: must be "auto", .* or "first-finish"'),
        ({"sampler": "smc", "particles": 0}, "particles: must be an integer"),
        ({"sampler": "cars", "particles": 8}, 'particles: does not go with sampler="cars"'),
        ({"reward": len}, 'reward: .* only with "smc" or "beam"'),
        ({"sampler": "smc", "reward": 3}, "reward: must be a function"),
        ({"sampler": "smc", "diversity": 1}, 'diversity: .* only with "beam"'),
        ({"sampler": "beam", "diversity": -1}, "diversity: must be a number"),
        *(({"sampler": name, "draft": "copy"}, f'draft: .*"{name}"') for name in SAMPLERS),
    ],
)
def test_options_that_do_not_go_together_are_refused_before_loading(options, message):
    with pytest.raises(GramrailError, match=message):
        gramrail.generate("Hi", "no/such-model", regex="a", **options)


def test_a_choice_has_the_probability_of_all_its_spellings():
    choices = ["abab", "a", "ab", "", "cabc", "a"]
    truth = {
        text: sum(chance_of(TABLE, "c", tokens) for tokens in spellings(TABLE, text))
        for text in choices
    }
    found = Generator(TABLE, choices=choices, chat=False).probabilities("c")
    assert list(found) == list(truth)
    assert found == pytest.approx(normalised(truth), rel=1e-4)

    checked = Generator(TABLE, choices=choices, check=lambda text: (True, "b" in text), chat=False)
    kept = {text: chance * ("b" in text) for text, chance in truth.items()}
    assert checked.probabilities("c") == pytest.approx(normalised(kept), rel=1e-4)


def test_probabilities_follow_a_prefill_and_take_long_choices():
    choices = ["yes", "the answer is here, " * 6 + "é", "the answer is no"]
    chat = [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": "the"}]
    found = Generator(TINY, choices=choices).probabilities(chat)
    assert found["yes"] == 0 < found[choices[1]] < found[choices[2]] == pytest.approx(1)
    with pytest.raises(GramrailError, match="choices="):
        Generator(TINY, regex="a|b").probabilities("Well?")


def test_a_copy_of_a_generator_learns_for_itself():
    source = on_table("cars", enumerable_model(), regex="c")
    twin = copy.deepcopy(source)
    assert [each("a").stats.model_passes for each in (source, source, twin)] == [1, 0, 1]


@pytest.mark.parametrize("sampler", ["smc", "beam"])
def test_a_reward_sees_the_answer_without_the_reasoning(sampler):
    seen = set()

    def reward(text):
        seen.add(text)
        return 0

    model = reciting("<think>hello</think>yes")
    source = Generator(model, choices=["yes", "no"], reasoning=True, sampler=sampler, reward=reward)
    assert source("Well?", max_tokens=60, temperature=0.1, seed=0).text == "yes"
    assert "yes" in seen
    assert all("yes".startswith(text) or "no".startswith(text) for text in seen)
