import dataclasses
import datetime
import enum
import functools
import json
import pickle
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import gramrail
from gramrail import GramrailError, LimitError, Limits
from gramrail.chat.docstrings import read_docstring
from gramrail.chat.known_formats import PLAIN
from gramrail.chat.tools import Tool, read_toolset

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


class Seat(enum.Enum):
    AISLE = "aisle"


class Guest(BaseModel):
    """Looks a guest up."""

    name: str = Field(alias="who")
    age: int = 0


@dataclasses.dataclass
class Point:
    x: int


def book(
    guest: "Guest",
    day: datetime.date,
    price: Decimal,
    seat: Seat = Seat.AISLE,
    *more,
    bags: Annotated[int, Field(ge=0, le=2)] = 0,
    meal: Literal["fish"] = Field("fish", description="What to eat."),
    note=None,
    **rest,
) -> "Unknown":  # noqa: F821
    """Book a flight.

    Args:
        day: When to
            leave.
    """


def test_a_function_gives_its_schema_and_gets_its_own_types():
    tool = pickle.loads(pickle.dumps(Tool(book)))
    parameters = tool.definition["parameters"]
    assert (tool.name, tool.definition["description"]) == ("book", "Book a flight.")
    assert parameters["required"] == ["guest", "day", "price"]
    assert list(parameters["properties"]) == [
        "guest",
        "day",
        "price",
        "seat",
        "bags",
        "meal",
        "note",
    ]
    assert parameters["properties"]["day"]["description"] == "When to leave."
    assert parameters["properties"]["meal"]["description"] == "What to eat."
    text = '{"guest": {"who": "Ada"}, "day": "2024-02-29", "price": "0.10", "seat": "aisle"'
    assert tool.call(text + "}").arguments == {
        "guest": Guest(who="Ada"),
        "day": datetime.date(2024, 2, 29),
        "price": Decimal("0.10"),
        "seat": Seat.AISLE,
        "meal": "fish",
    }
    ends = ["}", ', "bags": 2}', ', "note": [1]}', ', "bags": 3}', ', "other": 1}']
    assert [tool.arguments.accepts(text + end) for end in ends] == [True] * 3 + [False] * 2


def test_methods_partials_callable_objects_and_classes_are_tools():
    class Shop:
        def buy(self, item: str, user: int): ...

        async def __call__(self, at: Point): ...

    def members(source):
        definition = Tool(source).definition
        return definition["name"], *definition["parameters"]["properties"]

    assert members(Shop().buy) == ("buy", "item", "user")
    assert members(functools.partial(Shop().buy, user=1)) == ("buy", "item")
    assert members(Shop()) == ("Shop", "at")
    assert members(Guest) == ("Guest", "who", "age")
    assert Tool(Guest).call('{"who": "Ada"}').arguments == {"who": "Ada"}
    assert Tool({"name": "move", "parameters": Point}).call('{"x": 1}').arguments == {"x": 1}


@pytest.mark.parametrize(
    "text",
    [
        "Do it.\n\nArgs:\n  a (tuple(int)): One:\n    b: two.\n  b: B.\n\nReturns:\n  a: No.",
        "Do it.\n\nArgs:\n  - a: One: b: two.\n\nKeyword Args:\n  b : B.",
        "Do it.\n\nParameters\n----------\na : int\n  One:\n  b: two.\nb\n  B.\n\nNotes\n-----\na",
        "Do it.\n\n:param a: One:\n    b: two.\n:type a: int\n:param str b: B.\n:returns: No.",
    ],
)
def test_docstrings_in_the_usual_styles(text):
    assert read_docstring(text) == ("Do it.", {"a": "One: b: two.", "b": "B."})


def test_a_docstring_may_open_with_its_parameters():
    assert read_docstring("Args:\n  a: A.") == ("", {"a": "A."})


@pytest.mark.parametrize("text", ["", "Do it.\n\nArgs:\n  a is free", "Do it.\n\n::\n\n  f(1)"])
def test_a_docstring_in_no_style_is_all_description(text):
    assert read_docstring(text) == (text, {})


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "function", "function": {"name": "f", "parameters": CITY, "strict": True}},
        {"type": "function", "name": "f", "parameters": CITY},
        {"name": "f", "input_schema": CITY},
    ],
)
def test_definitions_in_each_form(definition, tmp_path):
    (path := tmp_path / "tools.json").write_text(json.dumps([definition]), "utf-8-sig")
    for given in ([definition], path):
        (tool,) = read_toolset(given, None, None).offered
        assert tool.definition == {"name": "f", "description": "", "parameters": CITY}
        assert tool.arguments.accepts('{"city": "Oslo"}') and not tool.arguments.accepts("{}")


@pytest.mark.parametrize("parameters", [None, {}, {"properties": {}, "required": []}])
def test_a_tool_without_parameters_takes_none(parameters):
    grammar = Tool({"name": "now", "parameters": parameters}).arguments
    assert [grammar.accepts(text) for text in ("{}", '{"a": 1}', "1")] == [True, False, False]


def test_a_default_that_is_no_json_value_is_shown_as_text():
    schema = {"properties": {"day": {"default": datetime.date(2024, 5, 17)}}}
    shown = Tool({"name": "f", "parameters": schema}).definition["parameters"]
    assert shown == {"properties": {"day": {"default": "2024-05-17"}}}


def test_many_tools_with_like_names_keep_their_own_arguments():
    names = [*("a" * size for size in range(1, 20)), *(f"get_é{number}" for number in range(30))]
    tools = [{"name": name, "parameters": {"const": {"of": name}}} for name in names]
    calls = PLAIN.calls(read_toolset(tools, None, None), before_prose=None)

    def written(name, of):
        return json.dumps({"name": name, "arguments": {"of": of}}, ensure_ascii=False)

    for name, other in zip(names, [*names[1:], "get_"], strict=True):
        assert calls.accepts(written(name, name))
        assert not calls.accepts(written(other, name))


def test_references_stay_within_their_tool():
    def tool(kind):
        schema = {"properties": {"x": {"$ref": "#/$defs/x"}}, "$defs": {"x": {"type": kind}}}
        return {"name": kind, "parameters": schema}

    tools = read_toolset([tool("null"), tool("integer")], None, None).offered
    assert [each.arguments.accepts('{"x": 1}') for each in tools] == [False, True]


def test_limits_hold_for_the_tools():
    def count(n: int): ...

    (tool,) = read_toolset([count], None, None, Limits(number_digits=2)).offered
    assert [tool.arguments.accepts(f'{{"n": {n}}}') for n in (99, 100)] == [True, False]
    with pytest.raises(LimitError, match="number of tools"):
        read_toolset([count, book], None, None, Limits(alternatives=3))


def by_position(a, /): ...
def unresolved(a: "Unknown"): ...  # noqa: F821
def opaque(a: functools.partial): ...


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tools": []}, "tools: must hold at least one"),
        ({"tools": book}, "tools: must be a list"),
        ({"tools": "missing.json"}, "missing.json: cannot read"),
        ({"tools": [book, 3]}, r"tools\[1\]: must be a function or a definition"),
        ({"tools": [book, book]}, r"tools\[1\]: another tool is called 'book'"),
        ({"tools": [lambda: 0]}, "lambda has no name"),
        ({"tools": [by_position]}, "a is positional-only"),
        ({"tools": [unresolved]}, "type hint of a cannot be resolved"),
        ({"tools": [opaque]}, r"tools\[0\], opaque: this type has no JSON Schema"),
        ({"tools": [{"type": "web_search"}]}, 'of type "function"'),
        ({"tools": [{"parameters": CITY}]}, r"tools\[0\], name: "),
        ({"tools": [{"name": "f", "params": CITY}]}, "belong under \"parameters\", not 'params'"),
        ({"tools": [{"name": "f", "parameters": CITY["properties"]}]}, "'city' belongs under"),
        ({"tools": [{"name": "f", "parameters": {"type": "string"}}]}, "must describe an object"),
        ({"tools": [{"name": "f", "parameters": {"properties": 3}}]}, r"tools\[0\], #/properties"),
        ({"tools": [book], "tool_choice": "cook"}, r"tool_choice: .*\(book\), not 'cook'"),
        ({"tools": [book], "parallel_tool_calls": "no"}, "parallel_tool_calls: must be True"),
        ({"tools": [book], "regex": "a"}, "give one constraint"),
        ({"tool_choice": "auto"}, "tool_choice: needs tools"),
    ],
)
def test_bad_tools_are_named_before_a_model_is_sought(options, message):
    with pytest.raises(GramrailError, match=message):
        gramrail.Generator("no/such-model", **options)
