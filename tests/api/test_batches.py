import dataclasses

import pytest

from gramrail import Generator, Grammar, GramrailError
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


@pytest.mark.parametrize("options", [{}, {"temperature": 1.5, "top_k": 20}])
def test_each_row_equals_its_own_call(options):
    model, budgets, seeds = random_model(), [25, 20, 9, 6, 12, 14], [1, 2, 3, 4, 5, 6]
    expected = [
        Generator(model, draft=None, **constraint)(
            prompt, max_tokens=budget, best_effort=True, seed=seed, **options
        )
        for prompt, constraint, budget, seed in zip(
            PROMPTS, CONSTRAINTS, budgets, seeds, strict=True
        )
    ]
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


def test_a_long_list_goes_in_groups_and_keeps_its_order():
    model = random_model()
    generator = Generator(model, regex="[a-z]{4}", draft=None)
    digits = Grammar.from_regex("[0-9]{4}")
    expected = [generator(prompt) for prompt in PROMPTS[:5]]
    expected.append(Generator(model, grammar=digits)(PROMPTS[5]))
    assert generator.batch(PROMPTS, constraints=[None] * 5 + [digits], batch_size=2) == expected
    assert generator.batch([]) == []


def test_a_model_that_scales_by_the_longest_row_takes_its_rows_in_turn():
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 10_000.0}
    model = random_model(rope_parameters=rope)
    generator = Generator(model, regex="[a-z]{4}", draft=None)
    assert generator.batch(PROMPTS[:2]) == list(map(generator, PROMPTS[:2]))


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
