"""A constraint that the model's free greedy answer satisfies does not change that answer.

The oracle is transformers' own loop, and the tokenizer's own decoding of its tokens.
"""

import copy
import datetime
import itertools
import re

import numpy as np
import pytest
import torch
import transformers

import gramrail
from gramrail import Grammar, Matcher
from gramrail.sampler.first_space import first_state
from gramrail.sampler.protocols import allowed_ids
from toy_models import byte_level_tokenizer, function_model, tiny_config
from toy_tokenizers import (
    converted_tekken,
    mistral_common_tokenizer,
    sentencepiece_tokenizer,
    write_tekken,
)

CHAT = [{"role": "user", "content": "Ada has 250?"}]
RECORD = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
CASES = [
    ("no", {"choices": ["yes", "no", "none"]}),
    ("international", {"choices": ["international", "information"]}),
    ("hello world", {"regex": "[a-z ]{11}"}),
    ("1815", {"regex": r"\d{4}"}),
    ("é漢", {"regex": ".."}),
    ('{"name": "Ada", "age": 36}', {"schema": RECORD}),
    ("the answer", {"grammar": Grammar.from_lark('start: ("the" | "an") " answer"')}),
    ("the answer is here", {}),
]


class Reciter(transformers.LlamaForCausalLM):
    """After its prompt it writes its tokens. Once off that path, it writes at random."""

    def __init__(self, tokenizer, prompt, tokens):
        super().__init__(tiny_config(tokenizer, use_cache=False))
        self.generation_config.use_cache = False
        self.start, self.script = len(prompt), [*tokens, tokenizer.eos_token_id]

    def scores(self, ids):
        written = ids[self.start :]
        logits = torch.randn(self.config.vocab_size, generator=torch.manual_seed(len(ids)))
        if written == self.script[: len(written)] and len(written) < len(self.script):
            logits[self.script[len(written)]] = 30
        return logits

    def forward(self, input_ids, attention_mask=None, **_):
        logits = torch.stack([self.scores(row) for row in input_ids.tolist()])
        return transformers.modeling_outputs.CausalLMOutputWithPast(logits=logits[:, None])


def chat_ids(tokenizer):
    return tokenizer.apply_chat_template(CHAT, add_generation_prompt=True)["input_ids"]


def saying(text, tokenizer=None, prompt=None):
    tokenizer = tokenizer or sentencepiece_tokenizer()
    tokens = tokenizer.encode(text, add_special_tokens=False)
    reciter = Reciter(tokenizer, chat_ids(tokenizer) if prompt is None else prompt, tokens)
    return function_model(reciter.scores, tokenizer)


@pytest.fixture(scope="module", params=["byte-level", "sentencepiece", "tekken", "mistral-common"])
def tokenizer(request, tmp_path_factory):
    tekken = write_tekken(tmp_path_factory.mktemp("tekken"))
    return {
        "byte-level": byte_level_tokenizer,
        "sentencepiece": sentencepiece_tokenizer,
        "tekken": lambda: converted_tekken(tekken),
        "mistral-common": lambda: mistral_common_tokenizer(tekken),
    }[request.param]()


@pytest.mark.parametrize(("answer", "constraint"), CASES)
def test_every_way_in_keeps_the_free_answer(tokenizer, answer, constraint):
    prompt, tokens = chat_ids(tokenizer), tokenizer.encode(answer, add_special_tokens=False)
    reciter = Reciter(tokenizer, prompt, tokens)

    def written(**options):
        output = reciter.generate(torch.tensor([prompt]), max_new_tokens=40, **options)
        return output[0, len(prompt) :].tolist()

    free = written()
    assert tokenizer.decode(free, skip_special_tokens=True) == answer
    model = function_model(reciter.scores, tokenizer)
    for sampler in ("auto", "mask"):
        generator = gramrail.Generator(model, sampler=sampler, show_schema=False, **constraint)
        out = generator(CHAT, max_tokens=len(tokens))
        assert (out.text, out.tokens, out.finish_reason) == (answer, free[:-1], "stop")
    assert "".join(generator.stream(CHAT)) == answer
    if constraint:
        assert written(logits_processor=[gramrail.LogitsProcessor(tokenizer, **constraint)]) == free
        assert written(custom_generate=gramrail.custom_generate(tokenizer, **constraint)) == free


@pytest.mark.parametrize("pattern", ["no|none", " ?[a-o ]+", "(?s).*"])
def test_the_first_mask_is_that_of_the_decoded_text(pattern):
    tokenizer, grammar = sentencepiece_tokenizer(), Grammar.from_regex(pattern)
    vocab = gramrail.Vocabulary.from_tokenizer(tokenizer)
    state, _ = first_state(lambda each: Matcher(grammar, each), vocab, "dropped")
    ascii_ids = [token for token, data in enumerate(vocab.tokens) if data and data.isascii()]
    row = np.empty(vocab.mask_words, np.int32)

    def is_viable(tokens):
        data = tokenizer.decode(tokens).encode()
        return Matcher(grammar, vocab).advance_bytes(data) == len(data)

    space, word = tokenizer.convert_tokens_to_ids(["▁", "▁no"])
    for path in ([], [space], [word], []):
        assert all(map(state.advance, path))
        state.fill_mask(row)
        expected = [token for token in ascii_ids if is_viable([*path, token])]
        assert sorted({*allowed_ids(row).tolist()} & {*ascii_ids}) == expected
        assert [token for token in ascii_ids if state.fork().advance(token)] == expected
        state.rollback(len(path))


@pytest.mark.parametrize("sampler", ["auto", "awrs", "asap", "cars", "smc", "beam"])
def test_samplers_checks_and_rewards_see_no_space(sampler):
    seen = []
    reward = {"reward": lambda text: seen.append(text) or 0} if sampler == "beam" else {}
    generator = gramrail.Generator(
        saying("no"),
        choices=["yes", "no"],
        check=lambda text: not seen.append(text),
        sampler=sampler,
        **reward,
    )
    assert {each.value for each in generator.sample(CHAT, 2, seed=0)} >= {"no"}
    assert generator(CHAT, seed=0).value == "no"
    assert "no" in seen and all("yes".startswith(t) or "no".startswith(t) for t in seen)


def test_probabilities_count_the_spelling_with_a_space():
    shares = gramrail.Generator(saying("no"), choices=["yes", "no"]).probabilities(CHAT)
    assert shares["no"] == pytest.approx(1)


def test_fields_mends_and_stops_go_by_the_text_without_it():
    out = gramrail.generate(CHAT, saying("no"), choices=["yes", "no"])
    assert out.fields[""] == ("no", pytest.approx(1), "model")
    out = gramrail.generate(CHAT, saying("12 May 2023"), regex=r"\d{4}-\d\d-\d\d")
    assert (out.text, out.fields[""].source) == ("2023-05-12", "respelled")
    out = gramrail.generate(CHAT, saying('["12 May 2023"]'), schema=list[datetime.date])
    assert out.fields["/0"] == ('"2023-05-12"', pytest.approx(1), "respelled")
    with pytest.raises(gramrail.OutputError, match=r"/1: the model read 250"):
        gramrail.generate(
            CHAT, saying("[1, 250]"), schema={"items": {"maximum": 99, "type": "integer"}}
        )
    assert gramrail.generate(CHAT, saying("hello world"), stop=" ").text == "hello"


def test_reasoning_keeps_its_budget():
    model = saying("hello world")
    out = gramrail.generate(CHAT, model, choices=["no"], reasoning={"until": "!", "max_tokens": 0})
    assert (out.reasoning, out.text) == ("", "no")


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        ({}, " no"),
        ({"regex": "[a-z ]+"}, " no"),
        ({"choices": [" yes", " no"]}, " no"),
        ({"choices": ["yes", "no"]}, "no"),
    ],
)
def test_after_a_plain_prompt_the_space_is_text_if_the_constraint_takes_it(constraint, text):
    model = saying("no", prompt=sentencepiece_tokenizer().encode("Ada:"))
    assert gramrail.generate("Ada:", model, chat=False, **constraint).text == text


def test_a_prefill_keeps_the_space_after_it():
    tokenizer, chat = sentencepiece_tokenizer(), [*CHAT, {"role": "assistant", "content": "the"}]
    prompt = tokenizer.encode(tokenizer.apply_chat_template(CHAT, tokenize=False) + "the")
    assert gramrail.generate(chat, saying("no", prompt=prompt)).text == "the no"


def test_a_space_that_the_template_writes_is_dropped_too():
    tokenizer = copy.deepcopy(byte_level_tokenizer())
    tokenizer.chat_template = tokenizer.chat_template.replace("assistant:\n", "assistant:")
    out = gramrail.generate(CHAT, saying(" no", tokenizer), choices=["yes", "no"], sampler="mask")
    assert (out.text, tokenizer.decode(out.tokens)) == ("no", " no")


@pytest.mark.parametrize("check", [None, lambda text: not text.startswith(" ")])
def test_a_gap_that_opens_the_text_may_start_with_the_space(check):
    tokenizer = copy.deepcopy(sentencepiece_tokenizer())
    tokenizer.chat_template = None
    model = saying("no", tokenizer, prompt=[tokenizer.eos_token_id])
    options = {"regex": r"(yes|n[a-z])\.?", "check": check}
    assert gramrail.complete("", model=model, **options).text == "no"
    assert gramrail.infill([...], model=model, **options).text == "no"


@pytest.mark.parametrize(
    ("markers", "shown"),
    [
        (["▁<PRE>", "▁<SUF>", "▁<MID>"], "▁<PRE> {}▁<SUF>{}▁<MID>"),
        (["[PREFIX]", "[SUFFIX]"], "[SUFFIX]{1}[PREFIX] {0}"),
    ],
)
def test_a_suffix_gains_no_space_and_a_prefix_gains_one(markers, shown):
    tokenizer = copy.deepcopy(sentencepiece_tokenizer())
    tokenizer.add_tokens(markers, special_tokens=True)
    for before, after in itertools.product(["a = f(", "  a = f("], [")\n", " + 1)"]):
        model = saying("", tokenizer, prompt=[])
        gramrail.complete(before + "x", after, model=model, regex="(?s).*", max_tokens=1)
        pieces = tokenizer.convert_ids_to_tokens(model.hf_model.inputs[0])
        text = re.sub("<0x(..)>", lambda byte: chr(int(byte[1], 16)), "".join(pieces))
        assert text == shown.format(before, after).replace(" ", "▁")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:using transformers' slower loop")
def test_flan_t5_keeps_its_answers():
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small")
    except OSError:
        pytest.skip("google/flan-t5-small is not available")
    questions = ["Is the sun cold?", "Can pigs fly?", "Is Paris in Germany?", "Is ice hot?"]
    questions += ["Is two larger than five?", "Is water wet?", "Is a rose a flower?"]
    prompts = [f"Answer yes or no. {each}" for each in questions]
    inputs, choices = tokenizer(prompts, padding=True, return_tensors="pt"), ["yes", "no"]
    free, *held = (
        tokenizer.batch_decode(model.generate(**inputs, **options), skip_special_tokens=True)
        for options in (
            {},
            {"logits_processor": [gramrail.LogitsProcessor(tokenizer, choices=choices)]},
            {"custom_generate": gramrail.custom_generate(tokenizer, choices=choices)},
        )
    )
    assert {*free} == {*choices} and held == [free, free]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SmolLM2-135M-Instruct", "SmolVLM-256M-Instruct"])
def test_a_real_chat_model_keeps_its_answers(name):
    """SmolVLM's template writes a space before each answer."""
    model = gramrail.load(f"HuggingFaceTB/{name}")
    for question in ("What is the capital of France? One word.", "Name one colour."):
        free = gramrail.generate(question, model, max_tokens=24)
        held = gramrail.generate(question, model, regex=r"[A-Z][A-Za-z, ]+\.", max_tokens=24)
        assert (held.text, held.tokens) == (free.text, free.tokens)
