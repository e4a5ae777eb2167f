import functools
import itertools
import json
import re

import jsonschema
import lark
import numpy as np
import pytest

import gramrail
from gramrail import Grammar, LimitError, Limits, policies
from gramrail.accel.diffusion.policies import NAMED
from gramrail.accel.diffusion.policies.learned import FEATURES, Filter
from gramrail.accel.diffusion.task import watched_by
from gramrail.accel.runners.denoiser import OPEN
from scripted_denoisers import END, always, knowing, scripted, token
from toy_denoisers import random_masked_lm

SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer", "minimum": 18},
        "tags": {"type": "array", "items": {"enum": ["red", "green"]}},
        "ok": {"type": "boolean"},
        "note": {"type": "string", "maxLength": 3},
    },
    "required": ["name", "age", "tags", "ok"],
}
ANSWER = '{"name": "Ada Lovelace", "age": 36, "tags": ["red", "green"], "ok": false}'
PATTERN = r"(é|😀){2}-\d{2,3}(-[a-c]+)?"
SUMS = 'start: sum\nsum: term | sum "+" term\nterm: /[0-9]+/ | "(" sum ")"'


def is_record(text):
    return jsonschema.Draft202012Validator(SCHEMA).is_valid(json.loads(text))


@functools.cache
def sums_parser():
    return lark.Lark(SUMS)


CONSTRAINTS = {
    "record": ({"schema": SCHEMA}, is_record),
    "any layout": ({"grammar": Grammar.from_json_schema(SCHEMA)}, is_record),
    "regex": ({"regex": PATTERN}, re.compile(PATTERN).fullmatch),
    "grammar": ({"grammar": Grammar.from_lark(SUMS)}, lambda text: sums_parser().parse(text)),
    "free": ({}, lambda text: "\ufffd" not in text),
}


class Everything(policies.Policy):
    def choose(self, step):
        return np.ones(len(step.tokens), bool)


@functools.cache
def babbler(ends_gaps=False):
    return random_masked_lm(ends_gaps=ends_gaps, initializer_range=1.5)


def canvases_of(model, **options):
    seen = []
    with watched_by(lambda canvas, *_: seen.append(canvas)):
        return gramrail.generate("Go.", model, **options), seen


# Every kind meets the policy that commits most, and every policy meets two kinds.
PAIRS = [
    *(("everything", kind) for kind in CONSTRAINTS),
    *((policy, "regex") for policy in [*NAMED, "learn2pd"]),
    *zip([*NAMED, "learn2pd"], itertools.cycle(["record", "grammar", "free"])),
]


@pytest.mark.parametrize(("policy", "kind"), PAIRS)
def test_random_weights_keep_every_canvas_completable(policy, kind, tmp_path):
    (constraint, is_valid), seed = CONSTRAINTS[kind], len(policy)
    if policy == "learn2pd":
        weights = np.random.default_rng(0).normal
        Filter(weights(size=(FEATURES + 1, 2)), weights(2, size=3)).save(tmp_path / "f")
        policy = policies.Learn2PD(tmp_path / "f")
    model, budget = babbler(seed % 3 == 0), 24 if "schema" in constraint or " " in kind else 12
    options = {
        "max_tokens": budget,
        "best_effort": True,
        "temperature": seed % 2,
        "seed": seed,
        **constraint,
    }
    out, seen = canvases_of(
        model, policy=Everything() if policy == "everything" else policy, **options
    )
    assert all(is_valid(canvas.completion.decode()) for canvas in seen)
    assert is_valid(out.text)
    assert len(out.tokens) == len(out.origins) == out.stats.tokens <= budget
    assert model.tokenizer.decode(out.tokens) == out.text


@pytest.mark.parametrize(("kind", "temperature"), [("record", 0), ("grammar", 0), ("regex", 1)])
def test_freedave_writes_what_its_baseline_writes(kind, temperature):
    options = {
        "max_tokens": 24,
        "best_effort": True,
        "temperature": temperature,
        "seed": 1,
        **CONSTRAINTS[kind][0],
    }
    plain, fast = (
        gramrail.generate("Go.", babbler(True), policy=policy, **options)
        for policy in ("one-per-step", "freedave")
    )
    assert (fast.tokens, fast.finish_reason) == (plain.tokens, plain.finish_reason)
    assert fast.stats.model_passes <= plain.stats.model_passes


@pytest.mark.parametrize("policy", [name for name in NAMED if name != "one-per-step"])
def test_each_policy_saves_passes_when_the_model_is_sure(policy):
    text = "Ada Lovelace, London"
    out = gramrail.generate("Go.", knowing(text, confidence=0.999), policy=policy, max_tokens=24)
    assert out.text == text
    assert out.stats.model_passes < 0.7 * len(text)


def test_one_per_step_takes_a_pass_for_each_token_and_each_end():
    def predict(canvas):
        """Surer the further right, so that ends come first and tokens land beside later ones."""
        laws = [*map(token, "abc"), *[END] * len(canvas)]
        return [{laws[at]: 0.5 + at / 100} for at, each in enumerate(canvas) if each == OPEN]

    out = gramrail.generate("Go.", scripted(predict), policy="one-per-step", max_tokens=9)
    assert (out.text, out.stats.model_passes) == ("abc", 4)


def test_the_skeleton_is_there_before_the_first_pass():
    model = knowing(ANSWER, gap_slots=16)
    out = gramrail.generate("Go.", model, schema=SCHEMA)
    first = [token("_") if each == OPEN else each for each in model.denoiser.canvases[0]]
    skeleton = re.sub("_+", "_", model.tokenizer.decode(first))
    assert skeleton == '{"name": "_", "age":_, "tags": [_], "ok":_}'
    assert (out.text, out.finish_reason, out.stats.model_passes) == (ANSWER, "stop", 1)
    assert out.stats.forced_tokens == out.origins.count("forced") > 10


@pytest.mark.parametrize(
    ("constraint", "text", "passes"),
    [
        ({"schema": {"const": {"a": [None, "b"]}}}, '{"a": [null, "b"]}', 0),
        ({"choices": ["only this"]}, "only this", 0),
        ({"regex": ""}, "", 0),
        ({"choices": ["something long", "else"]}, "something long", 1),
        ({"regex": "(so|x) and then (so|x)"}, "so and then so", 2),
    ],
)
def test_forced_text_takes_no_pass(constraint, text, passes):
    out = gramrail.generate("Go.", always({"s": 0.6}), **constraint)
    assert (out.text, out.stats.model_passes) == (text, passes)


def test_without_fast_forward_the_model_writes_everything():
    out = gramrail.generate(
        "Go.", knowing(ANSWER), schema=SCHEMA, fast_forward=False, max_tokens=80
    )
    assert (out.text, out.stats.forced_tokens) == (ANSWER, 0)


def test_tokens_that_are_legal_alone_are_not_committed_together():
    def predict(canvas):
        laws = [{token("a"): 0.95}, {token("d"): 0.99}, *[{END: 0.5}] * len(canvas)]
        return [law for law, each in zip(laws, canvas, strict=False) if each == OPEN]

    out, seen = canvases_of(scripted(predict), regex="ab|cd")
    assert out.text == "cd"
    assert {canvas.completion for canvas in seen[1:]} == {b"cd"}


@pytest.mark.parametrize("gap_slots", [2, 40])
@pytest.mark.parametrize("ends_gaps", [True, False])
def test_gaps_grow_and_shrink_to_their_text(gap_slots, ends_gaps):
    model = knowing(ANSWER, gap_slots=gap_slots, ends_gaps=ends_gaps)
    out = gramrail.generate("Go.", model, schema=SCHEMA)
    assert (out.text, out.finish_reason) == (ANSWER, "stop")


def test_a_model_with_no_end_to_offer_stops_a_gap_by_being_unsure():
    def text(chance):
        model = always({"x": chance}, ends_gaps=False, gap_slots=3)
        return gramrail.generate("Go.", model, schema=str, max_tokens=12, best_effort=True)

    assert (text(0.4).value, text(0.4).finish_reason) == ("xxx", "stop")
    assert (text(0.95).value, text(0.95).finish_reason) == ("x" * 10, "closed")


def test_a_token_may_run_on_into_the_fixed_text():
    out = gramrail.infill(
        ['[["a', ..., "], []]"], schema=list[list[str]], model=always({'"],': 0.99})
    )
    assert (out.text, out.stats.model_passes) == ('[["a"], []]', 1)


def test_every_budget_is_kept():
    model, outcomes = knowing(ANSWER, gap_slots=12), []
    for budget in (0, 24, 70):
        try:
            out = gramrail.generate(
                "Go.", model, schema=SCHEMA, max_tokens=budget, best_effort=True
            )
        except LimitError:
            outcomes.append("refused")
            continue
        assert is_record(out.text) and len(out.tokens) <= budget
        assert out.finish_reason == "closed" or out.text == ANSWER
        outcomes.append(out.finish_reason)
    assert list(dict.fromkeys(outcomes)) == ["refused", "closed", "stop"]


def test_an_answer_that_just_fits_is_not_closed():
    def finish(budget):
        out = gramrail.generate("Go.", knowing("hello"), max_tokens=budget)
        return out.text, out.finish_reason

    assert [finish(5), finish(4), finish(0)] == [
        ("hello", "stop"),
        ("hell", "closed"),
        ("", "closed"),
    ]


def test_the_canvas_stays_within_the_models_window():
    model = random_masked_lm(max_position_embeddings=40, ends_gaps=True)
    out, seen = canvases_of(model, schema=SCHEMA, policy=Everything(), best_effort=True)
    assert is_record(out.text)
    assert max(len(canvas.ids) for canvas in seen) == model.canvas_room(out.stats.prompt_tokens)


def test_a_check_that_runs_out_is_counted_and_the_text_stays_valid():
    grammar = Grammar.from_lark(SUMS, limits=Limits(fill_steps=1))
    out = gramrail.generate(
        "Go.", always({")": 0.95, END: 0.03}), grammar=grammar, max_tokens=9, best_effort=True
    )
    assert sums_parser().parse(out.text)
    assert out.stats.undecided_checks > 0


def test_draws_follow_the_masked_law():
    generator = gramrail.Generator(always({"a": 0.1, "b": 0.3, "c": 0.6}), regex="[ab]")
    texts = [out.text for out in generator.sample("Go.", 100, seed=0)]
    assert texts.count("b") / 100 == pytest.approx(0.75, abs=0.1)
    assert {out.text for out in generator.sample("Go.", 20, seed=0, top_k=1)} == {"b"}
