"""Arguments that are not JSON have the values that the model meant, in calls and in streams."""

import ast
import functools

import pytest

import gramrail
import toy_formats as toys
from gramrail import OutputError
from gramrail.calls.constraints import resolve_constraint
from gramrail.calls.turns import Turn
from toy_chats import chat_tokenizer, scripted
from toy_formats import OTHERWISE, closed, rendered

TEXT, COUNT = {"type": "string"}, {"type": "integer"}
MEMBERS = {
    "s": TEXT,
    "größe": COUNT,
    "b": {"type": "boolean"},
    "l": {"type": "array", "items": COUNT},
    "o": {"type": "object", "properties": {"n": COUNT, "s": TEXT}},
    "long": TEXT | {"minLength": 5},
}
TOOLS = [{"name": "f", "parameters": {"properties": MEMBERS}}]


def called(template, reply):
    model = scripted(template, closed(template) + reply)
    stream = gramrail.stream(r"See C:\temp\new", model, tools=TOOLS, draft=None, max_tokens=400)
    assert "".join(stream) == stream.result.text
    return [each.arguments for each in stream.result.tool_calls]


@functools.cache
def reader(template):
    tokenizer = chat_tokenizer(template)
    turn = Turn(resolve_constraint(tools=TOOLS), tokenizer, [tokenizer.eos_token_id])
    return lambda reply: turn.constraint.parse(reply)[0].arguments


@pytest.mark.parametrize("name", ["tags", "nested tags", "python", "gemma"])
def test_scalars_are_read_at_any_depth_and_under_any_key(name):
    given = {"größe": 771, "b": 772, "l": [773, 5], "o": {"n": 774, "s": "[x"}}
    reply = rendered(OTHERWISE[name], [("f", given)])
    for number, spelling in enumerate(["12,500", "no", "1,000", "3.0"], 771):
        reply = reply.replace(str(number), spelling)
    wanted = {"größe": 12500, "b": False, "l": [1000, 5], "o": {"n": 3, "s": "[x"}}
    assert called(OTHERWISE[name], reply) == [wanted]


@pytest.mark.parametrize("name", ["tags", "python"])
def test_each_call_may_leave_the_same_key_out(name):
    reply = rendered(OTHERWISE[name], [("f", {"größe": None, "long": "", "s": ""})] * 2)
    assert called(OTHERWISE[name], reply) == [{"s": ""}] * 2


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("' It's here'", " It's here"),
        ('"Press "Start", then go"', 'Press "Start", then go'),
        ("'print('a', 'b')'", "print('a', 'b')"),
        ('"""a "b"\nc"""', 'a "b"\nc'),
        (r"'C:\users\kim'", r"C:\users\kim"),
        (r"'C:\temp\\new\nnext'", "C:\\temp\\new\nnext"),
        (r"'a\', b=1 isn't'", "a', b=1 isn't"),
    ],
)
def test_a_python_string_keeps_its_raw_quotes_and_backslashes(written, value):
    reply = f"<|call|>[f(s={written}, größe=07)]<|done|>"
    assert called(toys.PYTHON, reply) == [{"s": value, "größe": 7}]


def test_python_escapes_may_name_any_character():
    written = r"'\U0001F600\u00e9\x41'"
    assert reader(toys.PYTHON)(f"<|call|>[f(s={written})]<|done|>")["s"] == ast.literal_eval(
        written
    )
    assert reader(toys.PYTHON)(r'<|call|>[f(s="\ud83d\ude00")]<|done|>')["s"] == "😀"


def test_json_in_a_tag_is_mended_and_a_string_that_looks_like_it_is_not():
    own = '{"s": "C:\\temp "b"\n<think>", "n": 07}'
    reply = rendered(toys.TAGS, [("f", {"s": own, "o": own})])
    assert called(toys.TAGS, reply) == [{"s": own, "o": {"s": 'C:\\temp "b"\n<think>', "n": 7}}]


def test_a_closing_tag_needs_no_line_break_and_is_never_part_of_a_value():
    reply = rendered(toys.TAGS, [("f", {"long": " abcd", "größe": "7 "})])
    assert called(toys.TAGS, reply.replace("\n</p", "</p")) == [{"long": " abcd", "größe": 7}]
    with pytest.raises(OutputError, match=r"^/0/arguments/long: the model read ab,"):
        called(toys.TAGS, rendered(toys.TAGS, [("f", {"long": "ab"})]))


def test_a_template_may_wrap_a_string_as_xml_does():
    template = toys.REPR_TAGS.replace(
        "{{ v }}", "{{ '<![CDATA[%s]]>' % v if '<' in v ~ '' else v }}"
    )
    for text in ("a < b</v>", "plain]]>"):
        assert reader(template)(rendered(template, [("f", {"s": text})])) == {"s": text}
    unknown = rendered(toys.REPR_TAGS, [("f", {"s": "<![CDATA[a]]>"})])
    assert reader(toys.REPR_TAGS)(unknown) == {"s": "<![CDATA[a]]>"}
