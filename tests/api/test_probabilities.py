import enum
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator

from enumerable_model import enumerable_model
from global_law import chance_of, normalised, spellings
from gramrail import Generator, GramrailError
from toy_models import random_model

TABLE = enumerable_model((*'"ab12.trueflsn', "ab", "ue", '"a'))
TINY = random_model()


class Grade(enum.Enum):
    HIGH = "ab"
    LOW = "a"
    ONE = 1


def not_b(value):
    if value == "b":
        raise ValueError("no")
    return value[0]


def brute_force(prompt, texts):
    return normalised(
        {
            value: sum(chance_of(TABLE, prompt, tokens) for tokens in spellings(TABLE, text))
            for value, text in texts.items()
        }
    )


@pytest.mark.parametrize(
    ("schema", "texts"),
    [
        (Literal["b", "ab", "a"], {"b": '"b"', "ab": '"ab"', "a": '"a"'}),
        (Grade, {Grade.HIGH: '"ab"', Grade.LOW: '"a"', Grade.ONE: "1"}),
        (bool, {True: "true", False: "false"}),
        (Literal[12, 1] | None, {12: "12", 1: "1", None: "null"}),
        ({"enum": [1.2, 2, "a"], "type": "number"}, {1.2: "1.2", 2: "2"}),
        ({"type": "null"}, {None: "null"}),
        (
            {
                "anyOf": [{"$ref": "#/$defs/a"}, {"type": "boolean"}],
                "$defs": {"a": {"const": "a"}, "unused": {"const": "b"}},
            },
            {"a": '"a"', True: "true", False: "false"},
        ),
    ],
)
def test_a_listed_value_has_the_probability_of_its_text(schema, texts):
    found = Generator(TABLE, schema=schema, chat=False).probabilities("b")
    assert [(type(each), each) for each in found] == [(type(each), each) for each in texts]
    assert found == pytest.approx(brute_force("b", texts), rel=1e-3)


def test_validators_refuse_and_join_values():
    schema = Annotated[Literal["a", "ab", "b", "e"], AfterValidator(not_b)]
    truth = brute_force("b", {"a": '"a"', "ab": '"ab"', "e": '"e"'})
    found = Generator(TABLE, schema=schema, chat=False).probabilities("b")
    assert found == pytest.approx({"a": truth["a"] + truth["ab"], "e": truth["e"]}, rel=1e-3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"schema": {"enum": [1, True]}}, "1 and True are equal in Python"),
        ({"schema": {"enum": ["a", [1]]}}, r"\[1\] is unhashable"),
        ({"schema": Literal["a"] | int}, "lists all of its values"),
        ({"schema": {"properties": {"a": {"const": 1}}}}, "lists all of its values"),
        ({"schema": bool, "reasoning": True}, "no reasoning="),
        ({}, "choices="),
    ],
)
def test_what_gives_no_keys_is_refused(keywords, message):
    with pytest.raises(GramrailError, match=message):
        Generator(TINY, **keywords).probabilities("Well?")


def test_many_prompts_give_a_list_and_share_passes():
    source, prompts = Generator(TABLE, schema=bool, chat=False), ["a", "b", "ba", "12"]
    truths = [brute_force(each, {True: "true", False: "false"}) for each in prompts]
    assert source.probabilities(iter(prompts)) == [pytest.approx(t, rel=1e-3) for t in truths]

    passes = {}
    for size in (1, 4):
        model, calls = random_model(), []
        model.hf_model.get_input_embeddings().register_forward_hook(
            lambda *_, calls=calls: calls.append(1)
        )
        source = Generator(model, schema=bool)
        source.probabilities("warm up")
        calls.clear()
        source.probabilities(prompts, batch_size=size)
        passes[size] = len(calls)
    assert 0 < 2 * passes[4] < passes[1]


def test_messages_are_one_prompt_and_may_begin_the_value():
    source = Generator(TINY, schema=Literal["yes", "no", "né"])
    chat = [{"role": "user", "content": "Well?"}]
    begun = [*chat, {"role": "assistant", "content": '"n'}]
    plain, prefilled = source.probabilities(["Well?", begun])
    assert source.probabilities(chat) == pytest.approx(plain, rel=1e-3)
    assert prefilled["yes"] == 0 < prefilled["né"] and sum(prefilled.values()) == pytest.approx(1)
    assert source.probabilities([]) == []
    with pytest.raises(GramrailError, match=r"prompts\[1\]: must be text"):
        source.probabilities(["a", 7])
