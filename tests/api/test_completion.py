import ast
import json
import re

import jsonschema
import lark
import pytest
import transformers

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
    "python": ({"grammar": "python"}, "def f(a", "\n    return a\n", ast.parse),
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
def test_a_best_effort_is_valid_with_every_budget_from_the_least(kind, with_suffix, tokenizer):
    constraint, prefix, suffix, is_valid = KINDS[kind]
    suffix = suffix if with_suffix else ""
    model, constraint = random_model(tokenizer()), {**constraint, "best_effort": True}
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
    grammar = Grammar.from_regex(r"\w{9}-\w+", limits=Limits(fill_steps=1))
    result = gramrail.complete("a", "-z", grammar, continuing("abcdefghi-j"), best_effort=True)
    assert result.text == "bcdefghi"


@pytest.mark.parametrize(
    ("grammar", "prefix", "wanted", "suffix", "parse"),
    [
        ("python", "x = ", "f(a + 1, {'k': b if c else 'd'})", "\nz\n", ast.parse),
        ("python", "for ", "a, b in c[1:]:", "\n  z\n", ast.parse),
        ("json", '{"a": ', '[1, {"b": "c d", "e": null}]', ', "z": 2}', json.loads),
    ],
)
def test_nothing_but_closers_is_added_to_what_the_model_wrote(
    grammar, prefix, wanted, suffix, parse
):
    model = continuing(prefix + wanted + suffix)
    for budget in range(len(wanted) + 1):
        result = gramrail.complete(prefix, suffix, grammar, model, max_tokens=budget)
        assert wanted.startswith(result.text.rstrip(")]}'\":"))
        assert result.left_out or parse(result.value)
    assert (result.text, result.left_out) == (wanted, ())


@pytest.mark.parametrize(
    ("text", "rest", "left_out"),
    [
        ("x = = 1\ny = «2»\nz = 3\n", "\nw", [(1, 5, 1, 6, "=", "")]),
        ("é = f(1, 2\ny = «2»\nz = 3\n", "\nw", [(1, 11, 1, 11, "", ")")]),
        ("x = [1,\r\n\r\ndef f():\r\n  y = «2»\r\n", "\r\nw", [(1, 8, 1, 8, "", "]")]),
        ("x = 'é\ny = «2»\n", "\nw", [(1, 7, 1, 7, "", "'")]),
        ("y = «g(2)»\ndef g(x)\n  return x\n", "\nw", [(2, 9, 2, 9, "", ":")]),
        ("y = f(«2»)); z\n", ")\n", [(1, 8, 1, 9, ")", "")]),
        ("a\nelse:\n    y = «2»\n    b\n", "\n    w", [(2, 1, 2, 6, "else:", "if a:")]),
        ("$ ?\n«y = 2\n»", "", [(1, 1, 1, 4, "$ ?", "")]),
        ("i«f a:»\n  b\n  c = = 1\n", "\n  d", [(3, 7, 3, 8, "=", "")]),
        ("print(x«)»\nelse:\n  y\n", "\nz = 1" * 30, [(2, 1, 2, 6, "else:", "if a:")]),
        ("print(x«)\nif a:\n  b»\nelse:\n  y\n", "\nelse:", []),
    ],
)
def test_faults_elsewhere_are_read_past_and_reported(text, rest, left_out):
    prefix, middle, suffix = re.split("[«»]", text)
    result = gramrail.complete(prefix, suffix, "python", continuing(prefix + middle + rest))
    assert (result.text, result.finish_reason) == (middle, "stop")
    assert (list(result.left_out), result.value) == (left_out, prefix + middle + suffix)


@pytest.mark.parametrize(
    ("constraint", "text", "places"),
    [
        ({"grammar": "json"}, '{"a": 1,, "b": [«2», 3], "c": tru', [(1, 9), (1, 31)]),
        ({"schema": PERSON}, '{\n "name": 5,\n "tags": [«2»]\n}', [(2, 10)]),
        ({"grammar": "sql"}, "SELECT a,, b\nFROM t WHERE «x > 1»\nORDER a", [(1, 10), (3, 7)]),
        ({"grammar": SUMS}, "a + + b + («d») + + c", [(1, 5), (1, 16)]),
        ({"regex": r"(\d\d-)+\d\d"}, "12-x34-«56»", [(1, 4)]),
    ],
)
def test_faults_under_any_constraint(constraint, text, places):
    prefix, middle, suffix = re.split("[«»]", text)
    model = continuing(prefix + middle + suffix)
    result = gramrail.complete(prefix, suffix, model=model, max_tokens=30, **constraint)
    assert (result.text, [each[:2] for each in result.left_out]) == (middle, places)
    if "schema" in constraint:
        with pytest.raises(gramrail.OutputError, match="line 2, column 10"):
            _ = result.value


def test_the_grammar_still_holds_beside_a_fault():
    model = continuing("x = = 1\ny = class\n")
    result = gramrail.complete("x = = 1\ny = ", "\nz = = 2\n", "python", model, max_tokens=8)
    assert ast.parse("y = " + result.text) and len(result.left_out) == 2


def test_a_file_full_of_faults():
    junk = "print 'a', b\nx = 1\n" * 30
    model = continuing(junk + "y = 2\nw")
    result = gramrail.complete(junk + "y = ", "\n" + junk, "python", model, max_tokens=8)
    assert result.text == "2"
    assert [each.line for each in result.left_out][:32] == [*range(1, 60, 2), 62, 64]


@pytest.mark.parametrize(
    ("prefix", "suffix", "wanted", "stop", "middle", "reason"),
    [
        ("x = ", "", "1\ny = 2\n", "\n", "1", "stop"),
        ("x = ", "\n", "f(a)  # b\n", ["  #", "z"], "f(a)", "stop"),
        ("x = f(", ")\n", "g(a))\n", "\n", "g(a)", "stop"),
        ("x = ", "\n", "[1, 2]\n", ",", "[1]", "closed"),
        ("if ", "\n", "a:\n  b\n", "\n", "a:", "stop"),
    ],
)
def test_stop(prefix, suffix, wanted, stop, middle, reason):
    call = (prefix, suffix, "python", continuing(prefix + wanted))
    result = gramrail.complete(*call, stop=stop)
    assert (result.text, result.finish_reason) == (middle, reason)
    assert "".join(gramrail.complete(*call, stop=stop, stream=True)) == middle


@pytest.mark.parametrize(
    "text",
    [
        "def f(a):\n    «b = g(a, 'é') + 2\n    if b:\n        return [b,\n  3]»\n\nf(1)\n",
        "x = f(«a + g(b, c) * 2», d)\n",
        "x = = 1\n«y = [a, b]\nz = 1\n»",
    ],
)
def test_a_stream_gives_the_same_middle_in_pieces_under_any_budget(text):
    prefix, middle, suffix = re.split("[«»]", text)
    call = (prefix, suffix, "python", continuing(prefix + middle + suffix))
    for budget in range(0, len(middle) + 12, 3):
        stream = gramrail.complete(*call, max_tokens=budget, stream=True)
        pieces = list(stream)
        assert "".join(pieces) == stream.result.text
        assert stream.result == gramrail.complete(*call, max_tokens=budget)
    assert len(pieces) > 2 and pieces[-1].value == middle


def test_a_stream_is_lazy_and_a_timeout_ends_it():
    model = continuing(text := "x = a" + " + a" * 100)
    with gramrail.complete("x = ", "", "python", model, stream=True, draft=None) as stream:
        assert text.startswith("x = " + next(stream)) and len(model.hf_model.inputs) < 10
    with pytest.raises(TimeoutError):
        gramrail.complete("x = ", "", "python", model, timeout=1e-6)


def test_samples_differ_and_repeat_under_a_seed():
    def texts():
        results = gramrail.complete("1", "9", regex=r"\d{6}", model=random_model(), n=4, seed=1)
        return [each.text for each in results]

    assert len(set(first := texts())) > 1 and first == texts()
    assert all(re.fullmatch(r"\d{4}", each) for each in first)


def test_a_fault_at_the_cursor_has_its_place_as_numbers():
    with pytest.raises(GrammarError, match="prefix, line 2, column 5: found") as error:
        gramrail.complete("x = = 1\né = $", "\n", "python", model="never loaded")
    assert (error.value.line, error.value.column) == (2, 5)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (
            {"prefix": '{\n "é": 1,\n "tags": [1 ?', "grammar": "json"},
            GrammarError,
            r"prefix, line 3, column 13: found '\?', expected .*,.*\]",
        ),
        ({"prefix": "a", "suffix": "c", "regex": "a+b"}, GrammarError, "suffix: no text can join"),
        ({"prefix": "a"}, GramrailError, "needs one of grammar="),
        ({"prefix": b"a", "regex": "a"}, GramrailError, "prefix: must be text, not bytes"),
        ({"prefix": "", "suffix": "\udc80", "regex": "a"}, GramrailError, "suffix: character 0"),
        ({"prefix": "", "regex": "a", "context_tokens": 0}, GramrailError, "context_tokens"),
        ({"prefix": "", "regex": "a", "n": 0}, GramrailError, "n: must be an integer"),
        ({"prefix": "", "regex": "a", "n": 2, "stream": True}, GramrailError, "n: does not go"),
    ],
)
def test_bad_input_is_named_before_the_model_is_looked_for(arguments, error, message, tmp_path):
    with pytest.raises(error, match=message):
        gramrail.complete(model=tmp_path / "absent", **arguments)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("suffix", ["", "\r\nz = 3\r\n"])
def test_a_stop_does_not_split_a_windows_line_break(suffix, stream):
    model = continuing("w = 0\r\nx = 1\r\ny = 2")
    out = gramrail.complete("w = 0\r\nx = ", suffix, "python", model, stop="\n", stream=stream)
    text, result = ("".join(out), out.result) if stream else (out.text, out)
    assert (text, result.left_out) == ("1", ())


@pytest.mark.parametrize(
    ("grammar", "earlier", "text"),
    [
        ("sql", "SELECT a FROM t;\n", "SELECT «b» FROM u;\n"),
        ("sql", "CREATE TABLE u (b);\r\nSELECT 1;\r\n\r\n", "SELECT b\r\nFROM us«ers»;\r\n"),
        ("json", '{"a": 0}\n{"a": 1}\n', '{"a": «2»}\n'),
    ],
)
def test_a_later_document_of_a_file_is_completed_by_itself(grammar, earlier, text):
    prefix, middle, suffix = re.split("[«»]", earlier + text)
    result = gramrail.complete(prefix, suffix, grammar, continuing(prefix + middle + suffix))
    assert result.text == middle
    assert " ".join(each.text for each in result.left_out).split() == earlier.split()


def test_a_python_file_is_one_document():
    prefix = "a = 1\nif a:\nimport "
    result = gramrail.complete(prefix, "\n", "python", continuing(prefix + "os\nb"))
    assert (result.text, [each.line for each in result.left_out]) == ("os", [3])
