"""Drafters that read the model's scores or run a model, on tiny transformers and a real one."""

from functools import partial

import pytest
import torch
import transformers

import gramrail
from gramrail.accel.drafters import smaller
from gramrail.accel.drafters.skip import Skip
from gramrail.accel.drafters.speculation import DRAFTERS
from gramrail.accel.drafters.translation import Translation
from gramrail.accel.models import loading
from toy_denoisers import function_denoiser, random_diffusion_gemma, random_masked_lm
from toy_models import byte_level_tokenizer, random_model, space_marker_tokenizer

SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 9}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
DIGITS = "[0-9]{24}"


def answer(model, draft, prompt="hello world", max_tokens=48, **constraint):
    return gramrail.generate(
        prompt, model, sampler="mask", draft=draft, max_tokens=max_tokens, **constraint
    )


def confident_model(**overrides):
    model = random_model(**overrides)
    with torch.no_grad():
        model.hf_model.lm_head.weight *= 30
    return model


@pytest.mark.parametrize("constraint", [{"schema": SCHEMA}, {"regex": "[é€😀]{5}"}])
def test_greedy_output_is_that_without_drafts(constraint):
    model = random_model(num_hidden_layers=4)
    run = partial(answer, model, max_tokens=20, best_effort=True, **constraint)
    expected = run(None).tokens
    others = [random_model(), random_model(space_marker_tokenizer()), random_masked_lm()]
    for draft in ["recycle", "jacobi", "skip", *others]:
        assert run(draft).tokens == expected, draft


@pytest.mark.parametrize("family", [transformers.LlamaConfig, transformers.GPT2Config])
def test_skipping_nothing_drafts_what_the_model_then_chooses(family):
    model = confident_model(family=family, num_hidden_layers=4, tie_word_embeddings=False)
    plain = answer(model, None, max_tokens=20)
    whole = answer(model, partial(Skip, share=0), max_tokens=20)
    assert whole.tokens == plain.tokens == answer(model, "skip", max_tokens=20).tokens
    assert whole.stats.drafted_tokens >= 15


def test_the_skipped_set_is_searched_and_the_model_is_left_whole():
    model = random_model(num_hidden_layers=6)
    modules = list(model.hf_model.modules())
    answer(model, "skip", regex=DIGITS)
    assert model.memory["skip 0.45"].trials > 0
    assert list(model.hf_model.modules()) == modules


@pytest.mark.parametrize(
    "shape", [{}, {"family": transformers.BloomConfig, "num_hidden_layers": 3}]
)
@pytest.mark.filterwarnings("ignore:.*cannot score trees")
def test_a_model_with_nothing_to_skip_is_refused(shape):
    with pytest.raises(gramrail.GramrailError, match='"skip" needs layers'):
        answer(random_model(**shape), "skip")


def test_recycled_rows_outlive_the_call_and_its_grammar():
    model = random_model()
    first, second = (answer(model, "recycle", max_tokens=12) for _ in range(2))
    assert second.stats.model_passes < first.stats.model_passes
    assert answer(model, "recycle", regex=DIGITS).text == answer(model, None, regex=DIGITS).text


def test_jacobi_converges_at_once_where_context_does_not_matter():
    model = random_model()
    model.hf_model.lm_head.bias = torch.nn.Parameter(
        100.0 * (torch.arange(len(model.tokenizer)) == 70)
    )
    assert answer(model, "jacobi", max_tokens=30).stats.model_passes <= 8


def test_a_twin_drafts_nearly_everything_until_its_head_is_trimmed(monkeypatch):
    run = partial(answer, max_tokens=20)
    whole = run(confident_model(), confident_model())
    monkeypatch.setattr(smaller, "_NARROW_ROWS", 0)
    monkeypatch.setattr(smaller, "_COMMON_ROWS", 100)
    trimmed = run(confident_model(), confident_model())
    assert trimmed.tokens == whole.tokens
    assert trimmed.stats.drafted_tokens < 15 <= whole.stats.drafted_tokens


@pytest.mark.parametrize("tokenizer", [byte_level_tokenizer, space_marker_tokenizer])
def test_a_diffusion_model_drafts_a_block_in_a_pass_and_the_grammar_mends_its_path(tokenizer):
    model, own = confident_model(), tokenizer()
    plain = answer(model, None, regex=DIGITS)
    texts, passes = gramrail.Vocabulary.from_tokenizer(own).tokens, []

    def score(ids):
        """Knows the answer, but likes a forbidden letter better everywhere."""
        passes.append(ids)
        start = ids.index(len(own))
        written = b"".join(texts[token] or b"" for token in ids[:start]).rpartition(b":\n")[2]
        logits = torch.zeros(len(ids), len(own) + 1)
        logits[:, texts.index(b"a")] = 20.5
        for row, digit in zip(logits[start:], plain.text[len(written) :], strict=False):
            row[texts.index(digit.encode())] = 20
        return logits

    drafted = answer(model, function_denoiser(score, tokenizer=own), regex=DIGITS)
    assert drafted.tokens == plain.tokens
    assert len(passes) <= drafted.stats.model_passes <= plain.stats.model_passes / 4


def test_diffusion_gemma_drafts_too():
    model = random_model()
    run = partial(answer, model, max_tokens=8, regex="[ab]{8}")
    assert run(random_diffusion_gemma()).tokens == run(None).tokens


def test_a_translation_keeps_the_bytes_of_split_characters():
    target, small = random_model(byte_level_tokenizer()), random_model(space_marker_tokenizer())
    translation = Translation(target, small)
    tokens = target.tokenizer.encode("international €😀")[:-1]
    assert small.encoder.bytes_of(translation.answer(tokens)) == "international €😀".encode()[:-1]
    for text, token in zip(small.vocabulary.tokens, translation.to_target, strict=True):
        assert text is None or text.startswith(target.vocabulary.tokens[token])


@pytest.mark.slow
def test_every_drafter_gives_the_real_models_greedy_output():
    model = loading.resolve_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    if model.hf_model.dtype != torch.float32:
        pytest.skip("in half precision, a pass's width can change a choice")
    run = partial(answer, model, prompt="Ada King is 36.", max_tokens=24, schema=SCHEMA)
    expected = run(None).tokens
    for draft in ["auto", *DRAFTERS, model]:
        assert run(draft).tokens == expected, draft
