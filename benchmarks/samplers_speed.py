"""What 8 SMC particles cost, against one sample, and genlm-control or else 8 samples.

    python benchmarks/samplers_speed.py [--model NAME] [--prompts N] [--genlm PYTHON]

All draw at temperature 1 without drafts, and take turns on each prompt. A "cold" call reads its
prompt; a "warm" one finds it in the cache. Compiling is not timed. `--genlm` names the Python of an
environment that has genlm-control, which runs samplers_genlm.py under a cap on time and memory.
"""

import argparse
import json
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import psutil

import gramrail
from gramrail.sampler.prompts import Prompt

HERE = Path(__file__).parent
PARTICLES, MAX_TOKENS = 8, 64
PEER_SECONDS, PEER_BYTES = 600, 8 * 2**30
PATTERNS = {
    "When did Apollo 11 land? Answer as YYYY-MM-DD.": r"\d{4}-\d{2}-\d{2}",
    "Name three fruits, separated by commas.": r"[A-Za-z]{3,12}(, [A-Za-z]{3,12}){2}",
    "Invent an email address for Ada Lovelace.": r"[a-z.]{3,16}@[a-z]{3,10}\.(com|org)",
    "Say in one short sentence why the sea is salty.": r"[A-Z][a-z]*( [a-z]+){3,12}\.",
}


def tasks(count):
    """`count` of each kind. No two have the same constraint."""
    for task in json.loads((HERE / "show_schema_records.json").read_text())[:count]:
        schema = {**task["schema"], "additionalProperties": False}
        yield f"Extract the record as JSON.\n\n{task['records'][0]['text']}", {"schema": schema}
    yield from ((prompt, {"regex": regex}) for prompt, regex in list(PATTERNS.items())[:count])


def lanes(model, constraint, prefix_cache, has_peer):
    shared = {"draft": None, "prefix_cache": prefix_cache, "show_schema": False, **constraint}
    plain = gramrail.Generator(model, **shared)
    smc = gramrail.Generator(model, sampler="smc", particles=PARTICLES, **shared)
    found = {"one sample": (plain, 1), "SMC": (smc, 1)}
    return found if prefix_cache or has_peer else found | {"8 samples": (plain, PARTICLES)}


def run_peer(python, job):
    """The seconds for each kind of constraint, or why there are none."""
    command = [python, str(HERE / "samplers_genlm.py"), json.dumps(job)]
    deadline = time.monotonic() + PEER_SECONDS
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        while time.monotonic() < deadline and child.memory_info().rss < PEER_BYTES:
            try:
                lines = child.communicate(timeout=1)[0].splitlines()
            except subprocess.TimeoutExpired:
                continue
            return json.loads(lines[-1]) if child.returncode == 0 else "it failed"
        child.kill()
    return "it ran out of time or memory"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompts", type=int, default=3, help="of each kind")
    parser.add_argument("--genlm", metavar="PYTHON")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    model = gramrail.load(arguments.model, device="cpu")
    seconds, passes, peer_tasks = defaultdict(float), defaultdict(int), []
    for seed, (prompt, constraint) in enumerate(tasks(arguments.prompts)):
        (kind,) = constraint
        gramrail.generate(
            prompt, model, show_schema=False, max_tokens=MAX_TOKENS, best_effort=True, **constraint
        )
        for cache in ("cold", "warm"):
            for name, (generator, n) in lanes(
                model, constraint, cache == "warm", arguments.genlm
            ).items():
                started = clock()
                results = generator.sample(
                    prompt, n, max_tokens=MAX_TOKENS, best_effort=True, seed=seed
                )
                seconds[kind, cache, name] += clock() - started
                passes[kind, cache, name] += sum(each.stats.model_passes for each in results)
        peer_tasks.append((Prompt.read(prompt).encode(model.tokenizer, chat=True), constraint))
    for (kind, cache, name), total in seconds.items():
        ratio = total / seconds[kind, cache, "one sample"]
        count = passes[kind, cache, name]
        print(f"{kind:7}{cache:5}{name:14}{total:7.2f} s {ratio:6.2f}x one sample {count:5} passes")
    if arguments.genlm:
        job = {"model": arguments.model, "particles": PARTICLES, "max_tokens": MAX_TOKENS}
        job |= {"clock": clock.__name__, "tasks": peer_tasks}
        outcome = run_peer(arguments.genlm, job)
        if isinstance(outcome, str):
            print(f"genlm-control gave no figures: {outcome}")
            return
        for kind, total in outcome.items():
            ratio = total / seconds[kind, "cold", "SMC"]
            print(f"{kind:7}cold {'genlm-control':14}{total:7.2f} s {ratio:6.2f}x SMC")


if __name__ == "__main__":
    main()
