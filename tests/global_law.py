"""A model's law given that its whole text is valid, by brute force, and distances from it."""

import functools
import itertools
import re
from collections import Counter

import torch

from enumerable_model import LONGEST


@functools.cache
def logits_after(model, sequence):
    with torch.no_grad():
        output = model.hf_model(input_ids=torch.tensor([sequence]), use_cache=True)
    return output.logits[0, -1].double()


def chance_of(model, prompt, tokens, temperature=1):
    """Of the tokens and then the end, with no constraint."""
    start, chance = tuple(model.tokenizer.encode(prompt)), 1.0
    for place, token in enumerate((*tokens, model.tokenizer.eos_token_id)):
        logits = logits_after(model, (*start, *tokens[:place]))
        chance *= float((logits / temperature).softmax(-1)[token])
    return chance


def spellings(model, text):
    if not text:
        yield ()
    for piece, token in model.tokenizer.get_vocab().items():
        if text.startswith(piece):
            yield from ((token, *rest) for rest in spellings(model, text[len(piece) :]))


def valid_chances(model, prompt, pattern, temperature=1, max_tokens=LONGEST, letters="abc"):
    """The chance of each token sequence whose text matches; they sum to that of a valid text."""
    texts = (
        "".join(word)
        for length in range(LONGEST + 1)
        for word in itertools.product(letters, repeat=length)
    )
    return {
        tokens: chance_of(model, prompt, tokens, temperature)
        for text in filter(re.compile(pattern).fullmatch, texts)
        for tokens in spellings(model, text)
        if len(tokens) <= max_tokens
    }


def normalised(chances):
    total = sum(chances.values())
    return {key: chance / total for key, chance in chances.items()}


def global_law(*arguments, **keywords):
    return normalised(valid_chances(*arguments, **keywords))


def total_variation(results, law):
    found = Counter()
    for result in results:
        found[tuple(result.tokens)] += result.weight
    found = Counter(normalised(found))
    return sum(abs(found[tokens] - law.get(tokens, 0)) for tokens in {*found, *law}) / 2
