import dataclasses
import datetime
import enum
import json
from typing import Annotated, Literal

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field

import gramrail
from gramrail import GramrailError, LimitError, Limits
from gramrail.sampler.checking.json_values import values_of
from gramrail.sampler.checking.validators import validators_of
from toy_models import byte_level_tokenizer, continuing, function_model, random_model, reciting


def must(test):
    def validate(value):
        if not test(value):
            raise ValueError(f"{value!r} will not do")
        return value

    return AfterValidator(validate)


Even = Annotated[int, must(lambda number: number % 2 == 0)]


class Early(BaseModel):
    number: Even
    words: list[str]


class Ordered(BaseModel):
    start: int
    end: int

    @pydantic.model_validator(mode="after")
    def _in_order(self):
        assert self.end > self.start > 0
        return self


class Strict(BaseModel):
    name: Annotated[str, must(str.isupper)]
    mail: Annotated[str, must(lambda text: "@" in text)]
    number: Annotated[int, must(lambda number: number % 7 == 3)]


@dataclasses.dataclass
class Positive:
    number: int

    def __post_init__(self):
        if self.number <= 0:
            raise ValueError("must be positive")


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: Even


class Dog(BaseModel):
    kind: Literal["dog"]
    type: enum.Enum("Size", ["small", "large"])
    default: dict[str, list[float | None]] = Field(default_factory=dict)


def preferring(*answers):
    """A model that keeps to the first of these that its text is a start of."""
    models = [reciting(answer).hf_model.score for answer in answers]
    return function_model(
        lambda ids: [
            max(each - 8 * rank for rank, each in enumerate(scores))
            for scores in zip(*(score(ids) for score in models), strict=True)
        ],
        byte_level_tokenizer(),
    )


def test_a_valid_answer_is_validated_once_and_nothing_else_is():
    seen = []

    class Noted(BaseModel):
        name: Annotated[str, must(lambda name: not seen.append(name))]

    result = gramrail.generate("Hi", reciting('{"name": "Ada"}'), schema=Noted)
    assert (result.value.name, seen, result.guarantee) == ("Ada", ["Ada"], "valid")


def test_only_the_refused_value_is_chosen_again_however_early_it_lies():
    words = ["hello", "world", "the answer is here"] * 2
    answers = [json.dumps({"number": number, "words": words}) for number in (3, 5, 7, 8)]
    stream = gramrail.stream("Hi", preferring(*answers), schema=Early, best_effort=True)
    assert "".join(stream) == stream.result.text == answers[-1]
    alone = gramrail.generate("Hi", reciting(answers[-1]), schema=Early)
    assert stream.result.stats.model_passes < 2 * alone.stats.model_passes + 12
    assert stream.result.finish_reason == "closed"


@pytest.mark.parametrize(
    ("schema", "first", "second"),
    [
        (Ordered, '{"start": 5, "end": 3}', '{"start": 5, "end": 7}'),
        (list[Cat | Dog], '[{"kind": "cat", "lives": 9}]', '[{"kind": "cat", "lives": 8}]'),
        (dict[Annotated[str, must(str.islower)], int], '{"a": 1, "B": 2}', '{"a": 1, "c": 2}'),
        (tuple[str, Even], '["é日", 1]', '["é日", 2]'),
        (Positive, '{"number": 0}', '{"number": 4}'),
        (Even, "3", "6"),
    ],
)
def test_the_models_next_choice_is_taken(schema, first, second):
    assert (
        gramrail.generate(
            "Hi", preferring(first, second), schema=schema, max_tokens=30, best_effort=True
        ).text
        == second
    )


@pytest.mark.parametrize(("schema", "temperature"), [(Strict, 0), (Ordered, 1)])
def test_a_model_that_rambles_still_gives_a_value(schema, temperature):
    options = {
        "max_tokens": 30,
        "best_effort": True,
        "temperature": temperature,
        "seed": 0,
        "draft": None,
    }
    result = gramrail.generate("Hi", random_model(), schema=schema, **options)
    assert schema.model_validate_json(result.text) == result.value and len(result.tokens) <= 30


def test_the_rows_of_a_batch_are_validated():
    generator = gramrail.Generator(random_model(), schema=Even)
    results = generator.batch(["yes", "no", "hello"], max_tokens=3, best_effort=True)
    assert [int(result.text) % 2 for result in results] == [0, 0, 0]


def test_a_completion_is_validated():
    model = continuing('{"number": 3, "words": []}')
    sides = '{"number": ', ', "words": []}'
    for budget in (1, 20):
        with pytest.raises(gramrail.OutputError, match="3 will not do"):
            gramrail.complete(*sides, schema=Early, model=model, max_tokens=budget)
    result = gramrail.complete(*sides, schema=Early, model=model, max_tokens=2, best_effort=True)
    assert result.value.number % 2 == 0


def test_a_validator_that_refuses_all_is_quoted_at_the_limit():
    schema, limits = Annotated[int, must(lambda number: False)], Limits(check_attempts=3)
    with pytest.raises(LimitError, match=r"check_attempts \(3\).*will not do"):
        gramrail.generate(
            "Hi", reciting("3"), schema=schema, limits=limits, max_tokens=4, best_effort=True
        )


def test_a_validator_that_breaks_is_reported():
    with pytest.raises(GramrailError, match="raised ZeroDivisionError"):
        gramrail.generate("Hi", reciting("0"), schema=Annotated[int, must(lambda n: 1 / n)])


def test_a_refused_prefill_is_reported_at_once():
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": '{"number": 3,'},
    ]
    with pytest.raises(GramrailError, match=r"given start.*number: .*3 will not do"):
        gramrail.generate(
            messages, reciting('{"number": 3, "words": []}'), schema=Early, best_effort=True
        )


@pytest.mark.parametrize("schema", [Dog, list[int], Annotated[str, Field(max_length=3)]])
def test_a_type_without_validators_has_no_check(schema):
    assert validators_of(schema) == ()


@pytest.mark.parametrize(
    "loosened",
    [Field(json_schema_extra={"type": "number"}), pydantic.WithJsonSchema({"type": "number"})],
)
def test_a_json_schema_that_allows_more_than_its_type_still_gives_a_value(loosened):
    schema = list[Annotated[int, loosened]]
    model = preferring("[1.5]", "[1]")
    assert gramrail.generate("Hi", model, schema=schema, max_tokens=12, best_effort=True).value == [
        1
    ]


def test_pydantics_own_checks_hold_and_the_text_still_streams():
    class Trip(BaseModel):
        name: str
        time: Annotated[datetime.timedelta, Field(lt=datetime.timedelta(days=5))]

    answers = [json.dumps({"name": "hello world", "time": time}) for time in ("P9D", "P2D")]
    stream = gramrail.stream("Hi", preferring(*answers), schema=Trip, best_effort=True)
    pieces = list(stream)
    assert "".join(pieces) == answers[1] and len(pieces) > 3 and stream.result.value.time.days == 2


JSON = st.recursive(
    st.none() | st.integers() | st.text('a"\\:,]{é', max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a"},', max_size=2), inner),
    max_leaves=6,
)


@settings(max_examples=25)
@given(JSON, st.sampled_from([None, 1]))
def test_each_value_of_a_document_is_found_at_its_path(document, indent):
    text = json.dumps(document, indent=indent)

    def walk(value, path=()):
        yield path, value
        inner = enumerate(value) if isinstance(value, list) else ()
        for step, member in value.items() if isinstance(value, dict) else inner:
            yield from walk(member, (*path, step))

    found = [(each.path, json.loads(text[each.start : each.end])) for each in values_of(text)]
    assert found == list(walk(document))
