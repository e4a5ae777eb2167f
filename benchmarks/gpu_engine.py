"""Times whole calls on a GPU, with random weights in the shapes of Llama 3.2 1B and Llama 3.1 8B.

Only tokens that were not forced count. Random weights say nothing of drafts, so for those the model
is made to choose the tokens of SmolLM2-135M-Instruct's recorded answers, and pays for every pass.
It needs the llama-models package for its vocabulary, and downloads nothing.
"""

import argparse
import json
import tempfile
import warnings
from itertools import pairwise
from pathlib import Path
from statistics import median
from time import perf_counter

import torch
import transformers
from engine import WIDTH, llama3_tokenizer
from native_pass import CACHED, batch

import gramrail
from gramrail.accel.kernels.cuda import upload
from gramrail.accel.models.checkpoint import Checkpoint
from gramrail.accel.runners.captured.runner import CapturedRunner
from gramrail.accel.runners.captured.weights import DeviceWeights
from gramrail.bench.accuracy.extraction import extraction_examples

FIELDS = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads"
SHAPES = {"1B": (2048, 8192, 16, 32, 8), "8B": (4096, 14336, 32, 32, 8), "tiny": (16, 32, 1, 2, 1)}
ANSWERS = json.loads(Path(__file__).with_name("gpu_engine_answers.json").read_text())


class RandomWeights(DeviceWeights):
    def _read(self, name, *shape):
        found = torch.ones(shape, dtype=self.dtype, device=self.device)
        return found if "norm" in name else found.normal_(0, 0.02)


class RandomCheckpoint(Checkpoint):
    def _read_native(self):
        torch.manual_seed(0)
        return RandomWeights(self.config, [], self.device, self.dtype)


class Replaying:
    """Stands before a runner's passes, and makes the next token of a recorded text the best."""

    def __init__(self, forward, texts):
        self._forward, self._children, self._next, self._nodes = forward, {}, {}, {}
        for text in texts:
            node = 0
            for token, following in pairwise(text):
                node = self._children.setdefault((node, token), len(self._children) + 1)
                self._next[node] = following

    @torch.inference_mode()
    def __call__(self, fed):
        scores, nodes = self._forward(fed), []
        for context, start, end, parents in fed.spans:
            node, root = self._nodes[context[-1]] if context else 0, end - max(len(parents), 1)
            for place in range(start, end):
                node = nodes[root + parents[place - root]] if place > root else node
                node = self._children.get((node, fed.tokens[place]))
                self._nodes[fed.blocks[place]] = node
                nodes.append(node)
        wanted = [self._next.get(nodes[place], 0) for place in fed.scored]
        tokens = upload(torch.tensor(wanted, dtype=torch.long), scores.table.device)
        scores.table.scatter_(1, tokens[:, None], 50.0)
        return scores


def schema(number):
    properties = {
        f"title_{number}": {"type": "string", "minLength": 100, "maxLength": 150 + number},
        f"count_{number}": {"type": "integer", "minimum": number, "maximum": 1000 + number},
        "kind": {"enum": [f"{word} {number}" for word in ("cat", "dog", "bird")]},
        "notes": {"type": "string", "minLength": 300, "maxLength": 400},
    }
    return {"type": "object", "properties": properties, "required": list(properties)}


def timed(work):
    start = perf_counter()
    found = work()
    return perf_counter() - start, found


def pass_seconds(weights):
    runner, one = CapturedRunner(weights, 2**28), batch(CACHED, 1)
    runner.forward(batch(0, CACHED)).wait()
    return median(timed(lambda: runner.forward(one).wait())[0] for _ in range(50))


def rate(model, rows, has_schema, **options):
    """The second of two runs, on other prompts and schemas. The first captures the graphs."""
    generator = gramrail.Generator(model, draft=None, max_tokens=2000 if has_schema else 128)
    for first in (0, rows):
        numbers = range(first, first + rows)
        prompts = [f"Describe pet number {each}." for each in numbers]
        constraints = [{"schema": schema(each)} if has_schema else {} for each in numbers]
        start = perf_counter()
        results = generator.batch(prompts, constraints=constraints, batch_size=rows, **options)
    chosen = sum(each.stats.tokens - each.stats.forced_tokens for each in results)
    return chosen / (perf_counter() - start)


def show_replay(model, one_pass, count):
    examples = [each for each in extraction_examples(0) if each.name in ANSWERS][:count]
    encode, end = model.tokenizer.encode, model.tokenizer.eos_token_id
    prompts = [gramrail.Generator(model, schema=e.schema).render(e.prompt) for e in examples]
    answers = [[*encode(ANSWERS[each.name]), end] for each in examples]
    runner = model.deployment().engine.scheduler._runner
    texts = [encode(prompt) + answer for prompt, answer in zip(prompts, answers, strict=True)]
    model.deployment().engine.scheduler._clear()
    runner.forward = Replaying(runner.forward, texts)

    def seconds_of(example, **keywords):
        seconds, result = timed(
            lambda: gramrail.generate(example.prompt, model, schema=example.schema, **keywords)
        )
        if result.text != ANSWERS[example.name]:
            raise SystemExit(f"the replay of {example.name} went astray: {result.text!r}")
        return seconds

    def first_call(example, draft):
        model.memory.clear()
        return seconds_of(example, draft=draft, prefix_cache=False)

    half = len(examples) // 2
    for draft in ("auto", None):  # These capture the graphs.
        for example in examples[:half]:
            first_call(example, draft)
    ratios = [first_call(each, "auto") / first_call(each, None) for each in examples[:half]]
    print(
        f"  Replayed first calls, with drafts against without: at worst {max(ratios):.2f}x the time"
    )
    model.memory.clear()
    seconds, tokens = sum(map(seconds_of, examples[half:])), sum(map(len, answers[half:]))
    print(
        f"  Replayed extraction: {tokens * one_pass / seconds:.2f}x a captured pass for each token"
    )


def show(name, tokenizer, arguments):
    sizes = dict(zip(FIELDS.split(), SHAPES[name], strict=True), vocab_size=WIDTH)
    config = transformers.LlamaConfig(
        **sizes, max_position_embeddings=8192, eos_token_id=tokenizer.eos_token_id
    )
    with tempfile.TemporaryDirectory() as folder:
        config.save_pretrained(folder), tokenizer.save_pretrained(folder)
        stored = RandomCheckpoint(folder, arguments.device, None)
    model, one_pass = (
        gramrail.Model(stored, stored.tokenizer),
        pass_seconds(stored.native_weights()),
    )
    print(f"{name}: a captured pass takes {one_pass * 1e3:.2f} ms, or {1 / one_pass:.0f} tokens/s")
    alone = rate(model, 1, True)
    print(f"  One request: {alone:.0f} tokens/s, {alone * one_pass:.0%} of the captured pass")
    for options in ({}, {"temperature": 1, "top_p": 0.9}):
        held, free = (rate(model, arguments.rows, each, **options) for each in (True, False))
        way = f"{arguments.rows} schemas, {options or 'greedy'}"
        print(f"  {way}: {held:.0f} tokens/s, {held / free:.2f}x of unconstrained", flush=True)
    show_replay(model, one_pass, arguments.replays)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["1B", "8B"])
    parser.add_argument("--device", default="cuda", help="cpu only tries the script, on tiny")
    parser.add_argument("--rows", type=int, default=64)
    parser.add_argument("--replays", type=int, default=len(ANSWERS))
    arguments, tokenizer = parser.parse_args(), llama3_tokenizer()
    warnings.filterwarnings("error", "running without CUDA graphs")
    print(torch.cuda.get_device_name() if arguments.device == "cuda" else arguments.device)
    for name in arguments.shapes:
        show(name, tokenizer, arguments)


if __name__ == "__main__":
    main()
