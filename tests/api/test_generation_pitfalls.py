"""Faults that users of other engines have reported."""

import json
import re

import pytest
import transformers

import gramrail
from gramrail import Grammar, GramrailError, Limits
from toy_models import (
    END,
    TURN_END,
    byte_level_tokenizer,
    fond_of,
    random_model,
    reciting,
    space_marker_tokenizer,
)

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}


def test_a_loop_on_whitespace_is_capped():
    grammar = Grammar.from_json_schema({"type": "null"})
    result = gramrail.generate("Hi", fond_of(" "), grammar=grammar)
    assert (result.value, result.finish_reason) == (None, "stop")
    assert max(map(len, re.findall(" +", result.text))) == Limits().whitespace_run


def test_a_long_integer_is_written_in_full():
    assert gramrail.generate("Hi", reciting(str(2**255)), schema=int).value == 2**255


def test_a_budget_that_ends_mid_document_gives_valid_output():
    result = gramrail.generate("Hi", fond_of("x"), schema=PERSON, max_tokens=20, best_effort=True)
    assert re.fullmatch("x{8,}", result.value["name"])
    assert (result.finish_reason, type(result.value["age"])) == ("closed", int)


@pytest.mark.parametrize("constraint", [{}, {"regex": ".*"}])
@pytest.mark.parametrize("temperature", [0, 1])
def test_ids_without_a_token_are_forbidden(constraint, temperature):
    size = len(byte_level_tokenizer())
    model = fond_of(size, size + 70, "x", vocab_size=size + 100)
    result = gramrail.generate(
        "Hi", model, max_tokens=3, best_effort=True, temperature=temperature, seed=0, **constraint
    )
    assert result.text == "xxx"


def test_tokens_without_a_logit_are_never_written():
    model = fond_of("x", vocab_size=258)
    result = gramrail.generate("x", model, choices=["international"], chat=False)
    assert (result.text, len(result.tokens)) == ("international", 13)


@pytest.mark.parametrize("favourite", [END, TURN_END, "#"])
def test_every_end_of_text_id_counts_but_only_where_the_text_may_end(favourite):
    turn_end, mark = byte_level_tokenizer().encode(TURN_END + "#")
    model = fond_of(favourite, "x", eos_token_id=turn_end)
    model.hf_model.generation_config = transformers.GenerationConfig(eos_token_id=[mark])
    result = gramrail.generate("Hi", model, regex=".{3,9}")
    assert (result.text, result.finish_reason) == ("xxx", "stop")


def test_space_markers_and_byte_fallback_give_the_bytes_that_they_decode_to():
    tokenizer = space_marker_tokenizer()
    result = gramrail.generate("yes", random_model(tokenizer), regex=" hello (world|é😀) here")
    assert tokenizer.decode(result.tokens) == result.text
    forced = gramrail.generate("yes", random_model(tokenizer), choices=[" hello é world"])
    assert tokenizer.encode("yes") + forced.tokens == tokenizer.encode("yes hello é world")
    assert forced.stats.model_passes == 0
    assert gramrail.generate("", random_model(tokenizer), choices=["hello"]).text == "hello"


@pytest.mark.parametrize("constraint", [{}, {"regex": ".*"}])
def test_streams_never_emit_half_a_character(constraint):
    stream = gramrail.stream("Hi", reciting("é😀x"), **constraint)
    assert list(stream) == ["é", "😀", "x"]
    assert len(stream.result.tokens) == 7
    assert (
        gramrail.generate("Hi", reciting("é😀x"), max_tokens=5, best_effort=True, **constraint).text
        == "é"
    )


def test_a_special_token_is_not_text_even_where_its_name_would_fit():
    model = fond_of(TURN_END, "x")
    result = gramrail.generate("Hi", model, schema=str, max_tokens=12, best_effort=True)
    assert set(result.value) == {"x"}
    spelt = gramrail.generate("Hi", model, choices=[TURN_END])
    assert spelt.text == TURN_END
    assert model.tokenizer.decode(spelt.tokens, skip_special_tokens=True) == TURN_END


@pytest.mark.parametrize(
    ("answer", "cut"),
    [
        ('{"name": "Ada Lovelace", "age": 36}', 14),
        ('{"name": "Ada", "age": 36}', 26),
        ('{\n  "age":36, "name": "Ada"}', 11),
    ],
)
def test_a_prefilled_answer_is_continued(answer, cut):
    model = reciting(answer)
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": answer[:cut]}]
    stream = gramrail.stream(messages, model, schema=PERSON)
    assert "".join(stream) == answer
    assert stream.result.value == json.loads(answer)
    assert model.tokenizer.decode(stream.result.tokens) == answer[cut:]


def test_the_constraint_starts_inside_the_token_that_ends_a_reasoning_block():
    grammar = Grammar.free_text(until="<inter") + Grammar.from_regex("national[0-9]")
    result = gramrail.generate("Hi", reciting("so <international7"), grammar=grammar)
    assert (result.text, result.finish_reason) == ("so <international7", "stop")
    assert byte_level_tokenizer().encode("international")[0] in result.tokens
    endless = gramrail.generate("Hi", fond_of("x"), grammar=grammar, max_tokens=9, best_effort=True)
    assert re.fullmatch("x+<international[0-9]", endless.text)


def test_a_prefill_that_breaks_the_constraint_is_named():
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": '{"name": 7'}]
    with pytest.raises(GramrailError, match="breaks the constraint at character 9: '7'"):
        gramrail.generate(messages, reciting(""), schema=PERSON)


def test_a_constraint_that_does_not_parse_never_reaches_the_model():
    model = reciting("anything")
    with pytest.raises(gramrail.GrammarError):
        gramrail.stream("Hi", model, regex="[a-")
    assert model.hf_model.inputs == []
