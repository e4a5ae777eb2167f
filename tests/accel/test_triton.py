import os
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


@pytest.mark.parametrize("element", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize(
    ("name", "types", "constants"),
    [
        ("mask_logits", {"rows": "*i32"}, {"INDEXED": False, "BLOCK": cuda.MASK_BLOCK}),
        ("mask_logits", {"rows": "*i64"}, {"INDEXED": True, "BLOCK": cuda.MASK_BLOCK}),
        (
            "draw_blocks",
            {"winners": "*fp64", "temperature": "fp32", "seed": "i64"},
            {"BLOCK": cuda.DRAW_BLOCK},
        ),
    ],
)
def test_the_kernels_compile_for_sm_90(element, name, types, constants, monkeypatch, tmp_path):
    from triton.backends.compiler import GPUTarget

    from gramrail.accel.kernels import triton_source

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = getattr(triton_source, name)
    signature = dict.fromkeys(kernel.arg_names, "i32") | dict.fromkeys(constants, "constexpr")
    signature |= {"logits": f"*{element}", "words": "*i32", **types}
    source = triton.compiler.ASTSource(kernel, signature, constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    assert ".target sm_90" in compiled.asm["ptx"]
    assert compiled.asm["cubin"].startswith(b"\x7fELF")
