"""The Triton kernels against torch and NumPy: on a GPU, or else in Triton's interpreter.

Triton settles on its interpreter when it is imported, so test_triton.py runs this file in a
process of its own. `make gpu` runs it directly.
"""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from gramrail.accel import apply_mask
from gramrail.accel.device_drawing import draw_on_device
from gramrail.accel.kernels import cuda, portable
from gramrail.accel.runners.captured import tables
from gramrail.accel.runners.captured.trial import attention_error
from gramrail.sampler.options import Options
from gramrail.sampler.sampling import Sampler
from toy_llamas import FAMILIES, captured_runner, largest_error, saved

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
DTYPES = [torch.float32, torch.float16, torch.bfloat16]

on_gpu = pytest.mark.skipif(INTERPRETED, reason="needs a GPU")


@pytest.fixture(autouse=True)
def triton_is_used(monkeypatch):
    if INTERPRETED:
        monkeypatch.setattr(cuda, "can_run", lambda logits: True)
        monkeypatch.setattr("gramrail.accel.kernels.cpu.kernel_for", lambda dtype: None)
    assert cuda.can_run(torch.zeros(1, device=DEVICE))


def random_words(*shape):
    return np.random.default_rng(0).integers(-(2**31), 2**31, size=shape, dtype=np.int32)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("indices", [None, [2, 0]])
@pytest.mark.parametrize(
    ("width", "word_count", "step"), [(1, 1, 1), (70, 5, 2), (4200, 100, 1), (4099, 129, 1)]
)
def test_masking_equals_torch_and_stays_inside_the_view(dtype, indices, width, word_count, step):
    table = torch.randn(3, 2, width * step + 5).to(DEVICE, dtype)
    expected, view = table.clone(), np.s_[:, 1, 3 : 3 + width * step : step]
    words = random_words(3, word_count)
    words[:, 1::4], words[:, 2::4] = 0, -1
    portable.mask_rows(expected[view], torch.from_numpy(words).to(DEVICE), indices)
    apply_mask(table[view], words, indices)
    assert torch.equal(table, expected)


@pytest.mark.parametrize("dtype", DTYPES[: 2 if INTERPRETED else 3])  # It cannot multiply bfloat16.
@pytest.mark.parametrize(("heads", "key_heads", "size"), [(6, 2, 24), (2, 2, 64), (40, 1, 8)])
def test_attention_equals_that_in_torch(dtype, heads, key_heads, size):
    shape = SimpleNamespace(heads=heads, key_heads=key_heads, head_size=size)
    error = attention_error(shape, torch.device(DEVICE), dtype)
    assert error < 4 * torch.finfo(dtype).eps + 1e-5


@pytest.mark.parametrize("name", ["qwen2"] if INTERPRETED else FAMILIES)
def test_the_step_with_its_kernel_has_the_logits_of_transformers(name, tmp_path, monkeypatch):
    monkeypatch.setattr(portable, "attend", cuda.attend)
    monkeypatch.setattr(tables, "_LONG_CONTEXT", 100)
    family, settings = FAMILIES[name]
    folder = saved(tmp_path, family, **settings)
    assert largest_error(folder, captured_runner(folder, DEVICE)) < 1e-4


def sampler_at(temperature):
    return Sampler(Options(temperature=temperature), np.random.default_rng(0), draw_on_device)


def test_draws_follow_the_tempered_law():
    logits = torch.tensor([9.0, 1.0, 2.0, 0.0], device=DEVICE)
    mask, sampler = np.array([0b1110], np.int32), sampler_at(0.7)
    count = 100 if INTERPRETED else 20_000
    drawn = np.bincount([sampler.choose(logits, mask) for _ in range(count)], minlength=4)
    law = (logits[1:] / 0.7).softmax(0).cpu().numpy()
    assert drawn[0] == 0
    assert np.abs(drawn[1:] / count - law).max() < 1.3 / count**0.5


def test_ties_go_to_the_first_token_as_on_the_host():
    mask = np.full(80, -4, np.int32)
    assert sampler_at(0).choose(torch.zeros(2500, device=DEVICE), mask) == 2


@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_are_not_finite_are_left_to_the_host(temperature):
    sampler = sampler_at(temperature)
    mask = np.array([0b0110], np.int32)
    assert sampler.choose(torch.full((4,), -torch.inf, device=DEVICE), mask) in (1, 2)
    assert sampler.choose(torch.tensor([torch.nan, -99, 0, 99], device=DEVICE), mask) == 2
    with pytest.raises(ValueError, match="logits hold nan"):
        sampler.choose(torch.tensor([0, 1, torch.nan, 0], device=DEVICE), mask)


@on_gpu
def test_a_mask_is_sent_without_waiting_and_may_be_refilled_at_once():
    logits, words = torch.zeros(64, device=DEVICE), np.array([1, 0], np.int32)
    apply_mask(logits.clone(), words)
    torch.cuda.synchronize()
    torch.cuda._sleep(10**9)
    apply_mask(logits, words)
    assert not torch.cuda.current_stream().query()
    words[:] = -1
    assert logits.isfinite().nonzero().tolist() == [[0]]


@on_gpu
def test_generation_on_the_gpu_equals_that_on_the_host():
    from gramrail import Generator
    from toy_models import random_model

    model, prompts = random_model(), ["Hi", "the answer is here"]
    expected = [Generator(model, regex="[a-z]{5,12}")(prompt).text for prompt in prompts]
    model = random_model()
    model.hf_model.to(DEVICE)
    generator = Generator(model, regex="[a-z]{5,12}")
    assert [generator(prompt).text for prompt in prompts] == expected
    assert [result.text for result in generator.batch(prompts)] == expected


@on_gpu
@pytest.mark.filterwarnings("error:running without CUDA graphs")
@pytest.mark.parametrize("options", [{}, {"temperature": 1, "top_p": 0.9, "seed": 0}])
def test_captured_calls_equal_those_on_the_host(options, tmp_path):
    from gramrail import Generator, load

    folder, prompts = saved(tmp_path), ["yes", "hello world " * 200, "hello no"]
    host, device = (
        Generator(load(folder, name, "float32", runner="native"), regex="[a-z ]{20}", **options)
        for name in ("cpu", DEVICE)
    )
    wanted = [host(prompt).text for prompt in prompts]
    assert [device(prompt).text for prompt in prompts] == wanted
    assert [device(prompt).text for prompt in prompts] == wanted
