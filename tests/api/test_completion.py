import json
import re

import jsonschema
import lark
import pytest
import transformers
from lark.indenter import PythonIndenter

import gramrail
from gramrail import Grammar, GrammarError, GramrailError, LimitError, Limits
from toy_models import (
    END,
    byte_level_tokenizer,
    continuing,
    fond_of,
    random_model,
    space_marker_tokenizer,
)

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "tags": {"items": {"type": "integer"}}},
    "required": ["name", "tags"],
}
SUMS = 'start: term ("+" term)*\nterm: /[a-z]+/ | "(" start ")"\n%ignore " "'
PYTHON = lark.Lark.open_from_package(
    "lark", "python.lark", ["grammars"], parser="lalr", postlex=PythonIndenter(), start="file_input"
)


def valid_person(text):
    return jsonschema.validate(json.loads(text), PERSON) is None


def is_nested(text):
    return text == "(" * (len(text) // 2) + "x" + ")" * (len(text) // 2)


KINDS = {
    "schema": ({"schema": PERSON}, '{"na', "2]}", valid_person),
    "regex": ({"regex": r"é+-\w{3,}!"}, "é", "x!", re.compile(r"é+-\w{3,}!").fullmatch),
    "choices": ({"choices": ["yes sir", "yes"]}, "y", "r", re.compile("yes( sir)?").fullmatch),
    "lark": ({"grammar": SUMS}, "a + (b", ")) + c", lark.Lark(SUMS).parse),
    "gbnf": ({"grammar": 'root ::= "(" root ")" | "x"'}, "(", ")))", is_nested),
    "python": ({"grammar": "python"}, "def f(a", "\n    return a\n", PYTHON.parse),
    "composed": (
        {"grammar": "<" + Grammar.from_json_schema(list[int]) + ">"},
        "<",
        "2]>",
        lambda text: all(item % 1 == 0 for item in json.loads(text[1:-1])),
    ),
}


@pytest.mark.parametrize("tokenizer", [byte_level_tokenizer, space_marker_tokenizer])
@pytest.mark.parametrize("with_suffix", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_every_budget_from_the_least_gives_a_valid_whole(kind, with_suffix, tokenizer):
    constraint, prefix, suffix, is_valid = KINDS[kind]
    suffix = suffix if with_suffix else ""
    model = random_model(tokenizer())
    with pytest.raises(LimitError, match="max_tokens=0 is too small") as error:
        gramrail.complete(prefix, suffix, model=model, max_tokens=0, **constraint)
    least = int(re.search(r"takes (\d+) tokens", str(error.value))[1])
    for budget in (least, least + 2, least + 9):
        options = {"max_tokens": budget, "temperature": 1, "seed": budget}
        result = gramrail.complete(prefix, suffix, model=model, **options, **constraint)
        assert is_valid(prefix + result.text + suffix)
        assert model.encoder.bytes_of(result.tokens) == result.text.encode()
        assert len(result.tokens) <= budget


@pytest.mark.parametrize(
    ("text", "unwanted"),
    [
        ("x = f(«a, b»)\nprint(x)\n", ")\ny = g(c)\n"),
        ("x = f(«g(a)», b=2)\n", ", c)\ny = 1\n"),
        ("x = f(«»)\n", ")\ny = 1\n"),
        ("x = «1 + 2»\nprint(x)\n", "\ny = 3\n"),
        ("x = «[\n1,\n]»\nprint(x)\n", "\ny = 3\n"),
        ("x = 1«»\nprint(x)\n", "\ny = 3\n"),
        ("def f(a):\n    «b = a\n\n    return b»\n\nf(1)\n", "\n\n\ndef g():\n    pass\n"),
        ("def f(a):\n    «b = a»\n    return b\n", "\n    c = b\n"),
        ("def f(a):\n«    b = a\n»    return b\n", "\n    c = b\n"),
        ("def f(a):\n    «b = a\n    »return b\n", "c = b\n"),
        ("def f(a):\n«»    return a\n", "    return a\nb = 1\n"),
        ("def f(a):\r\n    «b = a»\r\n    return b\r\n", "\r\n    c = b\r\n"),
        ("«try:\n    a\nexcept E:\n    b»\nc\n", "\nd\n"),
        ("def f(a):\n«    return a\n»", "\ndef g():\n    pass\n"),
        ("x = «1\n»", "\n" * 30),
        ('x = "é«😀"»\n', "\ny = 1\n"),
    ],
)
def test_a_model_that_cannot_see_the_suffix_stops_where_it_takes_over(text, unwanted):
    prefix, middle, suffix = re.split("[«»]", text)
    result = gramrail.complete(prefix, suffix, "python", continuing(prefix + middle + unwanted))
    assert (result.text, result.finish_reason) == (middle, "stop")
    assert result.value == prefix + middle + suffix


def test_a_draft_that_parts_from_the_suffix_is_bridged_where_that_takes_least():
    model = continuing("f(a)\nc = 1\nd = 2\n")
    result = gramrail.complete("f(a", "\n  c=1)\n", "python", model, max_tokens=20)
    assert result.text == ","
    assert result.finish_reason == "closed"


def test_a_schema_gives_the_value_of_the_whole_in_any_layout():
    prefix, suffix = '{\n  "tags": [1, ', '],\n  "name": "Ada"\n}'
    result = gramrail.complete(prefix, suffix, schema=PERSON, model=continuing(prefix + "2]\n"))
    assert (result.text, result.value) == ("2", {"tags": [1, 2], "name": "Ada"})


def test_a_token_cut_by_the_cursor_is_written_again_whole():
    model = fond_of("international", "x", END)
    result = gramrail.complete("yes.inter", regex=r"yes\.[a-z]{13}", model=model)
    assert result.text == "national"
    assert model.tokenizer.decode(model.hf_model.inputs[0]) == "yes."


def test_the_model_reads_only_the_end_of_a_long_prefix():
    model = fond_of("x", max_position_embeddings=40)
    result = gramrail.complete("z" * 500, regex="z*x*", model=model)
    assert (set(result.text), result.finish_reason) == ({"x"}, "closed")
    assert max(map(len, model.hf_model.inputs)) <= 40
    model.hf_model.inputs.clear()
    gramrail.complete("z" * 500, regex="z*x*", model=model, context_tokens=5, max_tokens=1)
    assert model.tokenizer.decode(model.hf_model.inputs[0]) == "zzzz"


def test_the_name_of_a_special_token_in_the_prefix_is_text():
    model = fond_of("x")
    gramrail.complete(f"{END} and", regex=".*", model=model, max_tokens=1)
    assert model.tokenizer.eos_token_id not in model.hf_model.inputs[0]


def with_markers(names, special):
    backend = byte_level_tokenizer().backend_tokenizer
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END)
    tokenizer.add_tokens(names, special_tokens=special)
    return tokenizer


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize(
    "prompt",
    [
        "<fim_prefix>ab<fim_suffix>yz<fim_middle>",
        "<|fim_prefix|>ab<|fim_suffix|>yz<|fim_middle|>",
        "[SUFFIX]yz[PREFIX]ab",
    ],
)
def test_a_model_with_markers_sees_the_suffix_and_ends_as_soon_as_it_fits(prompt, special):
    tokenizer = with_markers(re.findall(r"<.*?>|\[.*?\]", prompt), special)
    model = fond_of(len(tokenizer) - 1, END, "x", tokenizer=tokenizer)
    result = gramrail.complete("abc", "yz", regex="abc.{3,}yz", model=model)
    assert (result.text, result.finish_reason) == ("xxx", "stop")
    assert tokenizer.decode(model.hf_model.inputs[0]) == prompt
    model.hf_model.inputs.clear()
    gramrail.complete("abc", "yz", regex="abc.{3,}yz", model=model, fim=False)
    assert tokenizer.decode(model.hf_model.inputs[0]) == "ab"


def test_the_model_may_find_a_middle_that_the_search_did_not():
    grammar = Grammar.from_regex(r"\w{9}-\w+", limits=Limits(search_steps=20))
    result = gramrail.complete("a", "-z", grammar, continuing("abcdefghi-j"))
    assert result.text == "bcdefghi"
    with pytest.raises(LimitError, match=r"suffix: it may be invalid.*search_steps"):
        gramrail.complete("a", "-z!", grammar, continuing("abcdefghi-j"))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            {"prefix": '{\n "é": 1,\n "tags": [1 2', "grammar": "json"},
            GrammarError,
            r"prefix, line 3, column 13: found '2', expected .*,.*\]",
        ),
        ({"prefix": "x = 1\ny = = 2", "grammar": "python"}, GrammarError, "line 2, column 5"),
        ({"prefix": "a", "suffix": "c", "regex": "a+b"}, GrammarError, "suffix: no text can join"),
        ({"prefix": "x = ", "suffix": "\nf(x)", "grammar": "python"}, GrammarError, "line break"),
        ({"prefix": "a"}, GramrailError, "needs one of grammar="),
        ({"prefix": b"a", "regex": "a"}, GramrailError, "prefix: must be text, not bytes"),
        ({"prefix": "", "suffix": "\udc80", "regex": "a"}, GramrailError, "suffix: character 0"),
        ({"prefix": "", "regex": "a", "context_tokens": 0}, GramrailError, "context_tokens"),
        ({"prefix": "", "regex": "a", "stop": "\n"}, GramrailError, "stop: does not go with gaps"),
    ],
)
def test_bad_input_is_named_before_the_model_is_looked_for(arguments, error, message, tmp_path):
    with pytest.raises(error, match=message):
        gramrail.complete(model=tmp_path / "absent", **arguments)
