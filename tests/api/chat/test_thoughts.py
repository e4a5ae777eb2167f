"""Each way of thinking, against what its template renders."""

import pytest
import torch

import gramrail
import toy_formats as toys
from gramrail import ToolCall
from toy_chats import MUST_THINK, REPLY, chat_tokenizer, scripted, shown
from toy_formats import rendered
from toy_models import random_model

PARTS = [{"type": "thinking", "thinking": "So."}, {"type": "text", "text": "42"}]
THOUGHTFUL = {
    "open": (toys.TAGS, rendered(toys.TAGS, content="42", thinking="So.")),
    "channels": (toys.CHANNELS, rendered(toys.CHANNELS, content="42", thinking="So.")),
    "bracketed": (toys.BRACKETED, rendered(toys.BRACKETED, content="42", thinking="So.")),
    "parts": (toys.IN_PARTS, rendered(toys.IN_PARTS, content=PARTS)),
    "shown with calls": (toys.GEMMA, "<|channel|>thought\nSo.\n<|over|>42"),
}


@pytest.mark.parametrize(("template", "reply"), THOUGHTFUL.values(), ids=THOUGHTFUL)
def test_a_model_thinks_in_its_own_markers(template, reply):
    model = scripted(template, reply)
    stream = gramrail.stream("Hi", model, schema=int, reasoning=True, draft=None)
    pieces, result = list(stream), stream.result
    assert (result.reasoning, result.value, "".join(pieces)) == ("So.", 42, "42")
    assert result.fields[""].text == "42"
    assert shown(model).partition(REPLY)[0] == "user: Hi<|turn|>"
    assert reply.endswith(model.tokenizer.decode(result.tokens))


@pytest.mark.parametrize(
    ("template", "lead"),
    [
        (MUST_THINK, "<think>\n</think>\n\n"),
        (toys.TAGS, "<think>\n\n</think>\n\n"),
        (toys.CHANNELS, "<|channel|>final<|message|>"),
        (toys.ADDRESSED, ">>>all\n"),
        (toys.BRACKETED, "<|text|>"),
        (toys.GEMMA, "<|channel|>thought\n<|over|>"),
    ],
    ids=["open", "open and shown", "channels", "addressed", "bracketed", "closed"],
)
def test_without_reasoning_the_prompt_leads_up_to_the_answer(template, lead):
    generator = gramrail.Generator(scripted(template, f"{lead}no"), choices=["yes", "no"])
    assert generator.render("Hi").endswith(REPLY + lead)
    assert generator("Hi").text == "no"
    assert generator.probabilities("Hi")["no"] > 0.9


def test_an_answer_may_end_in_its_closing_tag():
    model = scripted(toys.BRACKETED, "<|text|>4 <<|over|>")
    stream = gramrail.stream("Hi", model, draft=None)
    assert "".join(stream) == stream.result.text == "4 <"
    assert stream.result.tokens[-1] == model.tokenizer.convert_tokens_to_ids("<|over|>")
    prefilled = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "4"}]
    assert gramrail.generate(prefilled, model, regex=r"\d <+").text == "4 <"


@pytest.mark.parametrize("name", ["channels", "bracketed", "tags", "gemma"])
def test_a_thought_comes_before_a_call(name):
    template = toys.ALL[name]
    model = scripted(template, rendered(template, [("now", {})], thinking="So."))
    result = gramrail.generate("Hi", model, tools=[{"name": "now"}], reasoning=True, draft=None)
    assert (result.reasoning, result.tool_calls) == ("So.", [ToolCall("now", {})])


def test_a_spent_budget_and_a_prefill_keep_the_channels_whole():
    model = random_model(chat_tokenizer(toys.CHANNELS))
    result = gramrail.generate("Hi", model, regex="1", reasoning=0, draft=None)
    assert result.tokens == model.tokenizer.encode(
        rendered(toys.CHANNELS, content="1", thinking="?").replace("?", "")
    )
    prefilled = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "So"}]
    model = scripted(*THOUGHTFUL["channels"])
    assert gramrail.generate(prefilled, model, schema=int, reasoning=True).reasoning == "So."


@pytest.mark.parametrize("template", [toys.TAGS, toys.CHANNELS], ids=["open", "channels"])
def test_a_processor_warns_of_a_prompt_that_expects_no_answer(template, recwarn):
    tokenizer = chat_tokenizer(template)
    model = random_model(tokenizer)

    def generate(prompt):
        processor = gramrail.LogitsProcessor(tokenizer, regex="1")
        ids = torch.tensor([tokenizer.encode(prompt)])
        model.hf_model.generate(ids, max_new_tokens=3, logits_processor=[processor])

    generate(gramrail.Generator(model).render("Hi"))
    assert not [each for each in recwarn if "does not expect" in str(each.message)]
    asked = [{"role": "user", "content": "Hi"}]
    with pytest.warns(UserWarning, match="does not expect its answer: add"):
        generate(tokenizer.apply_chat_template(asked, tokenize=False, add_generation_prompt=True))
