"""mistral-common's own encoding is the oracle, on its real vocabularies and on a tiny one."""

import importlib.util
import pickle
import random
from pathlib import Path

import pytest
import transformers

import gramrail
from gramrail.sampler.gaps.framing import frame_gap
from gramrail.sampler.prompts import Prompt
from toy_models import random_model
from toy_tokenizers import mistral_common_tokenizer, write_tekken

CHATS = [
    [{"role": "user", "content": "Is [INST] or </s> a naïve  tag?\n漢字 😀"}],
    [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": " hello"},
        {"role": "assistant", "content": "hello world"},
        {"role": "user", "content": "1815?"},
    ],
]
REAL = ["tekken_240911.json", "mistral_instruct_tokenizer_241114.model.v7", "tokenizer.model.v1"]


@pytest.fixture(
    scope="module", params=["tiny", *(pytest.param(each, marks=pytest.mark.slow) for each in REAL)]
)
def backend(request, tmp_path_factory):
    if request.param == "tiny":
        return mistral_common_tokenizer(write_tekken(tmp_path_factory.mktemp("tekken")))
    data = Path(pytest.importorskip("mistral_common").__file__).parent / "data"
    return mistral_common_tokenizer(data / request.param)


@pytest.fixture(scope="module")
def model(backend):
    return random_model(backend)


def test_tokens_have_the_bytes_that_they_decode_to(backend):
    vocab, rng = gramrail.Vocabulary.from_tokenizer(backend), random.Random(0)
    assert (len(vocab), vocab.eos_ids) == (len(backend), (backend.eos_token_id,))
    assert not any(
        vocab.tokens[token] for token in (*backend.all_special_ids, backend.unk_token_id)
    )
    text = CHATS[0][0]["content"]
    start = backend.encode(text, add_special_tokens=False)
    whole = [token for token, data in enumerate(vocab.tokens) if data and data.isascii()]
    ids = start + rng.sample(whole, 200)
    assert b"".join(vocab.tokens[t] for t in ids).decode().removeprefix(" ") == backend.decode(
        ids, skip_special_tokens=True
    )


@pytest.mark.parametrize("chat", CHATS)
def test_a_chat_has_mistrals_own_ids(backend, model, chat):
    expected = backend.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    assert model.encode_prompt(Prompt.read(chat), chat=True) == expected


def test_a_plain_prompt_has_them_too_also_in_a_copy(backend, model):
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert each.encode_prompt(Prompt.read("a  é\n"), chat=False) == backend.encode("a  é\n")


def test_a_gap_has_mistrals_own_ids(backend, model):
    if "[SUFFIX]" not in model.vocabulary.special_tokens:
        pytest.skip("this version has no fill-in-the-middle tokens")
    from mistral_common.protocol.fim.request import FIMRequest

    for prefix, suffix in (("def f(", "):\n"), ("  x = [", " 1]")):
        expected = backend.tokenizer.encode_fim(FIMRequest(prompt=prefix, suffix=suffix)).tokens
        grammar = gramrail.Grammar.free_text()
        frame = frame_gap(grammar, prefix, suffix, model.tokenizer, model.encoder, 99, fim=True)
        assert frame.prompt_ids == expected[: len(frame.prompt_ids)]
        assert frame.healed == model.encoder.bytes_of(expected[len(frame.prompt_ids) :])


def test_a_folder_with_tekken_json_loads_or_names_what_it_needs(tmp_path):
    write_tekken(tmp_path)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
    config = transformers.MistralConfig(vocab_size=512, **sizes)
    transformers.MistralForCausalLM(config).save_pretrained(tmp_path)
    if importlib.util.find_spec("mistral_common") is None:
        with pytest.raises(gramrail.ModelError, match="pip install mistral-common"):
            gramrail.load(tmp_path)
        return
    generator = gramrail.Generator(gramrail.load(tmp_path, runner="transformers"), choices=["yes"])
    assert (generator.render("Hi"), generator("Hi").text) == ("<s>[INST]Hi[/INST]", "yes")
