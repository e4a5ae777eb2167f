import dataclasses
import random

import pytest
import torch
import transformers

from gramrail import Generator, Grammar, GramrailError
from gramrail.accel.runners.batch_context import BatchContext
from toy_models import random_model, reciting


@dataclasses.dataclass
class Person:
    name: str
    ok: bool


PROMPTS = ["Hi", "the answer is here, hello world", "yes", "no information", "Ada", "x" * 30]
CONSTRAINTS = [
    {"schema": Person},
    {"regex": "[a-z]{3,9} international [0-9]+"},
    {"choices": ["hello world"]},
    {},
    {"grammar": 'start: "(" start* ")" | "x"'},
    {"schema": {"type": "array", "items": {"type": "string"}, "minItems": 2}},
]
FAMILIES = {
    "llama": {},
    "eager": {"attn_implementation": "eager"},
    "sliding": {"family": transformers.MistralConfig, "sliding_window": 5},
    "learned positions": {"family": transformers.GPT2Config},
}


def count_rows(model):
    """The number of rows in each pass from now on."""
    rows = []
    embedding = model.hf_model.get_input_embeddings()
    embedding.register_forward_hook(lambda _, inputs, output: rows.append(len(output)))
    return rows


@pytest.mark.parametrize("options", [{}, {"temperature": 1.5, "top_k": 20}])
def test_each_row_equals_its_own_call_and_the_passes_are_shared(options):
    model, budgets, seeds = random_model(), [25, 20, 9, 6, 12, 14], [1, 2, 3, 4, 5, 6]
    expected = [
        Generator(model, draft=None, **constraint)(
            prompt, max_tokens=budget, best_effort=True, seed=seed, **options
        )
        for prompt, constraint, budget, seed in zip(
            PROMPTS, CONSTRAINTS, budgets, seeds, strict=True
        )
    ]
    rows = count_rows(model)
    found = Generator(model).batch(
        PROMPTS,
        constraints=CONSTRAINTS,
        max_tokens=budgets,
        best_effort=True,
        seed=seeds,
        **options,
    )
    assert found == expected
    assert {result.finish_reason for result in found} == {"stop", "closed"}
    assert isinstance(found[0].value, Person)
    assert max(rows) == 5  # One row is all forced.
    assert len(rows) < sum(result.stats.model_passes for result in expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_equal_a_fresh_pass_as_rows_grow_retreat_join_and_leave(family):
    hf_model = random_model(num_hidden_layers=2, **FAMILIES[family]).hf_model
    context, rng = BatchContext(hf_model), random.Random(0)
    rows = {key: list(range(12)) for key in range(3)}
    for _ in range(25):
        rows = {
            key: rows.get(key, [])[: rng.choice([None, None, None, -3])]
            + rng.choices(range(200), k=rng.choice([1, 1, 1, 4]))
            for key in range(3)
            if key == 1 or rng.random() < 0.9
        }
        found = {}
        while len(found) < len(rows):
            found |= context.logits(rows)
        for key, scores in found.items():
            expected = hf_model(torch.tensor([rows[key]])).logits[0, -1]
            assert torch.allclose(scores, expected, atol=1e-3)


def test_a_long_list_goes_in_groups_and_keeps_its_order():
    model = random_model()
    generator = Generator(model, regex="[a-z]{4}", draft=None)
    digits = Grammar.from_regex("[0-9]{4}")
    expected = [generator(prompt) for prompt in PROMPTS[:5]]
    expected.append(Generator(model, grammar=digits)(PROMPTS[5]))
    rows = count_rows(model)
    assert generator.batch(PROMPTS, constraints=[None] * 5 + [digits], batch_size=2) == expected
    assert max(rows) == 2
    assert generator.batch([]) == []


def test_a_model_that_scales_by_the_longest_row_takes_its_rows_in_turn():
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 10_000.0}
    model = random_model(rope_parameters=rope)
    rows = count_rows(model)
    assert len(Generator(model, regex="[a-z]{4}").batch(PROMPTS[:2])) == 2
    assert max(rows) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"constraints": [None]}, "constraints: needs one entry for each of 2 prompts, not 1"),
        ({"constraints": {"regex": "a"}}, "constraints: must be a list"),
        ({"constraints": [None, {"type": "string"}]}, r"constraints\[1\]: must be a Grammar"),
        ({"constraints": [{"regex": "("}, None]}, r"constraints\[0\]"),
        ({"seed": [1, 2, 3]}, "seed: needs one entry"),
        ({"max_tokens": [5, -1]}, "max_tokens: must be an integer"),
        ({"seeds": [1, 2]}, "seeds: no such option"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_bad_arguments_are_named_before_any_pass(arguments, message):
    model = reciting("yes")
    with pytest.raises(GramrailError, match=message):
        Generator(model).batch(["Hi", "yes"], **arguments)
    assert model.hf_model.inputs == []
