import datetime
import json
import os
import pickle
import sys

import jsonschema
import pytest

import gramrail
from gramrail import GramrailError, ToolCall
from gramrail.cli import main
from toy_chats import FOREIGN, HERMES, LLAMA, MAY_THINK, STRICT, chat_tokenizer, scripted, shown
from toy_formats import TAGS
from toy_models import random_model

pytestmark = pytest.mark.filterwarnings("ignore:the chat template's way")


def weather(city: str, day: datetime.date | None = None):
    """Give the forecast."""


def now(): ...


TOOLS = [weather, now]
OSLO = '{"name": "weather", "arguments": {"city": "O}{</tool_call>", "day": "2024-05-17"}}'
NOW = '{"name": "now", "arguments": {}}'
CALLS = [
    ToolCall("weather", {"city": "O}{</tool_call>", "day": datetime.date(2024, 5, 17)}),
    ToolCall("now", {}),
]
TAGGED = f"<tool_call>\n{OSLO}\n</tool_call>\n<tool_call>\n{NOW}\n</tool_call>"
REPLIES = {
    HERMES: TAGGED,
    LLAMA: f"{OSLO}; {NOW}".replace("arguments", "parameters"),
    STRICT: f"[{OSLO}, {NOW}]",
    FOREIGN: f"[{OSLO}, {NOW}]",
}
TEMPLATES = pytest.mark.parametrize("template", REPLIES, ids=["hermes", "llama", "none", "foreign"])
FORMATS = pytest.mark.parametrize(
    "template", [HERMES, LLAMA, STRICT], ids=["hermes", "llama", "none"]
)
NAMED = {"properties": {"name": {"type": "string"}}, "required": ["name"]}


@TEMPLATES
@pytest.mark.parametrize("options", [{}, {"tool_choice": "required"}, {"schema": NAMED}])
def test_calls_are_written_in_the_templates_format_and_come_back_typed(template, options):
    model = scripted(template, REPLIES[template])
    stream = gramrail.stream("Hi", model, tools=TOOLS, **options)
    pieces, result = list(stream), stream.result
    assert result.tool_calls == result.value == CALLS
    assert result.text == "".join(pieces) == REPLIES[template]
    assert pickle.loads(pickle.dumps(result)).tool_calls == CALLS
    assert shown(model).count("Give the forecast.") == 1
    assert ("You can call these tools" in shown(model)) == (template in (STRICT, FOREIGN))
    values = [piece.value for piece in pieces]
    assert all(isinstance(value, list) for value in values if value)
    assert [ToolCall("weather", {"city": "O}"})] in values
    assert values[-1] == [ToolCall("weather", json.loads(OSLO)["arguments"]), CALLS[1]]


@pytest.mark.parametrize("special", [True, False])
def test_prose_may_come_before_tagged_calls(special):
    model = scripted(HERMES, f"A {{look}} <to\n{TAGGED}\n", special)
    stream = gramrail.stream("Hi", model, tools=TOOLS)
    prose = [piece.value for piece in stream if isinstance(piece.value, str)]
    assert (stream.result.tool_calls, prose[-1]) == (CALLS, "A {look} <to\n")
    assert stream.result.tokens.count(model.tokenizer.convert_tokens_to_ids("<tool_call>")) == 2


def test_llama_may_announce_a_call_with_its_special_token():
    model = scripted(LLAMA, "<|python_tag|>" + REPLIES[LLAMA])
    result = gramrail.generate("Hi", model, tools=TOOLS)
    assert result.tool_calls == CALLS
    assert result.tokens[0] == model.tokenizer.convert_tokens_to_ids("<|python_tag|>")


def test_a_forced_call_is_spelt_as_the_tokenizer_would():
    model = scripted(HERMES, "")
    result = gramrail.generate("Hi", model, tools=TOOLS, tool_choice="now")
    assert result.tokens == model.tokenizer.encode(f"<tool_call>\n{NOW}\n</tool_call>")
    tight = gramrail.generate(
        "Hi", model, tools=[now], tool_choice="required", max_tokens=len(result.tokens)
    )
    assert tight.tokens == result.tokens


@TEMPLATES
def test_a_reply_without_calls_is_the_answer(template):
    result = gramrail.generate("Hi", scripted(template, "[1] Sun {}"), tools=TOOLS)
    assert (result.tool_calls, result.value) == ([], "[1] Sun {}")
    stream = gramrail.stream("Hi", scripted(template, '{"name": "now"}'), tools=TOOLS, schema=NAMED)
    assert list(stream)[-1].value == stream.result.value == {"name": "now"}
    assert stream.result.tool_calls == []


@FORMATS
def test_the_choice_holds_against_a_model_that_wants_otherwise(template):
    def names(reply, **options):
        model = scripted(template, reply)
        result = gramrail.generate(
            "Hi", model, tools=TOOLS, max_tokens=90, best_effort=True, **options
        )
        return [call.name for call in result.tool_calls]

    assert names(REPLIES[template], tool_choice="none") == []
    assert names(REPLIES[template], parallel_tool_calls=False) == ["weather"]
    assert names(REPLIES[template], tool_choice="weather") == ["weather"]
    assert names("No.", tool_choice={"type": "function", "function": {"name": "now"}}) == ["now"]
    assert set(names(REPLIES[template].replace("weather", "nope"))) == {"now"}


@FORMATS
def test_a_random_model_makes_valid_calls_within_its_budget(template):
    schema = {"properties": {"n": {"type": "integer", "minimum": 7}}, "required": ["n"]}
    tools = [{"name": name, "parameters": schema} for name in ("a", 'b"é')]
    model = random_model(chat_tokenizer(template))
    generator = gramrail.Generator(model, tools=tools, tool_choice="required", draft=None)
    for result in generator.batch(
        ["Hi"] * 3, max_tokens=[45, 50, 60], best_effort=True, temperature=1, seed=[0, 1, 2]
    ):
        assert result.tool_calls and len(result.tokens) <= 60
        for call in result.tool_calls:
            assert call.name in ("a", 'b"é')
            jsonschema.validate(call.arguments, schema)


def test_reasoning_comes_before_calls():
    model = scripted(MAY_THINK, f"<think>Use <tool_call>?</think>\n\n{TAGGED}")
    result = gramrail.generate("Hi", model, tools=TOOLS, reasoning=True)
    assert (result.reasoning, result.text, result.value) == ("Use <tool_call>?", TAGGED, CALLS)


HISTORY = [
    {"role": "user", "content": "Hi"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            CALLS[0],
            {"id": "7", "type": "function", "function": {"name": "now", "arguments": '{"z": 1}'}},
        ],
    },
    {"role": "tool", "content": {"sky": "clear"}},
    {"role": "tool", "tool_call_id": "7", "content": "noon"},
]


@TEMPLATES
@pytest.mark.parametrize("options", [{"tools": TOOLS}, {}, {"chat": False}])
def test_earlier_calls_and_results_reach_the_model(template, options):
    model = scripted(template, "")
    gramrail.generate(HISTORY, model, max_tokens=1, **options)
    text = shown(model).replace("'", '"')
    parts = ['"day": "2024-05-17"', '{"z": 1}', '{"sky": "clear"}', "noon"]
    if template is LLAMA and "chat" not in options:  # Each call is followed by its result.
        parts[1:3] = parts[2:0:-1]
    assert sorted(parts, key=text.index) == parts
    if template is STRICT:
        assert "Result of now: noon" in text


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        (HISTORY[:2], r"prompt\[1\]: the calls of the last message need their results"),
        ([{"role": "assistant", "tool_calls": [{}]}], r"tool_calls\[0\]: a tool call is"),
        ([{"role": "assistant", "tool_calls": [{"name": "f", "arguments": "{"}]}], "JSON object"),
        ([{"role": "tool", "content": object()}], "cannot be written as JSON"),
    ],
)
def test_a_bad_conversation_is_named(messages, message):
    with pytest.raises(GramrailError, match=message):
        gramrail.generate(messages, "no/such-model", tools=TOOLS)


@pytest.mark.parametrize("template", [MAY_THINK, TAGS], ids=["json", "tags"])
def test_the_command_prints_calls_as_json(template, tmp_path, monkeypatch, capsys):
    model = random_model(chat_tokenizer(template))
    model.hf_model.save_pretrained(tmp_path)
    model.tokenizer.save_pretrained(tmp_path)
    (tools := tmp_path / "tools.yaml").write_text("- name: now\n- name: later\n")
    flags = [
        "--tools",
        tools,
        "--tool-choice",
        "later",
        "--reasoning",
        3,
        "--reasoning",
        "</think>",
    ]
    command = ["gramrail", "generate", "Hi", "--model", tmp_path, "--draft", "none", *flags]
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(sys, "argv", list(map(str, command)))
    with pytest.raises(SystemExit) as end:
        main()
    assert not end.value.code
    assert json.loads(capsys.readouterr().out) == [{"name": "later", "arguments": {}}]
