"""Trains a small masked-diffusion model to turn a sentence into a JSON record.

It is a ModernBERT of about 0.15 million weights, saved as a folder that `gramrail.load` opens.
Part of each answer is masked, and the loss is on the masked slots. A gap need not be as long as
its text: the model learns to write from the left, and to put end-of-text in the slots left over.
Usage: python benchmarks/train_diffusion.py [--steps N] [--folder FOLDER]
"""

import argparse
import json
import random
import re
import time
from pathlib import Path

import tokenizers
import torch
import transformers
from diffusion_records import draw_record
from torch.nn.functional import cross_entropy

FOLDER = Path.home() / ".cache" / "gramrail" / "records-diffusion"
STEPS = 1800
BATCH = 12
PAD, CLS, END, MASK = range(4)
UNSCORED = -100
SPACE = "Ġ"
PIECES = r'\{"|":|",| "| ?[A-Za-z]+| ?\d+|[\s\S]'
VALUES = re.compile(r'(?<=: ")[^"]+|(?<=:) \d+|(?<=\[)[^]]+')


def build_tokenizer(rng):
    """Byte-level BPE that spells each word and number of the records as one token."""
    splitting = tokenizers.pre_tokenizers
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = splitting.Sequence(
        [
            splitting.Split(tokenizers.Regex(PIECES), "isolated"),
            splitting.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    backend.decoder = tokenizers.decoders.ByteLevel()
    specials = {"pad_token": "[PAD]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
    specials["mask_token"] = "[MASK]"
    trainer = tokenizers.trainers.BpeTrainer(
        special_tokens=list(specials.values()),
        initial_alphabet=splitting.ByteLevel.alphabet(),
        show_progress=False,
    )
    drawn = [draw_record(rng, held_out=False) for _ in range(2000)]
    backend.train_from_iterator([text + json.dumps(record) for text, record in drawn], trainer)
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single="[CLS] $A [SEP]", special_tokens=[("[CLS]", CLS), ("[SEP]", END)]
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **specials)


def build_model(vocab):
    config = transformers.ModernBertConfig(
        vocab_size=len(vocab),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=3,
        num_attention_heads=4,
        max_position_embeddings=1024,
        global_attn_every_n_layers=1,
        global_rope_theta=3000.0,
        attention_bias=True,
        initializer_range=0.1,
        ends_gaps=True,
        pad_token_id=PAD,
        bos_token_id=CLS,
        cls_token_id=CLS,
        eos_token_id=END,
        sep_token_id=END,
    )
    model = transformers.ModernBertForMaskedLM(config)
    start_as_copier(model, vocab)
    return model


@torch.no_grad()
def start_as_copier(model, vocab):
    """Initial weights under which attention passes tokens on as they are (Trockman and Kolter,
    2023), and a word is nearly the same with a space before it. Copying is then learnt sooner."""
    embeddings, width = model.get_input_embeddings().weight, model.config.hidden_size
    space = embeddings.normal_(std=0.2)[vocab[SPACE]].clone()
    for piece, token in vocab.items():
        if piece.startswith(SPACE) and piece[1:] in vocab:
            embeddings[token] = embeddings[vocab[piece[1:]]] + space / 2
    for layer in model.model.layers:
        rotation = torch.nn.init.orthogonal_(torch.empty(width, width))
        layer.attn.Wqkv.weight[2 * width :] = rotation
        layer.attn.Wo.weight[:] = rotation.T
    model.head.dense.weight[:] = torch.eye(width)


def mask_anywhere(rng, answer, length):
    """The answer padded or cut to `length`, with its start shown and the rest masked at random."""
    target = (answer.ids + [END] * length)[:length]
    shown = rng.choice([0, rng.randrange(6), rng.randrange(min(len(answer.ids), length))])
    rate = rng.choice([1, rng.random() ** 0.5])
    return [(token, at >= shown and rng.random() < rate) for at, token in enumerate(target)]


def mask_gaps(rng, answer, spans):
    """The answer with each span of tokens put into a gap of some other length."""
    slots, done = [], 0
    for start, end in spans:
        slots += [(token, False) for token in answer.ids[done:start]]
        usual = 12 if end - start > 2 or answer.tokens[start - 1] == "[" else 6
        width = rng.choice([usual, rng.randint(1, usual + 4), end - start + rng.randrange(4)])
        rate = rng.choice([1, 1, rng.random()])
        target = (answer.ids[start:end] + [END] * width)[:width]
        slots += [(token, token == END or rng.random() < rate) for token in target]
        done = end
    return slots + [(token, False) for token in answer.ids[done:]]


def value_spans(rng, answer, text):
    """What is left to write of each value, once the schema's own text is in place."""
    spans, progress = [], rng.choice([0, rng.random()])
    for value in VALUES.finditer(text):
        start, end = answer.char_to_token(value.start()), answer.char_to_token(value.end() - 1) + 1
        if value.group().startswith('"'):  # A list's outer quotes may be in place, or not.
            start, end = start + rng.randrange(2), end - rng.randrange(2)
        if rng.random() < progress:
            if rng.random() < 0.5:
                continue
            start = rng.randint(start, end)
        spans.append((start, end))
    return spans


def random_spans(rng, answer):
    edges = sorted(rng.sample(range(len(answer.ids) + 1), 2 * rng.randint(1, 4)))
    return list(zip(edges[::2], edges[1::2], strict=True))


def draw_batch(rng, backend):
    """Inputs and labels. One kind of masking to a batch keeps its rows about equally long."""
    kind, rows = rng.random(), []
    length = rng.choice([32, 64, rng.randint(8, 64), rng.randint(56, 80)])
    for _ in range(BATCH):
        sentence, record = draw_record(rng, held_out=False)
        text = json.dumps(record)
        answer = backend.encode(text, add_special_tokens=False)
        if kind < 0.25:
            slots = mask_anywhere(rng, answer, length)
        elif kind < 0.95:
            slots = mask_gaps(rng, answer, value_spans(rng, answer, text))
        else:
            slots = mask_gaps(rng, answer, random_spans(rng, answer))
        prompt = backend.encode(sentence).ids[:-1]
        rows.append([*((token, False) for token in prompt), *slots, (END, False)])
    width = max(map(len, rows))
    padded = [row + [(PAD, False)] * (width - len(row)) for row in rows]
    tokens, masked = torch.tensor(padded).unbind(-1)
    return torch.where(masked == 1, MASK, tokens), torch.where(masked == 1, tokens, UNSCORED)


class Muon(torch.optim.Optimizer):
    """Momentum, made nearly orthogonal (Jordan et al., 2024). It needs far fewer steps than Adam.

    torch's own works in bfloat16, which on most CPUs takes longer than this model's whole pass.
    """

    def __init__(self, matrices, lr):
        super().__init__(matrices, {"lr": lr})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            update = weight.grad.lerp(momentum.lerp_(weight.grad, 0.1), 0.9)
            update /= update.norm() + 1e-7
            for _ in range(5):
                gram = update.T @ update
                update = 3.4445 * update + update @ (2.0315 * gram @ gram - 4.775 * gram)
            weight *= 1 - 0.05 * group["lr"]
            weight -= group["lr"] * max(len(weight) / weight.shape[1], 1) ** 0.5 * update


def build_optimizers(model):
    named = dict(model.named_parameters())
    matrices = [name for name, weight in named.items() if ".layers." in name and weight.ndim == 2]
    return [
        Muon([named.pop(name) for name in matrices], lr=0.008),
        torch.optim.Adam(named.values(), lr=0.004, betas=(0.9, 0.98)),
    ]


def train(folder=FOLDER, steps=STEPS, seed=0):
    rng, started = random.Random(seed), time.perf_counter()
    torch.manual_seed(seed)
    tokenizer = build_tokenizer(rng)
    model = build_model(tokenizer.get_vocab())
    optimizers = build_optimizers(model)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / 30, 1, 2 * (1 - step / steps))
        )
        for optimizer in optimizers
    ]
    losses = []
    for step in range(1, steps + 1):
        inputs, labels = draw_batch(rng, tokenizer.backend_tokenizer)
        hidden = model.model(input_ids=inputs, attention_mask=inputs != PAD).last_hidden_state
        # Some shown tokens are scored too, as in BERT. Without that, all names get one embedding
        # before the model has learnt to copy any of them.
        shown = (inputs > MASK) & (torch.rand(inputs.shape) < 0.3)
        loss, keeping = (
            cross_entropy(model.decoder(model.head(hidden[where])), tokens[where])
            for where, tokens in ((labels != UNSCORED, labels), (shown, inputs))
        )
        (loss + 0.2 * keeping).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        losses.append(loss.item())
        if step % 100 == 0:
            wall = time.perf_counter() - started
            print(f"step {step}: loss {sum(losses[-100:]) / 100:.4f}, {wall:.0f} s", flush=True)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    wall, cpu = time.perf_counter() - started, time.process_time()
    print(f"{model.num_parameters():,} weights in {folder}: {wall:.0f} s, {cpu:.0f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    train(**vars(parser.parse_args()))
