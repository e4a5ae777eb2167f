"""genlm-control's side of samplers_speed.py, which passes the job as JSON.

It runs SMC with AWRS on the transformers backend, in float32, with the prompt's keys and values
cached once for all particles. The last line of its output has the seconds by kind of constraint.
"""

import asyncio
import json
import sys
import time
from collections import defaultdict

import torch
from genlm.backend.llm import AsyncTransformer
from genlm.control import AWRS, BoolFSA, JsonSchema, PromptedLLM
from transformers import AutoModelForCausalLM, AutoTokenizer


async def run(job):
    backend = AsyncTransformer(
        AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32),
        AutoTokenizer.from_pretrained(job["model"]),
        timeout=0.002,  # It waits this long to fill a batch; the default is ten times that.
    )
    llm, clock, seconds = PromptedLLM(backend), getattr(time, job["clock"]), defaultdict(float)
    for seed, (prompt, constraint) in enumerate(job["tasks"]):
        ((kind, source),) = constraint.items()
        potential = JsonSchema(source) if kind == "schema" else BoolFSA.from_regex(source)
        llm.prompt_ids = prompt
        sampler = AWRS(llm, potential.coerce(llm, f=b"".join), seed=seed)
        backend.clear_cache()
        started = clock()
        backend.cache_kv(prompt)
        await sampler.smc(job["particles"], ess_threshold=0.5, max_tokens=job["max_tokens"])
        seconds[kind] += clock() - started
        await sampler.cleanup()
    return seconds


if __name__ == "__main__":
    print(json.dumps(asyncio.run(run(json.loads(sys.argv[1])))))
