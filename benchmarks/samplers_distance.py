"""Each sampler's distance from the true distribution, against the model passes that it has used.

    python benchmarks/samplers_distance.py [--samples N] [--runs N] [--plot FILE]

The model is a tiny random Llama whose tokens include "00" and "01", so most texts have several
spellings. The truth is enumerated with plain forward passes and `re`. The distance is the total
variation between the weighted samples' texts and the truth, averaged over runs.
"""

import argparse
import itertools
import re
from collections import Counter

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import gramrail

PATTERN, LENGTH, PROMPT = "00000|1[01]{4}", 5, "2"
PIECES = ("0", "1", "2", "00", "01", "<|end|>")
SAMPLERS = {"mask": "Masking", "awrs": "AWRS", "asap": "ASAp", "cars": "CARS", "smc": "SMC"}


def tiny_model():
    vocab = {piece: token for token, piece in enumerate(PIECES)}
    backend = Tokenizer(models.BPE(vocab, [("0", "0"), ("0", "1")]))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=PIECES[-1])
    config = transformers.LlamaConfig(
        vocab_size=len(PIECES),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.1,
        bos_token_id=None,
        eos_token_id=len(PIECES) - 1,
    )
    torch.manual_seed(0)
    return gramrail.Model(transformers.LlamaForCausalLM(config), tokenizer)


def true_law(model):
    law, end = Counter(), len(PIECES) - 1
    for length in range(1, LENGTH + 1):
        for tokens in itertools.product(range(end), repeat=length):
            if re.fullmatch(PATTERN, text := "".join(PIECES[token] for token in tokens)):
                with torch.no_grad():
                    logits = model.hf_model(torch.tensor([[PIECES.index(PROMPT), *tokens]])).logits
                law[text] += float(logits[0].softmax(-1)[range(length + 1), [*tokens, end]].prod())
    return {text: chance / law.total() for text, chance in law.items()}


def distance(results, law):
    found, total = Counter(), sum(result.weight for result in results)
    for result in results:
        found[result.text] += result.weight / total
    return sum(abs(found[text] - law.get(text, 0)) for text in {*found, *law}) / 2


def curve(model, sampler, sizes, law, seed):
    """Passes and distance at each size. SMC's particles share their passes, so a size is a run."""
    generator = gramrail.Generator(model, regex=PATTERN, sampler=sampler, draft=None, chat=False)
    if sampler == "smc":
        runs = [generator.sample(PROMPT, size, seed=seed) for size in sizes]
        return [(run[0].stats.model_passes, distance(run, law)) for run in runs]
    if sampler in ("mask", "awrs"):  # These pay for every sample, and soon leave the plot.
        sizes = sizes[:-2]
    results = generator.sample(PROMPT, sizes[-1], seed=seed)
    passes = np.cumsum([result.stats.model_passes for result in results])
    return [(passes[size - 1], distance(results[:size], law)) for size in sizes]


def plot(curves, path):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for (sampler, points), marker in zip(curves.items(), "ovs^D", strict=True):
        axes.loglog(*points.T, marker=marker, markersize=4, label=SAMPLERS[sampler])
    axes.set(xlabel="Model passes", ylabel="Total variation from the true distribution")
    axes.set_title(f"{PATTERN}; each point has about twice the samples of the last", fontsize=10)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "samplers"}):
        figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--plot", metavar="FILE", help="such as docs/samplers.svg")
    arguments = parser.parse_args()
    model = tiny_model()
    law = true_law(model)
    sizes = np.geomspace(min(8, arguments.samples), arguments.samples, 7).round().astype(int)
    print(f"The true probability of 00000 is {law['00000']:.3f}.")
    curves = {}
    for sampler, name in SAMPLERS.items():
        runs = np.array([curve(model, sampler, sizes, law, seed) for seed in range(arguments.runs)])
        curves[sampler] = runs.mean(axis=0)
        (passes, mean), worst = curves[sampler][-1], runs[:, -1, 1].max()
        print(f"{name:8} distance {mean:.3f} (at worst {worst:.3f}) after {passes:,.0f} passes")
    if arguments.plot:
        plot(curves, arguments.plot)


if __name__ == "__main__":
    main()
