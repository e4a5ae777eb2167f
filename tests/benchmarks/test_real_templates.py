import os
import runpy
from pathlib import Path

import pytest

import toy_formats as toys

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "chat_templates.py"
NAMED = """
Mistral Ministral Devstral DeepSeek-R1 DeepSeek-V Kimi granite functionary Qwen-Q Qwen3-Coder
Qwen3.5 GLM MiniMax-M1 MiniMax-M2 MiniMax-M3 LFM gemma-4 gpt-oss Seed-OSS Step Nemotron Llama-3
"""


def test_the_script_tells_a_template_that_passes_from_one_that_does_not():
    examine, template = runpy.run_path(SCRIPT)["examine"], toys.TAGS.replace("<|turn|>", "</s>")
    assert examine(template)[1:] == ("tags", True, True, True, True)
    cut_short = template.replace("{{ k }}", "{{ k[:-1] if k == 'days' else k }}")
    assert examine(cut_short)[1:] == ("tags", False, False, True, False)


@pytest.mark.skipif(
    "GRAMRAIL_CHAT_TEMPLATES" not in os.environ,
    reason="set GRAMRAIL_CHAT_TEMPLATES to llama.cpp's models/templates folder",
)
def test_real_templates():
    script = runpy.run_path(SCRIPT)
    outcomes = script["examine_all"](os.environ["GRAMRAIL_CHAT_TEMPLATES"])
    with_tools = {name: each for name, each in outcomes.items() if each.has_tools}
    shown = [each for each in with_tools.values() if each.passes and each.one_call]
    assert len(shown) >= 0.9 * len(with_tools) > 0
    for family in NAMED.split():
        members = {name: each.passes for name, each in with_tools.items() if family in name}
        assert members and all(members.values()), members
