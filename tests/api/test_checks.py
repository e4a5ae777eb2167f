import json
import pickle
import re

import pytest
import torch

import gramrail
from enumerable_model import enumerable_model
from gramrail import GramrailError, LimitError, Limits
from toy_models import continuing, fond_of, random_model, reciting

FEW = Limits(check_attempts=5)


def exactly(*targets):
    return lambda text: (any(each.startswith(text) for each in targets), text in targets)


def lowercase(text):
    return re.fullmatch("[a-z ]*", text) is not None, text.endswith(" ")


def test_an_answer_that_passes_is_unchanged_and_costs_a_check_a_token():
    result = gramrail.generate("Hi", reciting("hello world"), check=lambda text: "x" not in text)
    assert (result.text, result.finish_reason, result.guarantee) == ("hello world", "stop", "local")
    assert result.stats.checks == len(result.tokens) + 1


def test_a_refused_token_gives_way_to_the_next_best():
    model = fond_of("x", "y", "z")
    result = gramrail.generate("Hi", model, regex="[xyz]{3}", check=lambda t: len({*t}) == len(t))
    assert result.text == "xyz"


def test_every_check_of_a_list_holds():
    checks = [lambda text: "x" not in text, lambda text: (True, text.endswith("z"))]
    assert gramrail.generate("Hi", fond_of(*"xyz"), regex="[xyz]{2}", check=checks).text == "yz"


def test_a_dead_end_is_undone_before_any_of_it_is_streamed():
    def check(text):
        return "xxxxxx".startswith(text) or "yz".startswith(text), text == "yz"

    stream = gramrail.stream("Hi", fond_of(*"xy"), regex="[xyz]*", check=check)
    assert "".join(stream) == stream.result.text == "yz"
    assert stream.result.stats.dead_ends > 0 and stream.result.guarantee == "valid"


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("target", ["aaa", "cbc", "bab"])
def test_the_only_valid_text_of_a_small_language_is_found(target, temperature):
    generator = gramrail.Generator(
        enumerable_model(), regex="[abc]{3}", check=lambda text: (True, text == target)
    )
    assert generator("a", temperature=temperature, seed=0).text == target


def test_text_is_streamed_as_soon_as_it_is_safe():
    model = reciting("yes. no. hello")
    pieces = list(gramrail.stream("Hi", model, check=lambda t: (True, t[-1:] in (".", "o"))))
    assert "".join(pieces) == "yes. no. hello" and pieces[0] == "yes."


@pytest.mark.parametrize("prompt", ["Hi", "é日🙂"])
def test_a_check_sees_whole_characters_only(prompt):
    seen = set()

    def check(text):
        seen.update(text[-1:])
        return exactly("é日🙂")(text)

    stream = gramrail.stream(prompt, reciting("é日🙂"), check=check)
    assert "".join(stream) == "é日🙂" and "\ufffd" not in seen


def test_a_split_character_is_found_though_the_model_finds_it_unlikely():
    assert gramrail.generate("Hi", fond_of("x"), check=exactly("日")).text == "日"


def test_no_character_is_started_that_cannot_be_finished():
    result = gramrail.generate("Hi", reciting("é"), check=str.isascii, max_tokens=3)
    assert result.text.isascii() and result.stats.dead_ends == 0


@pytest.mark.parametrize("budget", [1, 2, 7])
@pytest.mark.parametrize("regex", [None, "[a-z.]+"])
def test_the_text_passes_within_the_budget(budget, regex):
    result = gramrail.generate(
        "Hi",
        fond_of("x"),
        regex=regex,
        check=lambda t: (True, t[-1:] == "."),
        max_tokens=budget,
        best_effort=True,
    )
    assert (result.text, result.finish_reason) == ("x" * (budget - 1) + ".", "closed")


def test_an_overrun_goes_back_to_where_the_text_was_valid():
    model = reciting("yes. the answer is here.")
    result = gramrail.generate(
        "Hi", model, check=lambda t: (True, t[-1:] == "."), max_tokens=4, best_effort=True
    )
    assert (result.text, result.finish_reason) == ("yes.", "closed")


def test_batches_drafts_and_samples_agree_with_single_calls():
    model, prompts = random_model(), ["yes", "hello world", "no"]
    plain = gramrail.Generator(model, regex="[ -~]*", check=lowercase, draft=None)
    drafted = gramrail.Generator(model, regex="[ -~]*", check=lowercase, draft="ngram")
    options = {"max_tokens": 6, "best_effort": True, "temperature": 1, "seed": 3}
    texts = [plain(prompt, **options).text for prompt in prompts]
    assert [each.text for each in plain.batch(prompts, **options)] == texts
    assert [drafted(prompt, **options).text for prompt in prompts] == texts
    samples = plain.sample("yes", 3, max_tokens=6, best_effort=True, top_k=2, seed=0)
    assert all(all(lowercase(text)) for text in [*texts, *(each.text for each in samples)])


def test_a_check_reads_the_prefilled_start():
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "he"}]
    assert gramrail.generate(messages, fond_of("x"), check=exactly("hey", "x")).text == "hey"
    with pytest.raises(GramrailError, match="'he' cannot become valid"):
        gramrail.generate(messages, fond_of("x"), check=exactly("x"))


@pytest.mark.parametrize("sampler", ["mask", "awrs"])
def test_a_failed_search_is_reported_and_the_generator_goes_on(sampler):
    behaviours = [lambda text: 1 / len(text[1:]) > 0, lambda text: (True, False), exactly("cab")]
    generator = gramrail.Generator(
        enumerable_model(), check=lambda text: behaviours[0](text), sampler=sampler, limits=FEW
    )
    with pytest.raises(GramrailError, match=r"raised ZeroDivisionError .* for ''") as error:
        generator("a")
    assert isinstance(error.value.__cause__, ZeroDivisionError)
    del behaviours[0]
    with pytest.raises(LimitError, match=r"Limits.check_attempts \(5\); the last one tried was"):
        generator("a", max_tokens=6)
    del behaviours[0]
    assert generator("a").text == "cab"


def test_the_attempt_limit_caps_the_passes_of_long_tries():
    model, limits = fond_of("x"), Limits(check_attempts=18)
    with pytest.raises(LimitError, match="check_attempts"):
        gramrail.generate(
            "Hi", model, regex="[xy]*", check=lambda t: (True, False), limits=limits, max_tokens=100
        )
    assert len(model.hf_model.inputs) < 4 * 100


def test_a_language_that_is_used_up_is_not_a_limit():
    with pytest.raises(GramrailError, match="found no text that passes") as error:
        gramrail.generate("a", enumerable_model(), regex="[ab]c", check=lambda t: (True, False))
    assert not isinstance(error.value, LimitError)


@pytest.mark.parametrize("answer", [None, 1, "yes", (True,), (True, None), re.match("", "")])
def test_what_is_no_verdict_is_named(answer):
    with pytest.raises(GramrailError, match=r"returned .* must return \(can_become_valid, is_v"):
        gramrail.generate("Hi", fond_of("x"), check=lambda text: answer)


def test_a_test_of_whole_texts_alone_gets_a_hint():
    with pytest.raises(GramrailError, match=r"return \(True, False\)"):
        gramrail.generate("Hi", fond_of("x"), check=lambda text: text.endswith("."))


async def later(text):
    return True


@pytest.mark.parametrize("check", ["text", [3], lambda text, done: True, later])
def test_what_is_no_check_is_refused_before_the_model_is_looked_for(check):
    with pytest.raises(GramrailError, match=r"^check: must be"):
        gramrail.Generator("no/such-model", check=check)


def test_a_completion_passes_together_with_its_prefix_and_suffix():
    def check(text):
        return True, text.endswith("]") and sum(json.loads(text)) == 9

    model = continuing("[1, 2, 3]")
    assert (
        gramrail.complete("[1, ", ", 3]", model=model, regex=r"\[1, [0-9], 3\]", check=check).text
        == "5"
    )


def test_a_completion_needs_no_grammar_beside_a_check():
    assert gramrail.complete("hel", model=continuing("hello"), check=exactly("help")).text == "p"
    with pytest.raises(LimitError, match="check_attempts"):
        gramrail.complete(
            "a", model=continuing("ab"), check=lambda t: (True, False), limits=FEW, max_tokens=2
        )


@pytest.mark.parametrize(
    "options", [{}, {"draft": None}, {"temperature": 2, "max_tokens": 4, "best_effort": True}]
)
def test_logprob_is_the_models_own_with_forced_tokens_and_the_end(options):
    model = random_model()
    result = gramrail.generate(
        "yes", model, sampler="mask", regex="hello world [a-z]{1,6}", chat=False, **options
    )
    ids = [*model.tokenizer.encode("yes"), *result.tokens, model.tokenizer.eos_token_id]
    rows = model.hf_model(torch.tensor([ids])).logits[0].log_softmax(-1).detach()
    expected = sum(rows[n - 1, ids[n]] for n in range(result.stats.prompt_tokens, len(ids)))
    assert "forced" in result.origins and result.guarantee == "valid"
    assert pickle.loads(pickle.dumps(result)).logprob == pytest.approx(float(expected), abs=1e-3)
    assert result.logprob == pytest.approx(float(expected), abs=1e-3)


def test_logprob_costs_nothing_until_it_is_read():
    model = reciting("no")
    result = gramrail.generate("Hi", model)
    assert len(model.hf_model.inputs) == result.stats.model_passes
    assert result.guarantee == "local" and -1 < result.logprob < 0


def test_logprob_is_not_taken_from_other_weights():
    model = random_model()
    result = gramrail.generate("Hi", model, max_tokens=2)
    with torch.no_grad():
        model.hf_model.lm_head.weight.mul_(2)
    with pytest.raises(GramrailError, match="weights have changed"):
        _ = result.logprob
