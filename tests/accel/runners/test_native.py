"""The native runner gives transformers' logits, and takes no model that it may not understand."""

import json
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import gramrail
from gramrail.accel.runners.native import jobs
from gramrail.accel.runners.native.architecture import Unsupported
from gramrail.accel.runners.native.runner import NativeRunner
from gramrail.accel.runners.native.stored import weight_files
from toy_llamas import FAMILIES, YARN, largest_error, saved

WORDS = {"regex": "[a-z ]{20}", "chat": False}


def native_error(folder, **loading):
    model = gramrail.load(folder, runner="native", **loading)
    return largest_error(folder, NativeRunner(model._source.native_weights(), 2**24, model.dtype))


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_has_the_logits_of_transformers(name, tmp_path):
    family, settings = FAMILIES[name]
    assert native_error(saved(tmp_path, family, **settings)) < 2e-5


@pytest.mark.parametrize("stored", [torch.float16, torch.float32])
def test_weights_keep_the_bits_that_they_have(stored, tmp_path):
    assert native_error(saved(tmp_path, stored=stored, tie_word_embeddings=True)) < 2e-5


@pytest.mark.parametrize("loading", [{"quantize": "int8"}, {"dtype": "bfloat16"}])
def test_fewer_bits_stay_close(loading, tmp_path):
    folder = saved(tmp_path, stored=torch.float32, tie_word_embeddings=True, mlp_bias=True)
    assert 1e-4 < native_error(folder, **loading) < 0.08


def test_more_threads_than_cores_give_the_same_bits(tmp_path, monkeypatch):
    alone = native_error(saved(tmp_path))
    monkeypatch.setattr(jobs, "_LEAST_SHARED", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 7)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(native_error, tmp_path).result(timeout=120) == alone


@pytest.mark.slow
@pytest.mark.parametrize("features", ["", "+avx,+avx2,+fma,+f16c"])
def test_older_processors(features):
    if platform.machine() != "x86_64":
        pytest.skip("these are features of x86")
    env = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "family or bits"]
    assert subprocess.run(command, env=env, check=False).returncode == 0


@pytest.mark.parametrize("draft", ["auto", "skip", "recycle"])
def test_calls_are_those_of_transformers(draft, tmp_path):
    folder, prompts = (
        saved(tmp_path, num_hidden_layers=4),
        ["yes", "hello world " * 200, "hello no"],
    )
    native, plain = (
        gramrail.Generator(
            gramrail.load(folder, runner=runner, cache_bytes=2**17), draft=draft, **WORDS
        ).batch(prompts)
        for runner in ("auto", "transformers")
    )
    assert native == plain
    assert native[0].logprob == pytest.approx(plain[0].logprob, abs=1e-3)
    assert (native[0].stats.runner, plain[0].stats.runner) == ("native", "transformers")


def test_the_transformers_model_is_built_on_demand_and_its_edits_are_obeyed(tmp_path):
    model = gramrail.load(saved(tmp_path))
    before = gramrail.generate("yes", model, **WORDS)
    assert model._source._weights is None
    head, (z,) = model.hf_model.lm_head, model.tokenizer.encode("z")
    assert gramrail.generate("yes", model, **WORDS).stats.runner == "native"
    with head.register_forward_hook(lambda *given: given[2].index_fill(-1, torch.tensor([z]), 99)):
        hooked = gramrail.generate("yes", model, **WORDS)
    assert (hooked.text, hooked.stats.runner) == ("z" * 20, "transformers")
    assert gramrail.generate("yes", model, **WORDS) == before


def configured(**entries):
    def change(folder):
        file = folder / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | entries))

    return change


def with_another_tensor(folder):
    file = folder / "model.safetensors"
    save_file(load_file(file) | {"model.scale": torch.ones(1)}, file, {"format": "pt"})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (configured(hidden_act="gelu"), "hidden_act='gelu'"),
        (configured(logit_scale=2), "logit_scale=2"),
        (
            configured(rope_parameters={"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}),
            "dynamic",
        ),
        (configured(model_type="granite"), "Granite"),
        (with_another_tensor, "model.scale"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*cannot score trees")
def test_what_is_not_understood_runs_on_transformers(change, cause, tmp_path):
    change(saved(tmp_path))
    assert gramrail.generate("yes", gramrail.load(tmp_path), **WORDS).stats.runner == "transformers"
    for insisting in ({"runner": "native"}, {"quantize": "int8"}):
        with pytest.raises(gramrail.ModelError, match=cause):
            gramrail.load(tmp_path, **insisting)


def test_a_sharded_checkpoint_is_read(tmp_path):
    whole = gramrail.load(saved(tmp_path / "whole"))
    whole.hf_model.save_pretrained(tmp_path / "shards", max_shard_size="60KB")
    whole.tokenizer.save_pretrained(tmp_path / "shards")
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 2
    assert native_error(tmp_path / "shards") < 2e-5


@pytest.mark.parametrize(
    "options",
    [{"runner": "fast"}, {"quantize": "int4"}, {"quantize": "int8", "runner": "transformers"}],
)
def test_a_wrong_option_is_named(options, tmp_path):
    with pytest.raises(gramrail.GramrailError, match=next(iter(options))):
        gramrail.load(tmp_path, **options)


@pytest.mark.parametrize("default", [torch.float16, torch.bfloat16, torch.float64])
def test_the_defaults_of_torch_change_nothing(default, tmp_path):
    wanted = gramrail.generate("yes", saved(tmp_path, rope_parameters=YARN), **WORDS)
    torch.set_default_dtype(default)
    try:
        with torch.device("meta"):
            model = gramrail.load(tmp_path, device="cpu")
    finally:
        torch.set_default_dtype(torch.float32)
    assert gramrail.generate("yes", model, **WORDS).logprob == pytest.approx(wanted.logprob)


def test_what_numba_turns_off_is_not_used():
    code = "from gramrail.accel.runners.native.layout import *; exit(LANES + HAS_INT8_DOTS)"
    env = os.environ | {"NUMBA_ENABLE_AVX": "0"}
    env.pop("NUMBA_CPU_FEATURES", None)
    assert subprocess.run([sys.executable, "-c", code], env=env, check=False).returncode == 4


def test_a_bfloat16_model_drafts_for_itself(tmp_path):
    model = gramrail.load(saved(tmp_path, num_hidden_layers=4), dtype="bfloat16")
    assert gramrail.generate("yes", model, draft="skip", **WORDS).stats.runner == "native"


def test_a_token_that_the_model_lacks_is_refused(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(saved(tmp_path))
    saved(tmp_path, vocab_size=len(tokenizer))
    tokenizer.add_tokens(["<new>"])
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(gramrail.ModelError, match="has no row"):
        gramrail.generate("a <new>" + " hello world" * 50, tmp_path, **WORDS)


def test_an_adapter_on_the_hub_is_left_to_transformers(monkeypatch):
    monkeypatch.setattr(transformers.utils, "is_peft_available", lambda: True)
    monkeypatch.setattr(transformers.utils, "cached_file", lambda _, file, revision: file)
    with pytest.raises(Unsupported, match="adapter"):
        weight_files("some/model", None)


@pytest.mark.parametrize("change", [shutil.rmtree, lambda at: saved(at, initializer_range=0.5)])
def test_the_transformers_model_is_not_built_from_other_files(change, tmp_path):
    model, other = (gramrail.load(saved(tmp_path)), gramrail.load(tmp_path))
    (tmp_path / "answers.json").write_text("[]")
    before = gramrail.generate("yes", gramrail.Model(other.hf_model, other.tokenizer), **WORDS)
    change(tmp_path)
    with pytest.raises(gramrail.ModelError, match="changed or gone"):
        _ = model.hf_model
    assert gramrail.generate("yes", model, **WORDS) == before


def test_a_seeded_call_in_int8_takes_nothing_from_earlier_ones(tmp_path):
    model, prompt = gramrail.load(saved(tmp_path), quantize="int8"), "hello world " * 20
    first, second = (
        gramrail.generate(prompt, model, seed=1, temperature=1, **WORDS) for _ in range(2)
    )
    assert first == second and first.stats.reused_tokens == second.stats.reused_tokens
