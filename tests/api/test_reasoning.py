import re

import numpy as np
import pytest

import gramrail
from gramrail import Grammar, GramrailError, LimitError, Matcher
from gramrail.sampler.protocols import allowed_ids
from gramrail.sampler.thinking import Thinking
from toy_chats import MAY_THINK, MUST_THINK, STRICT, chat_tokenizer, scripted, shown
from toy_models import fond_of, random_model

NAMED = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
ANSWER = '{"name": "Ada </think>"}'


def tag(model, name):
    return model.tokenizer.convert_tokens_to_ids(name)


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize("template", [MAY_THINK, MUST_THINK])
def test_the_model_thinks_and_then_answers(template, special):
    model = scripted(template, f"<think>\nA {{name?\n</think>\n\n{ANSWER}", special)
    stream = gramrail.stream("Hi", model, schema=NAMED, reasoning=True)
    pieces, result = list(stream), stream.result
    assert (result.reasoning, result.text, "".join(pieces)) == ("A {name?", ANSWER, ANSWER)
    assert result.value == pieces[-1].value == {"name": "Ada </think>"}
    assert result.finish_reason == "stop"
    assert result.tokens.count(tag(model, "</think>")) == (1 if special else 2)
    assert shown(model).count("<think>") == (template is MUST_THINK)
    assert "Think it through" not in shown(model)


def test_without_reasoning_the_template_is_told_not_to_think():
    model = scripted(MAY_THINK, "")
    assert gramrail.generate("Hi", model).reasoning is None
    assert shown(model).endswith("<think></think>")


def test_a_closing_tag_in_unusual_tokens_starts_the_constraint_at_the_next_byte():
    model = scripted(MAY_THINK, f"so</think>{ANSWER}", shuns=["</think>"])
    result = gramrail.generate("Hi", model, schema=NAMED, reasoning=True)
    assert (result.reasoning, result.text) == ("so", ANSWER)
    assert tag(model, '>{"') in result.tokens


def test_a_marker_of_ones_own_is_asked_for():
    model = scripted(STRICT, "One and one. Answer: 2")
    result = gramrail.generate("Hi", model, regex=r"\d", reasoning="Answer:")
    assert (result.reasoning, result.value) == ("One and one.", "2")
    assert "Then write Answer: and answer" in shown(model)


def test_blanks_that_the_answer_may_start_with_are_its_own():
    model = scripted(MAY_THINK, "a</think>\n 7")
    assert gramrail.generate("Hi", model, regex=r" \d", reasoning=True).text == " 7"
    assert gramrail.generate("Hi", model, reasoning=True).text == "7"


@pytest.mark.parametrize("fast_forward", [True, False])
@pytest.mark.parametrize(
    ("reasoning", "max_tokens", "thought"),
    [(5, 60, 5), (0, 60, 0), ({"max_tokens": 40}, 60, 40), (True, 60, 30), (500, 60, 30)],
)
def test_the_budget_closes_the_block_and_leaves_room(reasoning, max_tokens, thought, fast_forward):
    model = scripted(MAY_THINK, "x" * 99 + "</think>", then='{"name": "Ada"}')
    options = {"reasoning": reasoning, "max_tokens": max_tokens, "fast_forward": fast_forward}
    result = gramrail.generate("Hi", model, schema=NAMED, **options)
    assert (result.reasoning, result.value) == ("x" * thought, {"name": "Ada"})
    assert result.finish_reason == "stop"
    assert not fast_forward or result.tokens[thought] == tag(model, "</think>")


def test_the_smallest_budget_counts_the_tag_as_one_token():
    model = fond_of("x", tokenizer=chat_tokenizer(MAY_THINK))
    result = gramrail.generate("Hi", model, regex=r"\d+", reasoning=True, max_tokens=2)
    assert model.tokenizer.decode(result.tokens) == "</think>" + result.text
    with pytest.raises(LimitError, match="takes 2 tokens"):
        gramrail.generate("Hi", model, regex=r"\d+", reasoning=True, max_tokens=1)


def test_a_budget_that_ends_inside_a_character_or_the_marker_finishes_it():
    result = gramrail.generate("Hi", scripted(STRICT, "é😀"), regex="1", reasoning=3)
    assert (result.reasoning[0], len(result.reasoning), result.text) == ("é", 2, "1")
    model = scripted(STRICT, "x</tq")
    assert gramrail.generate("Hi", model, regex="1", reasoning=4).reasoning == "x"


def test_a_prefill_starts_the_reasoning_and_may_run_past_it():
    model = scripted(MAY_THINK, f"<think>so far</think>{ANSWER}")
    for prefill, reasoning in [("<think>so", True), ('<think>so far</think>{"na', 0)]:
        messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": prefill}]
        result = gramrail.generate(messages, model, schema=NAMED, reasoning=reasoning)
        assert (result.reasoning, result.text) == ("so far", ANSWER)


def test_drafts_and_batches_give_the_same_text():
    model = random_model(chat_tokenizer(MAY_THINK))
    options = {"regex": "[a-c]{3}", "reasoning": 6}
    plain = gramrail.Generator(model, draft=None, **options)
    expected = [plain(prompt, max_tokens=20) for prompt in ("Hi", "yes")]
    assert all(re.fullmatch("[a-c]{3}", result.text) for result in expected)
    assert plain.batch(["Hi", "yes"], max_tokens=20) == expected
    assert gramrail.generate("Hi", model, draft="jacobi", max_tokens=20, **options) == expected[0]


def test_the_mask_agrees_with_each_token_before_and_after_a_rollback():
    model = scripted(MAY_THINK, "")
    vocab, row = model.vocabulary, np.zeros(model.vocabulary.mask_words, np.int32)
    grammar = Grammar.free_text(until="</think>") + Grammar.from_json_schema(NAMED)
    state = Thinking(Matcher(grammar, vocab), model.encoder, b"</think>", 1)

    def allowed():
        state.fill_mask(row)
        assert list(allowed_ids(row)) == list(filter(state.allows, range(len(vocab))))
        return {model.tokenizer.decode([token]) for token in allowed_ids(row)}

    free = allowed()
    assert state.advance(tag(model, "x")) and allowed() == {"<", "</think>"}
    assert state.advance_bytes(b"</thinq") == 6 and state.advance_bytes(b"k") == 1
    assert allowed() == {">", '>{"'}
    state.rollback(3)
    assert allowed() == free


@pytest.mark.parametrize("reasoning", [-1, 1.5, "", {"budget": 3}, ["</think>"], {"until": 3}])
def test_bad_reasoning_is_refused_before_a_model_is_sought(reasoning):
    with pytest.raises(GramrailError, match=r"^reasoning: "):
        gramrail.Generator("no/such-model", reasoning=reasoning)
