import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gramrail.accel.kernels import cuda

triton = pytest.importorskip("triton")


def test_the_kernels_pass_their_checks_in_the_interpreter():
    checks = Path(__file__).with_name("device_checks.py")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", checks],
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


def compiled_for_sm_90(name, types, constants, monkeypatch, tmp_path):
    """With the alignment that Triton finds in torch's tensors and in a usual width."""
    from triton.backends.compiler import GPUTarget

    from gramrail.accel.kernels import triton_source

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = getattr(triton_source, name)
    signature = (
        dict.fromkeys(kernel.arg_names, "i32") | types | dict.fromkeys(constants, "constexpr")
    )
    aligned = {
        (place,): [["tt.divisibility", 16]]
        for place, each in enumerate(kernel.arg_names)
        if each not in (*constants, "scale", "window", "word_count")
    }
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    assert compiled.asm["cubin"].startswith(b"\x7fELF")
    return compiled


@pytest.mark.parametrize(
    ("element", "rows"), [("fp32", "*i32"), ("bf16", "*i32"), ("fp16", "*i64")]
)
def test_the_mask_kernel_stores_whole_vectors(element, rows, monkeypatch, tmp_path):
    types = {"logits": f"*{element}", "words": "*i32", "rows": rows}
    constants = {"token_stride": 1, "INDEXED": rows == "*i64", "WORDS": cuda.MASK_WORDS}
    ptx = compiled_for_sm_90("mask_logits", types, constants, monkeypatch, tmp_path).asm["ptx"]
    assert set(re.findall(r"st\.global\S*", ptx)) == {"st.global.v4.b32"}


@pytest.mark.parametrize(("element", "size"), [("bf16", 128), ("fp32", 24)])
def test_the_attention_kernel_fits_a_small_card(element, size, monkeypatch, tmp_path):
    types = dict.fromkeys(("queries", "cache", "mixed"), f"*{element}")
    types |= dict.fromkeys(("places", "tiles", "keys"), "*i32") | {
        "log_sums": "*fp32",
        "scale": "fp32",
    }
    constants = cuda.attention_constants(4, size, int(element[2:]) // 8)
    compiled = compiled_for_sm_90("attend", types, constants, monkeypatch, tmp_path)
    assert compiled.metadata.shared <= 99 * 1024
