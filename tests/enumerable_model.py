"""A model of five tokens whose law can be enumerated, and a test of samples against that law."""

import functools
import itertools
import re
from collections import Counter
from types import SimpleNamespace

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import gramrail
from gramrail.accel.runners import attention

END = "<|end|>"
LONGEST = 6
_PLACES = 64


class TableModel(transformers.PreTrainedModel):
    """Each context has random scores of its own. The cache holds the tokens themselves, so a
    wrong mask or a wrongly kept branch gives the scores of another context."""

    _supports_sdpa = True
    generation_config = None

    def __init__(self, config, seed):
        super().__init__(config)
        torch.manual_seed(seed)
        size, self.seed = config.vocab_size, seed
        self.layers = torch.nn.ModuleList(
            torch.nn.ModuleDict({"mlp": torch.nn.Linear(size, size)})
            for _ in range(config.num_hidden_layers)
        )
        self.lm_head = torch.nn.Linear(size, size)

    def forward(self, input_ids, use_cache=True, cache=None, position_ids=None):
        size, keys = self.config.vocab_size, input_ids.view(1, 1, -1, 1).float()
        if self.config._attn_implementation == attention.NAME:
            # Even attention over one-hot places gives back each token that a place attends to.
            places = torch.nn.functional.one_hot(position_ids[None], _PLACES) * (keys + 1)
            attend = transformers.AttentionInterface()[attention.NAME]
            seen = attend(self, torch.zeros_like(keys), keys, places)[0][0, :, 0].numpy()
            texts = [row[row > 0] * np.count_nonzero(row) - 1 for row in seen]
        else:
            cache = transformers.DynamicCache() if cache is None else cache
            tokens = cache.update(keys, keys.expand(-1, -1, -1, _PLACES), 0)[0].flatten().numpy()
            texts = [tokens[: len(tokens) - back] for back in range(keys.numel())][::-1]
        rows = [_row(self.seed, size, *text.round().astype(int).tolist()) for text in texts]
        hidden = torch.from_numpy(np.stack(rows))[None]
        hidden = hidden + self.layers[1].mlp(hidden) + self.layers[2].mlp(hidden)
        return SimpleNamespace(logits=self.lm_head(hidden), cache=cache)


@functools.cache
def _row(seed, size, *context):
    return np.random.default_rng([seed, len(context), *context]).normal(0, 1.5, size).astype("f")


def enumerable_model(pieces=("a", "b", "c", "ab"), seed=0):
    vocab = {piece: token for token, piece in enumerate((*pieces, END))}
    backend = Tokenizer(models.BPE(vocab, [tuple(piece) for piece in pieces if len(piece) == 2]))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END)
    config = transformers.LlamaConfig(
        vocab_size=len(vocab), num_hidden_layers=4, bos_token_id=None, eos_token_id=vocab[END]
    )
    return gramrail.Model(TableModel(config, seed), tokenizer)


def masked_law(model, prompt, pattern, temperature=1, top_k=None):
    """The chance of each token sequence under stepwise masking, by brute force and `re`."""
    words = (
        "".join(letters)
        for length in range(LONGEST + 1)
        for letters in itertools.product("abc", repeat=length)
    )
    language = [word + END for word in words if re.fullmatch(pattern, word)]
    pieces = model.tokenizer.convert_ids_to_tokens(list(range(len(model.tokenizer))))
    start, law, pending = model.tokenizer.encode(prompt), {}, [((), "", 1.0)]
    while pending:
        tokens, text, chance = pending.pop()
        with torch.no_grad():
            logits = model.hf_model(torch.tensor([[*start, *tokens]]), True).logits[0, -1].numpy()
        allowed = [
            token
            for token in np.argsort(-logits).tolist()
            if any(word.startswith(text + pieces[token]) for word in language)
        ][:top_k]
        weights = np.exp(logits[allowed].astype(float) / temperature)
        for token, share in zip(allowed, weights / weights.sum(), strict=True):
            if pieces[token] == END:
                law[tokens] = chance * share
            else:
                pending.append(((*tokens, token), text + pieces[token], chance * share))
    return law


def p_value(samples, law):
    """Pearson's test, with the rare sequences pooled."""
    counts = Counter(map(tuple, samples))
    if not counts.keys() <= law.keys():
        return 0.0
    cells = [[0, 0.0]]
    for tokens in sorted(law, key=law.get):
        if cells[-1][1] >= 8:
            cells.append([0, 0.0])
        cells[-1][0] += counts[tokens]
        cells[-1][1] += len(samples) * law[tokens]
    statistic = sum((seen - expected) ** 2 / expected for seen, expected in cells)
    return float(torch.special.gammaincc(*torch.tensor([len(cells) - 1, statistic]) / 2))
