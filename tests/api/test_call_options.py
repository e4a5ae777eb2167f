import collections
import json
import pickle

import pytest
import torch
import transformers

import gramrail
from gramrail import Generator, GramrailError
from toy_denoisers import random_masked_lm
from toy_models import continuing, fond_of, random_model, reciting

NOTE = {"properties": {"note": {"type": "string"}}, "required": ["note"]}
DRAFTS = [None, ["copy", "ngram", "jacobi"]]


@pytest.mark.parametrize(
    ("stop", "expected"),
    [("swer", "the an"), ([" is", "here"], "the answer"), ("e h", "the answer is here"), ("t", "")],
)
@pytest.mark.parametrize("constraint", [{}, {"regex": "[a-z ]*"}, {"check": str.isascii}])
def test_a_stop_ends_the_text_and_is_never_streamed(stop, expected, constraint):
    model = reciting("the answer is here")
    stream = gramrail.stream("Hi", model, stop=stop, **constraint)
    assert "".join(stream) == stream.result.text == expected
    assert model.tokenizer.decode(stream.result.tokens) == expected
    assert stream.result.finish_reason == "stop"


def test_a_stop_holds_only_where_the_answer_is_valid():
    answer = json.dumps({"note": "a, b"}, indent=1)
    out = gramrail.generate("Hi", reciting(answer), schema=NOTE, stop=[",", "\n", "}"])
    assert out.text == answer
    out = gramrail.generate("Hi", reciting("1,2,3,4"), regex=r"\d(,\d){2,}", stop=",")
    assert out.text == "1,2,3"
    out = gramrail.generate("Hi", reciting("1,2,3,4"), check=lambda t: (True, "2" in t), stop=",")
    assert out.text == "1,2"
    out = gramrail.generate("Hi", reciting("a\nb</think>\nyes\nno"), reasoning=True, stop="\n")
    assert (out.reasoning, out.text) == ("a\nb", "yes")


def test_in_a_batch_a_list_of_stops_holds_for_every_row():
    generator = Generator(reciting("a,b;c"))
    assert [each.text for each in generator.batch(["x", "y"], stop=[";", ","])] == ["a", "a"]
    assert [each.text for each in generator.batch(["x", "y"], stop=[[";"], [","]])] == ["a,b", "a"]


@pytest.mark.parametrize("draft", DRAFTS)
def test_the_repetition_penalty_is_that_of_transformers(draft):
    model = random_model()
    out = gramrail.generate(
        "hello world", model, chat=False, max_tokens=30, repetition_penalty=1.8, draft=draft
    )
    ids = torch.tensor([model.tokenizer.encode("hello world")])
    stock = model.hf_model.generate(
        ids, max_new_tokens=30, repetition_penalty=1.8, suppress_tokens=[1]
    )
    assert out.tokens == stock[0, ids.shape[1] :].tolist()[: len(out.tokens)]
    assert out.tokens != gramrail.generate("hello world", model, chat=False, max_tokens=30).tokens


@pytest.mark.parametrize("draft", DRAFTS)
def test_presence_frequency_and_bias_are_those_of_openai(draft):
    model = random_model()
    ids, written = model.tokenizer.encode("no"), []
    letters = model.tokenizer.convert_tokens_to_ids(list("qzx"))
    for _ in range(25):
        logits = model.hf_model(torch.tensor([ids + written])).logits[0, -1].detach()
        for token, count in collections.Counter(written).items():
            logits[token] -= 1.5 + 0.7 * count
        logits[letters[0]] += 2
        written.append(max(letters, key=logits.__getitem__))
    penalties = {
        "presence_penalty": 1.5,
        "frequency_penalty": 0.7,
        "logit_bias": {str(letters[0]): 2},
    }
    out = gramrail.generate(
        "no", model, sampler="mask", regex="[qzx]{25}", chat=False, draft=draft, **penalties
    )
    assert out.tokens == written


@pytest.mark.parametrize("sampler", ["mask", "awrs", "smc", "beam", "cars"])
def test_a_bias_moves_any_sampler_but_not_the_mask_or_the_logprob(sampler):
    model = fond_of("x", "z")
    x, q = model.tokenizer.convert_tokens_to_ids(["x", "q"])
    options = {"sampler": sampler, "seed": 0, "logit_bias": {x: -100, 0: 95, q: 9}}
    out = gramrail.generate("Hi", model, regex="[xz]", **options)
    assert out.text == "z" and out.logprob == pytest.approx(-110, abs=0.01)


@pytest.mark.parametrize("sampler", ["mask", "beam"])
def test_logprobs_are_the_models_own_for_every_token(sampler):
    model = random_model()
    out = gramrail.generate(
        "no", model, regex="hello [a-z]{3}", chat=False, logprobs=2, sampler=sampler
    )
    ids = model.tokenizer.encode("no")
    rows = model.hf_model(torch.tensor([ids + out.tokens])).logits[0].log_softmax(-1).detach()
    assert "".join(each.text for each in out.logprobs) == out.text
    for each, row in zip(out.logprobs, rows[len(ids) - 1 :], strict=False):
        assert each.logprob == pytest.approx(float(row[each.token]), abs=1e-3)
        assert [best.token for best in each.top] == row.topk(2).indices.tolist()
    assert pickle.loads(pickle.dumps(out)).logprobs == out.logprobs


def test_a_generator_takes_defaults_for_its_calls():
    generator = Generator(fond_of("x"), max_tokens=3)
    assert generator("Hi").text == generator.batch(["Hi"])[0].text == "xxx"
    assert generator("Hi", max_tokens=5).text == "xxxxx"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop": ["a", ""]}, "stop: must be"),
        ({"stop": 3}, "stop: must be"),
        ({"stop": "a", "sampler": "beam"}, 'stop: does not go with sampler="beam"'),
        ({"repetition_penalty": 0}, "repetition_penalty: must be a number above 0"),
        ({"presence_penalty": 3}, "presence_penalty: must be a number from -2 to 2"),
        ({"logit_bias": {"yes": 1}}, "logit_bias, a token id"),
        ({"logit_bias": {5: 1000}}, r"logit_bias\[5\]"),
        ({"logit_bias": {10**6: 1}}, "logit_bias: 1000000 is no token"),
        ({"logprobs": True}, "logprobs: must be an integer"),
        ({"timeout": -1}, "timeout: must be"),
        ({"max_token": 1}, "max_token: no such option"),
    ],
)
def test_bad_options_are_named_before_any_pass(options, message):
    model = reciting("yes")
    with pytest.raises(GramrailError, match=message):
        gramrail.generate("Hi", model, **options)
    assert model.hf_model.inputs == []


def test_what_cannot_combine_is_refused_by_name():
    with pytest.raises(GramrailError, match="presence_penalty: does not go with a diffusion"):
        gramrail.generate("Hi", random_masked_lm(), presence_penalty=1)
    with pytest.raises(GramrailError, match="stop: does not go with gaps"):
        gramrail.infill(["a", ...], model=continuing("ab"), regex="a.", stop="b")
    with pytest.raises(GramrailError, match="logprobs: does not go with infill"):
        gramrail.infill(["a", ...], model=continuing("ab"), regex="a.", logprobs=1)


def test_render_gives_the_text_that_the_model_is_given():
    model = reciting('{"note": ""}')
    generator = Generator(model, schema=NOTE, show_schema=True)
    generator("Hi <|turn|>")
    assert generator.render("Hi <|turn|>") == model.tokenizer.decode(model.hf_model.inputs[0])


def test_reprs_are_short_and_show_what_matters():
    generator = Generator(reciting('{"note": "yes"}'), schema=NOTE, max_tokens=40)
    assert repr(generator("Hi")) == "Result(value={'note': 'yes'}, finish_reason='stop')"
    assert "max_tokens=40" in repr(generator) and len(repr(generator)) < 250
    assert len(repr(gramrail.generate("Hi", fond_of("x"), max_tokens=400))) < 260


def test_a_revision_needs_a_model_on_the_hub(tmp_path, monkeypatch):
    model, asked = random_model(), []
    model.hf_model.save_pretrained(tmp_path)
    model.tokenizer.save_pretrained(tmp_path)
    with pytest.raises(GramrailError, match="revision: is for a model on the Hub"):
        gramrail.load(tmp_path, revision="v1")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: "cached")
    loaders = ("AutoConfig", "AutoTokenizer", "GenerationConfig", "AutoModelForCausalLM")
    readers = dict.fromkeys(loaders, "from_pretrained") | {"PreTrainedConfig": "get_config_dict"}
    for name, method in readers.items():
        read = getattr(getattr(transformers, name), method)

        def from_hub(path, read=read, **given):
            if path == "acme/model":
                asked.append(given.pop("revision"))
            return read(tmp_path, **given)

        monkeypatch.setattr(getattr(transformers, name), method, from_hub)
    gramrail.load("acme/model", revision="v1")
    assert asked == ["v1"] * len(readers)


def test_a_second_completion_feeds_only_what_changed_in_a_long_file():
    model, text, misses = random_model(), "".join(f"x{n} = {n}\n" for n in range(900)), 0
    options = {"model": model, "regex": "(?s).*", "max_tokens": 2, "context_tokens": 400}
    gramrail.complete(text, **options)
    for letter in "qzx = 1234":
        stats = gramrail.complete(text := text + letter, **options).stats
        assert 300 <= stats.prompt_tokens <= 400
        misses += stats.prompt_tokens - stats.reused_tokens > 4
    assert misses <= 1


def test_gaps_take_drafts_that_change_nothing_but_the_passes():
    model, options = random_model(), {"regex": "(ab[01]){12}", "max_tokens": 60}
    for fill, given in ((gramrail.complete, "ab0"), (gramrail.infill, ["ab0", ...])):
        plain, fast = (
            fill(given, model=model, draft=each, **options) for each in (None, "grammar")
        )
        assert fast.text == plain.text and fast.stats.model_passes < plain.stats.model_passes
