import warnings

import numpy as np
import pytest
import torch
import transformers

from gramrail import Generator, Grammar
from gramrail.sampler.draft_tree import Draws
from gramrail.sampler.speculation.acceptance import accept_or_redraw
from gramrail.sampler.speculation.costs import Costs
from gramrail.sampler.speculation.drafter import Drafter, Guess
from gramrail.sampler.speculation.sizing import MeasuredSize
from toy_models import random_model

RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 9},
        "tags": {"type": "array", "items": {"enum": ["red", "green"]}, "minItems": 2},
        "ok": {"type": "boolean"},
    },
    "required": ["name", "tags", "ok"],
}
FAMILIES = {
    "llama": ("tree", {"num_hidden_layers": 2}),
    "eager": ("tree", {"attn_implementation": "eager"}),
    "learned positions": ("tree", {"family": transformers.GPT2Config}),
    "capped logits": ("tree", {"family": transformers.Gemma2Config, "head_dim": 8}),
    "scaled logits": ("tree", {"family": transformers.GraniteConfig, "logits_scaling": 4.0}),
    "sliding window": ("tree", {"family": transformers.MistralConfig, "sliding_window": 14}),
    "alibi": ("chain", {"family": transformers.BloomConfig}),
    "recurrent": ("plain", {"family": transformers.MambaConfig, "state_size": 4}),
}


def knowing(tokens):
    """A drafter that knows the answer, and puts a wrong guess before each right one."""

    class Knowing(Drafter):
        def __init__(self, setting):
            self.start = len(setting.prompt)

        def propose(self, place):
            written = place.sequence[self.start :]
            if written != tokens[: len(written)] or written == tokens:
                return []
            right = tokens[len(written)]
            return [Guess(right, 0.7), Guess(right + 1, 0.25), Guess(10**9, 0.5), Guess(-1, 0.5)]

    return Knowing


@pytest.mark.parametrize("family", FAMILIES)
def test_drafts_change_nothing_but_the_passes_and_a_fallback_is_announced(family):
    shape, settings = FAMILIES[family]
    model, options = (
        random_model(**settings),
        {"max_tokens": 20, "best_effort": True, "temperature": 1, "seed": 3},
    )
    constraint = {"regex": "[a-z ]{30,}", "chat": False, "sampler": "mask"}
    plain = Generator(model, draft=None, **constraint)("Hi", **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        drafted = Generator(model, draft=knowing(plain.tokens), **constraint)("Hi", **options)
    assert drafted == plain
    assert drafted.stats.drafting == shape
    assert any("cannot score trees" in str(w.message) for w in caught) == (shape != "tree")
    assert (drafted.stats.model_passes < plain.stats.model_passes) == (shape != "plain")


@pytest.mark.parametrize("fast_forward", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("draft", ["auto", ["grammar", "copy", "ngram"]], ids=["auto", "fixed"])
def test_any_budget_gives_the_text_that_it_gives_without_drafts(draft, fast_forward):
    model, drafted = random_model(), 0
    plain, fast = (
        Generator(model, schema=RECORD, draft=each, fast_forward=fast_forward)
        for each in (None, draft)
    )
    for budget in range(24, 44, 3):
        options = {
            "max_tokens": budget,
            "best_effort": True,
            "temperature": budget % 2,
            "seed": budget,
        }
        result = fast("Hi", **options)
        assert result == plain("Hi", **options)
        assert len(result.origins) == len(result.tokens) <= budget
        drafted += result.stats.drafted_tokens
    assert drafted or draft == "auto"


def test_one_pass_crosses_several_fields():
    names = ["first", "second", "third"]
    schema = {"properties": {name: {"type": "boolean"} for name in names}, "required": names}
    model = random_model()
    grammar = Grammar.from_json_schema({"type": "object", **schema}, "declared", "spaced", False)
    plain = Generator(model, sampler="mask", grammar=grammar, draft=None)("Hi")
    choices = plain.origins.count("sampled")

    class Sure(knowing(plain.tokens)):
        def propose(self, place):
            return [guess._replace(chance=1) for guess in super().propose(place)[:1]]

    result = Generator(model, sampler="mask", grammar=grammar, draft=Sure)("Hi")
    assert plain.stats.model_passes == choices >= 3
    assert (result.tokens, result.stats.model_passes) == (plain.tokens, 1)
    assert result.stats.forced_tokens == plain.stats.forced_tokens > 0


def test_drafts_drawn_without_replacement_leave_the_targets_law():
    rng, ids = np.random.default_rng(0), np.array([1, 2, 4, 7])
    target, offered = np.array([0.5, 0.3, 0.15, 0.05]), np.array([0.05, 0.15, 0.2, 0.6])
    drafts = np.array([1, 2, 3, 7])
    found = [
        accept_or_redraw(
            ids,
            target,
            Draws(rng.choice(drafts, 2, replace=False, p=offered).tolist(), drafts, offered),
            rng,
        )
        for _ in range(4000)
    ]
    assert set(found) == set(ids)
    np.testing.assert_allclose(np.bincount(found)[ids] / 4000, target, atol=0.025)


def test_a_narrow_mask_reads_only_its_own_rows_of_the_head(monkeypatch):
    model, rows, linear = random_model(), [], torch.nn.functional.linear
    generator = Generator(model, sampler="mask", regex="[01]{8}", chat=False, draft=None)
    expected = generator("Hi")
    monkeypatch.setattr(
        torch.nn.functional, "linear", lambda x, w, b: rows.append(len(w)) or linear(x, w, b)
    )
    assert generator("Hi") == expected and 2 in rows and len(model.vocabulary) not in rows


def test_the_start_of_a_prompt_is_reused_until_the_weights_change():
    model = random_model()
    generator = Generator(model, regex="[a-z]{9}", chat=False)
    alone = Generator(model, regex="[a-z]{9}", chat=False, prefix_cache=False)
    assert generator("hello world yes").stats.reused_tokens == 0
    generator("international")
    second = generator("hello world no")
    assert (second, second.stats.reused_tokens > 1) == (alone("hello world no"), True)
    assert alone("hello world no").stats.reused_tokens == 0
    with torch.no_grad():
        model.hf_model.model.layers[0].self_attn.v_proj.weight.neg_()
    changed = generator("hello world no")
    assert (changed, changed.stats.reused_tokens) == (alone("hello world no"), 0)


def test_streams_that_are_read_in_turns_do_not_share_a_cache():
    generator = Generator(random_model(), regex="[a-z]{20}", chat=False)
    expected = [generator(prompt).text for prompt in ("yes", "no")]
    streams = [generator.stream(prompt) for prompt in ("yes", "no")]
    for _ in zip(*streams, strict=False):
        pass
    assert [stream.result.text for stream in streams] == expected


def test_a_seed_in_half_precision_depends_on_no_earlier_call():
    model = random_model()
    model.hf_model.to(torch.bfloat16)
    generator = Generator(model, regex="[a-c]{30}")
    first, second = (generator("Hi", temperature=1, seed=1) for _ in range(2))
    assert (first.tokens, first.origins) == (second.tokens, second.origins)
    assert second.stats.reused_tokens == 0


@pytest.mark.parametrize(("per_token", "low", "high"), [(0.002, 0.02, 0.05), (0.5, 0.25, 1)])
def test_the_bar_for_a_draft_follows_the_measured_cost_of_width(per_token, low, high):
    sizing = MeasuredSize(costs := Costs(per_token=0.04))
    for width in [1, 32, 4, 16, 1, 2, 8] * 60:
        costs.record_pass(width, 0.01 * (1 + per_token * (width - 1)))
        sizing.record(wasted=0, choices=1, drafting=0)
    assert low <= (alone := sizing.least_chance()) <= high
    costs.company = 64
    assert sizing.least_chance() > min(3 * alone, 0.9)


def test_the_bar_for_a_draft_counts_the_time_to_guess_it():
    def bar(drafting):
        sizing = MeasuredSize(costs := Costs(per_token=0.04))
        for _ in range(100):
            costs.record_pass(1, 0.01)
            sizing.record(wasted=0, choices=2, drafting=drafting)
        return sizing.least_chance()

    assert 1.5 * bar(0) < bar(0.001) < 1


def test_a_slow_first_tree_does_not_pause_guessing():
    sizing = MeasuredSize(costs := Costs(per_token=0.04))
    costs.record_pass(1, 0.01)
    sizing.record(wasted=0, choices=1, drafting=0.05)
    assert sizing.least_chance() < 1


def test_guessing_that_costs_time_and_wins_nothing_is_paused():
    sizing, tries = MeasuredSize(costs := Costs(per_token=0.04)), 0
    for _ in range(200):
        costs.record_pass(1, 0.01)
        if sizing.least_chance() < 1:
            sizing.record(wasted=0, choices=1, drafting=0.005)
            tries += 1
    assert 3 < tries < 20
