"""Tools and reasoning under the other loops and entry points."""

from typing import Annotated

import pytest
import torch
from pydantic import AfterValidator, BaseModel

import gramrail
from gramrail import GramrailError, ToolCall
from toy_chats import HERMES, MAY_THINK, STRICT, chat_tokenizer, scripted
from toy_models import random_model

CALL = '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'


def now(): ...


def only_even(number):
    if number % 2:
        raise ValueError("is odd")
    return number


Even = Annotated[int, AfterValidator(only_even)]


def halve(number: Even): ...


class Count(BaseModel):
    count: Even


@pytest.mark.filterwarnings("ignore:an answer (is being|was) closed early")
@pytest.mark.parametrize("is_processor", [True, False])
def test_transformers_own_generate_reasons_and_calls(is_processor):
    tokenizer = chat_tokenizer(MAY_THINK)
    options = {"tools": [now], "tool_choice": "now", "reasoning": 3, "best_effort": True}
    if is_processor:
        hook = {"logits_processor": [gramrail.LogitsProcessor(tokenizer, **options)]}
    else:
        hook = {"custom_generate": gramrail.custom_generate(tokenizer, draft=None, **options)}
    prompt = torch.tensor([tokenizer.encode("user: Hi<|turn|>assistant:\n")])
    output = random_model(tokenizer).hf_model.generate(prompt, max_new_tokens=70, **hook)
    answer = output[0, prompt.shape[1] :].tolist()
    # Three tokens, the rest of a character, and the marker at a token a byte.
    assert "</think>" in tokenizer.decode(answer[: 3 + 3 + 8])
    reply = tokenizer.decode(answer).partition("</think>")[2]
    assert "".join(reply.removesuffix(tokenizer.eos_token).split()) == "".join(CALL.split())


@pytest.mark.parametrize("sampler", ["awrs", "smc", "beam"])
def test_other_samplers_reason_and_call(sampler):
    model = scripted(MAY_THINK, f"<think>so</think>{CALL}")
    options = {"tools": [now], "reasoning": True, "temperature": 0.05, "seed": 0}
    result = gramrail.generate("Hi", model, sampler=sampler, max_tokens=60, **options)
    assert (result.reasoning, result.tool_calls) == ("so", [ToolCall("now", {})])


def test_a_check_sees_the_answer_alone():
    seen = []

    def no_digits(text):
        seen.append(text)
        return not any(map(str.isdigit, text))

    model = scripted(MAY_THINK, "1 + 1</think>\ntwo")
    result = gramrail.generate("Hi", model, reasoning=True, check=no_digits, max_tokens=40)
    assert (result.reasoning, result.text) == ("1 + 1", "two")
    assert all("two".startswith(text) for text in seen)
    called = gramrail.generate(
        "Hi", scripted(HERMES, CALL), tools=[now], check=lambda text: not text
    )
    assert called.tool_calls == [ToolCall("now", {})]
    with pytest.raises(GramrailError, match="check: holds the answer"):
        gramrail.Generator(model, tools=[now], tool_choice="required", check=no_digits)


def test_validators_hold_for_arguments_and_for_the_answer_beside_them():
    options = {
        "tools": [halve],
        "schema": Count,
        "reasoning": True,
        "max_tokens": 90,
        "best_effort": True,
    }
    model = scripted(STRICT, 'so</think>{"name": "halve", "arguments": {"number": 7}}')
    result = gramrail.generate("Hi", model, parallel_tool_calls=False, **options)
    assert result.reasoning == "so" and result.tool_calls[0].arguments["number"] % 2 == 0
    result = gramrail.generate("Hi", scripted(STRICT, 'so</think>{"count": 7}'), **options)
    assert result.tool_calls == [] and result.value.count % 2 == 0
