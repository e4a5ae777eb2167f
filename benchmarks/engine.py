"""Measures the engine: shared passes, host time, memory for long prompts, and a keystroke.

`snips FOLDER` reads the train_*.json files of SNIPS (sonos/nlu-benchmark). `host` needs the
llama-models package, for its vocabulary.
"""

import argparse
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import torch
import transformers

import gramrail
from gramrail.accel.engine.packing import Packing
from gramrail.accel.runners.logits import Logits
from gramrail.bench.accuracy.snips import snips_examples

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS, WIDTH = 64, 128_256
RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 60},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "kind": {"enum": ["cat", "dog", "bird"]},
        "notes": {
            "type": "array",
            "items": {"type": "string", "maxLength": 200},
            "minItems": 3,
            "maxItems": 3,
        },
    },
    "required": ["name", "age", "kind", "notes"],
}


def snips(arguments):
    """Each way gets a model of its own, which has read and learnt nothing."""
    tasks = sorted(
        snips_examples(arguments.folder, 0)[: arguments.count], key=lambda each: each.group
    )
    prompts, rows = [task.prompt for task in tasks], [{"schema": task.schema} for task in tasks]

    def in_turn(model, spread=map):
        def call(prompt, row):
            return gramrail.generate(prompt, model, max_tokens=128, best_effort=True, **row)

        return list(spread(call, prompts, rows))

    def batch(model):
        generator = gramrail.Generator(model, max_tokens=128, best_effort=True)
        return generator.batch(prompts, constraints=rows)

    ways = {"in turn": in_turn, "a batch": batch}
    ways["eight threads"] = lambda model: in_turn(model, ThreadPoolExecutor(8).map)
    found = {}
    for name, way in ways.items():
        model = gramrail.load(MODEL)
        gramrail.generate(
            "Hi", model, schema={"type": "array", "maxItems": 1}, best_effort=True, max_tokens=9
        )
        started = time.perf_counter()
        texts = [result.text for result in way(model)]
        found[name] = seconds, _ = time.perf_counter() - started, texts
        equal = sum(map(str.__eq__, texts, found["in turn"][1]))
        ratio = found["in turn"][0] / seconds
        print(f"{name}: {seconds:.1f} s, {ratio:.2f}x, {equal} of {len(texts)} texts equal")


class StandIn:
    """A runner that costs nothing. Its rows are random, and too many for a processor's cache."""

    block_limit, pass_tokens = 10**6, 2048

    def __init__(self, spread):
        torch.manual_seed(0)
        self._rows, self._next = [*torch.randn(509, WIDTH) * spread], 0

    def forward(self, batch):
        first, self._next = self._next, self._next + len(batch.scored)
        return Logits([self._rows[place % 509] for place in range(first, self._next)])

    def clear(self):
        pass


def llama3_tokenizer():
    from transformers.convert_slow_tokenizer import TikTokenConverter

    folder = find_spec("llama_models").submodule_search_locations[0]
    backend = TikTokenConverter(str(Path(folder, "llama3", "tokenizer.model"))).converted()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|end|>")


def host(arguments):
    tokenizer = llama3_tokenizer()
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.LlamaConfig(
        vocab_size=WIDTH, eos_token_id=tokenizer.eos_token_id, **sizes
    )
    model = gramrail.Model(transformers.AutoModelForCausalLM.from_config(config), tokenizer)
    model.deployment().engine.scheduler = Packing(StandIn(arguments.spread))
    prompts = [f"Describe pet number {row}." for row in range(ROWS)]
    for name, constraint in (
        ("a schema", {"schema": RECORD, "max_tokens": 2000}),
        ("free text", {"max_tokens": 128}),
    ):
        for draws in ({}, {"temperature": 1}, {"temperature": 1, "top_p": 0.9}):
            generator, times = gramrail.Generator(model, **constraint, **draws), []
            for _ in range(arguments.repeats + 1):
                started = time.perf_counter()
                results = generator.batch(prompts, batch_size=ROWS)
                times.append(
                    (time.perf_counter() - started) / sum(len(each.tokens) for each in results)
                )
            median = sorted(times[1:])[arguments.repeats // 2]
            print(
                f"{name}, {draws or 'greedy'}: {median * 1e6:.0f} µs for a row's token", flush=True
            )


def memory(arguments):
    """One layer in six of the real model, since attention over long prompts is slow on a CPU."""
    if arguments.tokens is None:
        for tokens in (2_000, 5_000, 10_000, 20_000):
            subprocess.run([sys.executable, __file__, "memory", f"--tokens={tokens}"], check=True)
        return
    config = transformers.AutoConfig.from_pretrained(
        MODEL, num_hidden_layers=5, max_position_embeddings=32_768
    )
    hf_model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    model = gramrail.Model(hf_model, transformers.AutoTokenizer.from_pretrained(MODEL))
    generator = gramrail.Generator(model, regex="[a-z]{20}")
    generator("Hi")  # It leaves the chat's header in the cache.
    Path("/proc/self/clear_refs").write_text("5")
    before, stats = peak_kilobytes(), generator(" word" * arguments.tokens).stats
    added = (peak_kilobytes() - before) / 1024
    print(f"{stats.prompt_tokens:,} tokens, {stats.reused_tokens} reused: {added:.0f} MiB more")


def peak_kilobytes():
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0])


def keystroke(arguments):
    model, source = gramrail.load(MODEL), Path(json.decoder.__file__).read_text()
    cursor = source.rindex("obj, end = self.scan_once")
    for typed in range(arguments.count):
        prefix = source[: cursor + typed]
        stats = gramrail.complete(prefix, grammar="python", model=model, max_tokens=12).stats
        fed = stats.prompt_tokens - stats.reused_tokens
        print(
            f"{fed} of {stats.prompt_tokens} fed, first token in {stats.first_token_seconds:.2f} s"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {run: commands.add_parser(run.__name__) for run in (snips, host, memory, keystroke)}
    for run, each in parsers.items():
        each.set_defaults(run=run)
    parsers[snips].add_argument("folder", type=Path)
    parsers[snips].add_argument("--count", type=int, default=70, help="utterances")
    parsers[host].add_argument("--spread", type=float, default=2, help="the logits' deviation")
    parsers[host].add_argument("--repeats", type=int, default=3)
    parsers[memory].add_argument("--tokens", type=int)
    parsers[keystroke].add_argument("--count", type=int, default=5)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
