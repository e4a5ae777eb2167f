"""Vision-language models against transformers' own processors and `generate`."""

import copy
import json
import pickle

import pytest
import torch
import transformers

import gramrail
from gramrail import Generator, Model
from gramrail.accel.runners import linear
from gramrail.accel.runners.fingerprint import hooks_of
from toy_models import random_model
from toy_vision import FAMILIES, picture, stock_answer, stock_inputs, user, vision_model

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot score trees")

ANSWER = {"role": "assistant", "content": [{"type": "text", "text": "yes"}]}
ONE, OTHER = ([user(picture(seed), "What is it?")] for seed in (1, 2))
CHAT = [user("Look:", picture(1), "Is it red?"), ANSWER, user(picture(3, (16, 32)), "And this?")]
WORDS = [user("No picture here.")]
LETTERS = {"regex": "[A-Za-z]+", "max_tokens": 8, "best_effort": True, "logprobs": 0}


def assert_stock(result, model, processor, messages):
    inputs = stock_inputs(processor, messages)
    ids, logprobs = stock_answer(model.weights(), inputs, model.vocabulary, len(result.tokens))
    assert len(ids) > 2 and list(result.tokens) == ids
    assert [each.logprob for each in result.logprobs] == pytest.approx(logprobs, abs=1e-3)
    assert result.stats.prompt_tokens == inputs["input_ids"].shape[1]


def letters(model, **options):
    return Generator(model, sampler="mask", logit_bias={0: -100}, **LETTERS | options)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_with_images_gets_the_answers_of_generate(family):
    hf_model, processor = vision_model(family)
    model, prompts = Model(hf_model, processor), [ONE, WORDS, OTHER, CHAT, ONE]
    results = letters(model).batch(prompts)
    for result, messages in zip(results[:4], prompts, strict=False):
        assert_stock(result, model, processor, messages)
    assert results[4].tokens == results[0].tokens
    assert results[0].logprobs[0].logprob != pytest.approx(results[2].logprobs[0].logprob, abs=2e-3)
    assert results[0].stats.drafting == ("plain" if family == "qwen3_5" else "tree")


@pytest.mark.parametrize("cache_bytes", [8_000, 25_000])
def test_scenes_in_chunks_and_in_a_crowded_cache_change_no_answer(cache_bytes, monkeypatch):
    monkeypatch.setattr("gramrail.accel.runners.packed._CPU_PASS_TOKENS", 7)
    monkeypatch.setattr("gramrail.accel.engine.packing._DECODING_TOKENS", 4)
    monkeypatch.setattr("gramrail.accel.engine.packing._LEAST_CHUNK", 3)
    hf_model, processor = vision_model("qwen2_5_vl", attn_implementation="eager")
    model = Model(hf_model, processor, cache_bytes=cache_bytes)
    prompts = [ONE, WORDS, OTHER, WORDS, ONE]
    for result, messages in zip(letters(model).batch(prompts), prompts, strict=True):
        assert_stock(result, model, processor, messages)


def test_the_cache_knows_an_image_by_its_pixels_and_the_processors_settings():
    hf_model, processor = vision_model("idefics3")
    model, image = Model(hf_model, processor := copy.deepcopy(processor)), picture(1)
    generator = letters(model)
    first = generator([user(image, "What is it?")])
    again = generator([user(picture(1), "What else?")])
    assert again.stats.reused_tokens > first.stats.prompt_tokens - 20 > 20
    assert_stock(again, model, processor, [user(picture(1), "What else?")])
    image.putpixel((0, 0), (0, 0, 0))
    assert generator([user(image, "What is it?")]).stats.reused_tokens == 0
    model.processor.image_processor.image_mean = [0.1] * 3
    assert_stock(generator(ONE), model, processor, ONE)


@pytest.mark.parametrize("draft", ["skip", "jacobi", "the same tokens", "other tokens"])
def test_drafts_leave_the_answer_to_an_image_as_it_is(draft):
    hf_model, processor = vision_model("qwen2_5_vl")
    model = Model(hf_model, processor)
    small = {"the same tokens": Model(hf_model, processor), "other tokens": random_model()}
    assert_stock(letters(model, draft=small.get(draft, draft))(ONE), model, processor, ONE)


class Wrapper(torch.nn.Module):
    """Like PEFT's, it hands on the keywords that it does not name."""

    def __init__(self, inner):
        super().__init__()
        self.inner, self.config = inner, inner.config
        self.device, self.dtype = inner.device, inner.dtype

    def forward(self, input_ids, **keywords):
        return self.inner(input_ids=input_ids, **keywords)


@pytest.mark.parametrize(
    ("family", "way"),
    [
        ("qwen2_5_vl", "auto"),
        ("qwen2_5_vl", "skip"),
        ("qwen2_5_vl", "wrapped"),
        ("qwen3_5", "auto"),
    ],
)
def test_the_users_own_call_with_images_leaves_no_stale_positions(family, way):
    hf_model, processor = vision_model(family)
    plain = Model(hf_model, processor)
    model = Model(Wrapper(hf_model), processor) if way == "wrapped" else plain
    generator = letters(model, draft="skip" if way == "skip" else "auto")
    for messages in (WORDS, ONE):
        hf_model.generate(**stock_inputs(processor, [CHAT, CHAT]), max_new_tokens=1)
        theirs = hf_model.model.rope_deltas
        result = generator(messages)
        assert theirs.all() and hf_model.model.rope_deltas is theirs
        assert_stock(result, plain, processor, messages)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_bamba_keeps_the_stock_text(is_wrapped):
    sizes = {"mamba_n_heads": 4, "mamba_d_state": 4, "mamba_chunk_size": 8}
    plain = random_model(
        family=transformers.BambaConfig, num_hidden_layers=2, attn_layer_indices=[1], **sizes
    )
    model = Model(Wrapper(plain.hf_model), plain.tokenizer) if is_wrapped else plain
    result = letters(model)("Hello.")
    assert_stock(result, plain, plain.tokenizer, [{"role": "user", "content": "Hello."}])


@pytest.mark.parametrize("family", ["mistral3", "qwen3_vl", "qwen2_5_vl", "qwen3_5"])
def test_load_takes_a_vision_model_for_text_with_no_processor(family, tmp_path):
    hf_model, processor = vision_model(family)
    hf_model.save_pretrained(tmp_path)
    processor.tokenizer.save_pretrained(tmp_path)
    (tmp_path / "chat_template.jinja").write_text(processor.chat_template)
    model = gramrail.load(tmp_path)
    assert type(model.weights()) is type(hf_model)
    assert_stock(letters(model)(WORDS), Model(hf_model, processor), processor, WORDS)
    with pytest.raises(gramrail.ModelError, match="cannot load the processor for images"):
        letters(model)(ONE)


def test_load_takes_the_processors_template_over_the_tokenizers(tmp_path):
    hf_model, processor = vision_model("llava_next")
    hf_model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    processor.tokenizer.save_pretrained(tmp_path)
    (tmp_path / "chat_template.json").write_text(
        json.dumps({"chat_template": processor.chat_template})
    )
    model = gramrail.load(tmp_path)
    assert model.tokenizer.chat_template != processor.tokenizer.chat_template
    result, twin = letters(model)(ONE), pickle.loads(pickle.dumps(model))
    assert_stock(result, model, processor, ONE)
    assert_stock(letters(twin)(CHAT), model, processor, CHAT)


def test_reading_an_image_leaves_no_hook_on_the_model(monkeypatch):
    """LLaVA hooks its tower's layers when it first wants their states. A second set of hooks
    would make it pick the wrong layer."""
    monkeypatch.setattr(linear, "_pays", lambda: hasattr(torch.ops.mkldnn, "_linear_pointwise"))
    monkeypatch.setattr(linear, "_LEAST_WEIGHTS", 0)
    hf_model, processor = vision_model.__wrapped__("llava_next")
    model = Model(hf_model, processor)
    results = letters(model).batch([ONE, OTHER])
    assert not any(map(hooks_of, hf_model.modules()))
    assert_stock(results[1], model, processor, OTHER)
    assert_stock(letters(model)(CHAT), model, processor, CHAT)


def test_an_image_that_the_model_fails_on_ends_only_its_row():
    hf_model, processor = vision_model.__wrapped__("idefics3")

    def refuse_tiles(_, arguments):
        if len(arguments[0]) > 3:
            raise RuntimeError("too many tiles")

    hf_model.model.connector.register_forward_pre_hook(refuse_tiles)
    model, flat = Model(hf_model, processor), [user(picture(1, (32, 16)), "What is it?")]
    with pytest.raises(gramrail.ModelError, match=r"prompts\[0\].*failed on its images") as caught:
        letters(model).batch([ONE, flat])
    assert_stock(caught.value.results[1], model, processor, flat)
