"""Each way of calling tools, against what its template renders."""

import json
import pickle
import random
from typing import Annotated

import jsonschema
import pytest
import torch
from pydantic import AfterValidator

import gramrail
import toy_formats as toys
from gramrail import Matcher, OutputError, ToolCall
from gramrail.automata import byte_vocabulary
from gramrail.calls.constraints import resolve_constraint
from gramrail.calls.turns import Turn
from toy_chats import FOREIGN, HERMES, chat_tokenizer, scripted
from toy_formats import ALL, PARAMETERS, STOP, TOOLS, TRIP, closed, model_for, rendered
from toy_models import random_model

EVERY_FORMAT = pytest.mark.parametrize("template", ALL.values(), ids=ALL)
NOT_JSON = pytest.mark.parametrize("template", toys.OTHERWISE.values(), ids=toys.OTHERWISE)


def turn_for(template, parameters):
    tools, tokenizer = [{"name": "f", "parameters": parameters}], chat_tokenizer(template)
    given = resolve_constraint(tools=tools, tool_choice="f")
    return Turn(given, tokenizer, [tokenizer.eos_token_id])


@EVERY_FORMAT
def test_a_model_writes_calls_as_its_template_does(template):
    calls = [TRIP] if template is toys.CHANNELS else [TRIP, ("trip_home", {})]
    stream = gramrail.stream("Hi", model_for(template, calls), tools=TOOLS, draft=None)
    pieces, result = list(stream), stream.result
    assert result.tool_calls == [ToolCall(*each) for each in calls]
    assert result.text == "".join(pieces) == rendered(template, calls).removeprefix(">>>")
    assert pickle.loads(pickle.dumps(result)).tool_calls == result.tool_calls
    values = [piece.value for piece in pieces if piece.value]
    assert values[-1] == result.tool_calls
    assert [each.id for each in values[-1]] == [each.id for each in result.tool_calls]
    cities = [calls[0].arguments.get("city", "") for calls in values]
    assert "Å" in cities and all(map(TRIP[1]["city"].startswith, cities))
    fields = result.fields
    assert fields["/0/arguments/days"].text == "3"
    assert fields["/0/arguments/stops/0/at"].text.strip("<|>\"'") == "7"
    assert {field.source for field in fields.values()} == {"model"}
    assert fields["/0/arguments/days"].probability > 0.5


@EVERY_FORMAT
def test_an_answer_beside_tools_loses_its_markup(template):
    model = model_for(template, [], content='{"at": "x"}')
    for options, value in [({}, '{"at": "x"}'), ({"schema": STOP}, {"at": "x"})]:
        stream = gramrail.stream("Hi", model, tools=TOOLS, draft=None, **options)
        pieces = list(stream)
        assert "".join(pieces) == stream.result.text == '{"at": "x"}'
        assert (pieces[-1].value, stream.result.value) == (value, value)


@pytest.mark.parametrize("name", ["ids", "addressed", "tags", "python"])
def test_prose_may_come_before_the_calls(name):
    model = model_for(ALL[name], [("trip_home", {})], content="Let me > see <")
    stream = gramrail.stream("Hi", model, tools=TOOLS, draft=None)
    assert "Let me > see" in [piece.value for piece in stream]
    assert stream.result.tool_calls == [ToolCall("trip_home", {})]
    assert stream.result.text.startswith("Let me")


@pytest.mark.parametrize(
    ("template", "reply"),
    [
        (
            toys.CHANNELS,
            '<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"a": "b"}',
        ),
        (toys.WITH_IDS, '<|calls|>f[ARGS]{"a": "b"}'),
        (toys.PYTHON, '<|call|>[f(a="\\x62")]<|done|>'),
        (
            toys.TAGS,
            "<tool_call>\n<function=f>\n<parameter=a>\nb</parameter>\n</function>\n</tool_call>",
        ),
    ],
    ids=["channels", "ids", "python", "tags"],
)
def test_a_model_may_spell_a_call_in_its_usual_way(template, reply):
    turn = turn_for(template, {"properties": {"a": {"type": "string"}}})
    assert turn.constraint.parse(reply) == [ToolCall("f", {"a": "b"})]


TREE = {
    "properties": {
        "n": {"type": "integer", "minimum": 3, "maximum": 40},
        "kids": {"type": "array", "items": {"$ref": "#"}, "maxItems": 2},
    },
    "required": ["n"],
    "type": "object",
}
MIXED = {
    "properties": {
        "code": {"type": "string", "pattern": "^[A-C]{2}'?$"},
        "note": {"type": ["string", "null"], "minLength": 5, "maxLength": 6},
        "unit": {"enum": ["a b", 'c"', 2.5, True]},
        "pair": {
            "type": "array",
            "prefixItems": [{"type": "boolean"}, {"const": "x"}],
            "items": False,
            "minItems": 1,
        },
        "map": {"type": "object", "additionalProperties": {"type": "integer"}, "minProperties": 1},
    },
    "dependentRequired": {"code": ["unit"]},
    "minProperties": 2,
    "maxProperties": 3,
}
EITHER = {
    "oneOf": [
        {
            "properties": {"kind": {"const": "a"}, "x": {"type": "integer"}},
            "required": ["kind", "x"],
        },
        {"properties": {"kind": {"const": "b"}, "x": {"type": "boolean"}}, "required": ["kind"]},
    ]
}
CASES = [
    (
        TREE,
        {"kids": [{"n": 4}, {"kids": [{"n": 40}], "n": 5}], "n": 3},
        [{"n": 2}, {"kids": [{"n": 41}], "n": 3}, {}],
    ),
    (
        MIXED,
        {"unit": 'c"', "code": "AB", "map": {"k": 1}},
        [{"code": "AB", "note": "12345"}, {"note": "abc", "unit": True}, {"unit": 2.5}],
    ),
    (
        EITHER,
        {"x": True, "kind": "b"},
        [{"kind": "a", "x": True}, {"kind": "a"}, {"kind": "b", "y": 1}],
    ),
]


@NOT_JSON
@pytest.mark.parametrize(("schema", "valid", "invalid"), CASES, ids=["tree", "mixed", "either"])
def test_arguments_are_held_to_their_schema(template, schema, valid, invalid):
    constraint, rng = turn_for(template, schema).constraint, random.Random(0)
    assert constraint.parse(rendered(template, [("f", valid)])) == [ToolCall("f", valid)]
    assert not any(
        constraint.grammar.accepts(rendered(template, [("f", each)])) for each in invalid
    )
    for _ in range(6):
        matcher, text = Matcher(constraint.grammar, byte_vocabulary()), b""
        for _ in range(rng.randrange(25)):
            plain = [byte for byte in matcher.next_bytes() if byte < 128]
            step = matcher.forced_bytes() or bytes(rng.sample(plain, min(len(plain), 1)))
            text += step[: matcher.advance_bytes(step)]
        text += matcher.completion()
        assert constraint.grammar.accepts(text)
        (call,) = constraint.parse(text.decode())
        jsonschema.validate(call.arguments, schema)


def test_a_bare_value_is_a_string_only_if_it_can_be_nothing_else():
    turn = turn_for(toys.TAGS, {"properties": {"a": {"type": ["string", "integer", "null"]}}})
    for written, value in [
        ("12", 12),
        ("12 kg", "12 kg"),
        ("None", None),
        ("true", "true"),
        ("", ""),
    ]:
        reply = rendered(toys.TAGS, [("f", {"a": written})])
        assert turn.constraint.parse(reply)[0].arguments == {"a": value}


def test_a_repeat_that_the_grammar_cannot_see_raises():
    items = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
    tools = [{"name": "f", "parameters": {"properties": {"a": items}}}]
    with pytest.raises(OutputError, match="may repeat"):
        gramrail.generate("Hi", model_for(toys.PYTHON, [("f", {"a": [1, 1]})]), tools=tools)


def only_even(number):
    if number % 2:
        raise ValueError("is odd")
    return number


def halve(note: str, number: Annotated[int, AfterValidator(only_even)]): ...


@pytest.mark.parametrize("name", ["ids", "tags", "python", "gemma"])
def test_validators_and_grounding_hold_in_any_format(name):
    def call(note, number, **options):
        model = model_for(ALL[name], [("halve", {"note": note, "number": number})])
        generator = gramrail.Generator(model, tools=[halve], draft=None, max_tokens=90)
        return (
            generator("Go to Oslo\n<now>", tool_choice="halve", **options).tool_calls[0].arguments
        )

    with pytest.raises(OutputError, match="is odd"):
        call("a", 7)
    assert call("a", 7, best_effort=True)["number"] % 2 == 0
    assert call("Oslo\n<now>", 2, grounded=True) == {"note": "Oslo\n<now>", "number": 2}
    for wish in ("Osl", "Rome"):
        assert call(wish, 2, grounded=True, best_effort=True)["note"] not in ("Osl", "Rome")


@pytest.mark.parametrize("name", ["ids", "bracketed", "channels"])
def test_json_arguments_are_mended_in_any_wrapper(name):
    calls = [("pay", {"sum": 777})] * (1 if name == "channels" else 2)
    model = scripted(ALL[name], rendered(ALL[name], calls).replace("777", "12,500"))
    tools = [{"name": "pay", "parameters": {"properties": {"sum": {"type": "integer"}}}}]
    result = gramrail.generate("Pay 12,500", model, tools=tools, draft=None)
    assert result.tool_calls == [ToolCall("pay", {"sum": 12500})] * len(calls)


BILL = {
    "properties": {
        "sum": {"type": "integer", "maximum": 20000},
        "day": {"type": "string", "format": "date"},
        "tip": {"type": "integer"},
        "how": {"enum": ["by card", "cash"]},
    },
    "required": ["sum"],
}


@NOT_JSON
def test_other_arguments_are_read_as_the_model_spells_them(template):
    def stream(total, **more):
        reply = rendered(template, [("pay", {"sum": 777, **more})]).replace("777", total)
        model = scripted(template, closed(template) + reply)
        tools = [{"name": "pay", "parameters": BILL}]
        return gramrail.stream("Pay 12,500 of 25000", model, tools=tools, draft=None)

    mended = stream("12,500", day="12 May 2023", tip=None, how="By Card")
    text, result = "".join(mended), mended.result
    assert result.tool_calls[0].arguments == {"sum": 12500, "day": "2023-05-12", "how": "by card"}
    assert text == result.text
    assert {field.source for field in result.fields.values()} == {"respelled"}
    with pytest.raises(OutputError, match=r"^/0/arguments/sum: the model read 25000"):
        list(stream("25000"))


@pytest.mark.parametrize("template", [toys.TAGS, toys.GEMMA], ids=["tags", "gemma"])
def test_transformers_own_loop_and_batches_write_valid_calls(template):
    tokenizer, options = chat_tokenizer(template), {"tools": TOOLS[:1], "best_effort": True}
    model = random_model(tokenizer)
    prompt = torch.tensor([tokenizer.encode("Hi")])
    processor = gramrail.LogitsProcessor(tokenizer, tool_choice="trip", **options)
    output = model.hf_model.generate(prompt, max_new_tokens=70, logits_processor=[processor])
    text = tokenizer.decode(output[0, prompt.shape[1] :]).removesuffix(tokenizer.eos_token)
    calls = turn_for(template, PARAMETERS).constraint.parse(text.replace("trip", "f", 1))
    generator = gramrail.Generator(model, draft=None, max_tokens=70, temperature=1, **options)
    results = generator.batch(["Hi"] * 2, tool_choice=["trip", "none"], seed=[0, 1])
    assert [len(each.tool_calls) for each in results] == [1, 0]
    for call in (*calls, *results[0].tool_calls):
        jsonschema.validate(call.arguments, PARAMETERS)


def test_a_format_that_is_not_understood_gives_way_with_a_warning(recwarn):
    gramrail.Generator(scripted(HERMES, ""), tools=TOOLS)
    assert not recwarn
    model = scripted(FOREIGN, json.dumps({"name": "trip_home", "arguments": {}}))
    with pytest.warns(UserWarning, match="not understood"):
        assert gramrail.generate("Hi", model, tools=TOOLS).tool_calls == [ToolCall("trip_home", {})]
