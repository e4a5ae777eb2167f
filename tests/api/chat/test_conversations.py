"""Calls' ids, histories that hold calls, and the choice of tool in each call."""

import pytest

import gramrail
import toy_formats as toys
from gramrail import GramrailError, ToolCall
from toy_chats import scripted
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
    assert f"tool call00001: B<|turn|>tool {first[0].id}: A" in generator.render(history)
    assert foreign["id"] in gramrail.Generator(scripted(toys.PYTHON, "")).render(history)
