"""Calls' ids, histories that hold calls, and the choice of tool in each call."""

import enum

import pytest
from pydantic import BaseModel

import gramrail
import toy_formats as toys
from gramrail import GramrailError, ToolCall
from toy_chats import HERMES, scripted, shown
from toy_formats import ALL, TOOLS, TRIP, model_for, rendered


def test_each_call_has_a_tool_choice_of_its_own():
    model = model_for(toys.PYTHON, [TRIP, ("trip_home", {})])
    generator = gramrail.Generator(model, tools=TOOLS, tool_choice="none", draft=None)
    assert len(generator("Hi", tool_choice="auto").tool_calls) == 2
    assert generator.stream("Hi", tool_choice="trip").result.tool_calls == [ToolCall(*TRIP)]
    assert generator("Hi", max_tokens=3).tool_calls == []
    assert "trip" in generator.render("Hi", tool_choice="auto") and "trip" not in generator.render(
        "Hi"
    )
    with pytest.raises(GramrailError, match=r"^tool_choice: must be .*trip_home"):
        generator("Hi", tool_choice="nope")
    with pytest.raises(GramrailError, match=r"^tool_choice: needs tools"):
        gramrail.Generator(model)("Hi", tool_choice="auto")


@pytest.mark.parametrize("template", ALL.values(), ids=ALL)
def test_a_history_of_our_own_calls_is_rendered_by_the_template(template):
    calls = [ToolCall(*TRIP), ToolCall("trip_home", {})]
    results = [
        {"role": "tool", "name": "trip_home", "content": "B"},
        {"role": "tool", "content": "A"},
    ]
    history = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": calls},
        *results,
    ]
    text = gramrail.Generator(scripted(template, ""), tools=TOOLS).render(history)
    ids = (
        ["functions.trip:0", "functions.trip_home:1"]
        if template is toys.NAMED_IDS
        else ["call00000", "call00001"]
    )
    assert rendered(template, [TRIP]).replace("abcdefgh0", ids[0])[:-12] in text
    assert f"tool {ids[0]}: A" in text and f"tool {ids[1]}: B" in text


def test_ids_are_distinct_repeatable_and_fit_the_template():
    model = model_for(toys.WITH_IDS, [("trip_home", {})] * 2)
    generator = gramrail.Generator(model, tools=TOOLS, draft=None)
    first, again, other = (generator(prompt).tool_calls for prompt in ("Hi", "Hi", "Ho"))
    assert [each.id for each in first] == [each.id for each in again]
    assert len({each.id for each in first + other}) == 4
    foreign = {"id": "call_from_another_api", "function": {"name": "trip_home", "arguments": "{}"}}
    history = [
        {"role": "assistant", "tool_calls": [first[0], foreign]},
        {"role": "tool", "tool_call_id": foreign["id"], "content": "B"},
        {"role": "tool", "tool_call_id": first[0].id, "content": "A"},
    ]
    assert f"tool {first[0].id}: A<|turn|>tool call00001: B" in generator.render(history)
    assert foreign["id"] in gramrail.Generator(scripted(toys.PYTHON, "")).render(history)


def test_results_come_in_the_order_of_their_calls():
    calls = [ToolCall("trip", {"city": each}, id=each) for each in "ab"]
    results = [{"role": "tool", "tool_call_id": each, "content": each.upper()} for each in "ba"]
    turn = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": calls}, *results]
    text = gramrail.Generator(scripted(HERMES, ""), tools=TOOLS).render(turn * 2)
    assert text.count("tool: A<|turn|>tool: B<|turn|>") == 2


def test_a_template_that_needs_a_thought_gets_one_in_every_answer():
    check = "{% for m in messages if m.role == 'assistant' %}{{ m.reasoning_content + '' }}"
    history = [{"role": "assistant", "content": "Hello"}, {"role": "user", "content": "Hi"}]
    model = scripted(check + "{% endfor %}" + toys.PYTHON, "")
    assert "Hello" in gramrail.Generator(model, tools=TOOLS).render(history)


class Unit(enum.Enum):
    KM = "km"
    MILE = "mile"


class Leg(BaseModel):
    unit: Unit | None = None
    then: "Leg | None" = None


def walk(leg: Leg): ...


LISTS_MEMBERS = """{% macro members(of) %}{% for k, v in (of.properties or {}).items() %}
{{- k + v.description + ':' + v.type }}{{ '?' if v.nullable }}{{ v.enum }}({{ members(v) }})
{%- endfor %}{% endmacro %}"""


def test_a_template_that_follows_no_reference_is_given_the_members_written_out():
    listing = "{% for t in tools %}{{ t.function.name }} {{ members(t.function.parameters) }}"
    template = LISTS_MEMBERS + toys.PYTHON.replace("{{ tools | tojson }}", listing + "{% endfor %}")
    strict = {"name": "go", "parameters": {"properties": {"to": {"type": ["string", "null"]}}}}
    text = gramrail.Generator(scripted(template, ""), tools=[walk, strict]).render("Hi")
    assert "walk leg:object(unit:string?['km', 'mile']()then:object?())go to:string?()" in text
    assert "$defs" in gramrail.Generator(scripted(toys.PYTHON, ""), tools=[walk]).render("Hi")


@pytest.mark.parametrize(
    ("template", "tag"),
    [
        (toys.GEMMA, '<|"|>'),
        (HERMES.replace("</tool_call>", "{{ '</tool_' ~ 'call>' }}"), "</tool_call>"),
    ],
    ids=["without letters", "put together"],
)
def test_a_tag_that_is_not_special_stays_text_in_a_result(template, tag):
    def count(result):
        model = scripted(template, "", special=False)
        made = {"role": "assistant", "tool_calls": [ToolCall(*TRIP)]}
        history = [made, {"role": "tool", "content": result}]
        gramrail.generate(history, model, tools=TOOLS, max_tokens=1, draft=None)
        assert f"tool{' call00000' * (template is toys.GEMMA)}: {result}" in shown(model)
        return model.hf_model.inputs[0].count(model.tokenizer.convert_tokens_to_ids(tag))

    assert count(f"a{tag}b") == count("ab") > 0
