import json

import numpy as np
import pytest

from gramrail import Generator
from gramrail.accel.drafters.copy import Copy
from gramrail.accel.drafters.grammar import Continuations
from gramrail.accel.drafters.ngram import Ngrams
from gramrail.accel.drafters.setting import Setting
from gramrail.calls.constraints import resolve_constraint
from gramrail.sampler.errors import UsageError
from gramrail.sampler.options import Options
from gramrail.sampler.speculation.drafter import Place
from toy_models import random_model

RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer"},
        "ok": {"enum": ["red", "green"]},
    },
    "required": ["name", "age", "ok"],
}


@pytest.fixture(scope="module")
def model():
    return random_model()


def guesses(kind, model, prompt, answer, **constraint):
    """The allowed guesses after `answer` as texts, likeliest first."""
    prompt_ids = model.tokenizer.encode(prompt)
    state = resolve_constraint(**constraint).state_after(model.vocabulary, answer.encode())
    mask = np.empty(model.vocabulary.mask_words, np.int32)
    state.fill_mask(mask)
    place = Place(prompt_ids + model.tokenizer.encode(answer), 0, state, mask)
    found = kind(Setting(model, model.encoder, prompt_ids, Options(), {}, None)).propose(place)
    after = np.empty_like(mask)
    state.fill_mask(after)
    assert (after == mask).all()
    ranked = sorted(found, key=lambda guess: -guess.chance)
    return [model.tokenizer.decode(guess.token) for guess in ranked if place.allows(guess.token)]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ('{"name": "Ada', {'",'}),
        ('{"name": "Ada", "age": 36', {","}),
        ('{"name": "Ada", "age": 36, "ok": "', {"red", "green"}),
    ],
)
def test_the_grammar_guesses_closers_and_enums(model, answer, expected):
    assert set(guesses(Continuations, model, "Hi", answer, schema=RECORD)) == expected


def test_a_copy_starts_at_the_value_of_its_key_and_is_closed_where_it_ends(model):
    prompt = 'The note is "hello". The name is "Alan". The age is 987. That is all.'
    assert guesses(Copy, model, prompt, '{"name": "', schema=RECORD)[0] == "Alan"
    assert guesses(Copy, model, prompt, '{"name": "Alan", "age": 98', schema=RECORD)[0] == "7"
    assert guesses(Copy, model, prompt, '{"name": "Alan", "age": 987', schema=RECORD)[0] == ","


def test_a_copy_is_found_far_back_in_a_long_prompt(model):
    assert guesses(Copy, model, "QWZXJ" + "-" * 5000, "QWZX")[0] == "J"


def test_a_corpus_is_copied_from(model):
    options = {"regex": "[a-z]{40}", "draft": "copy", "chat": False, "sampler": "mask"}
    alone = Generator(model, **options)("Hi")
    helped = Generator(model, corpus=["no", json.dumps(alone.text)], **options)("Hi")
    assert helped == alone
    assert helped.stats.drafted_tokens > alone.stats.drafted_tokens


def test_ngrams_are_learnt_across_calls():
    generator = Generator(
        random_model(), sampler="mask", regex="[a-z]{60}", draft="ngram", chat=False
    )
    first, second = generator("Hi"), generator("Hi")
    assert first == second
    assert second.stats.model_passes < first.stats.model_passes / 2


def test_ngrams_know_nothing_at_first(model):
    assert guesses(Ngrams, model, "hello world hello", "") == []


@pytest.mark.parametrize("options", [{"draft": 3}, {"draft": ["copy", "x"]}, {"corpus": [1]}])
def test_bad_options_are_named(model, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Generator(model, **options)
