"""What every matcher promises: rollback, forks, rows, ends of text and threads."""

import json
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gramrail import Grammar, GrammarError, Matcher, Vocabulary, fill_masks
from gramrail.automata.dfa import mask_cache, table
from mask_oracles import AWKWARD_VOCAB as VOCAB
from mask_oracles import allowed_ids, brute_force_ids

RECORDS = {
    "type": "array",
    "uniqueItems": True,
    "items": {
        "type": ["object", "string"],
        "properties": {"a": {"type": "integer", "maximum": 120}, "b": {"pattern": "^a.*b$"}},
        "maxLength": 4,
    },
}
GRAMMARS = {
    "json": lambda: Grammar.from_json_schema(RECORDS),
    "regex": lambda: Grammar.from_regex(r'(?:"[abé]{1,4}",? ?)+'),
}
kinds = pytest.mark.parametrize("kind", GRAMMARS)


def observed(matcher):
    flags = (matcher.is_complete, matcher.is_finished)
    return allowed_ids(matcher, VOCAB), flags, matcher.forced_bytes(), matcher.completion()


def replayed(grammar, tokens):
    matcher = Matcher(grammar, VOCAB)
    assert all(map(matcher.advance, tokens))
    return matcher


def masks_of_a_walk(grammar, seed, steps=60):
    chooser, matcher, masks = random.Random(seed), Matcher(grammar, VOCAB), []
    for _ in range(steps):
        masks.append(allowed_ids(matcher, VOCAB))
        assert matcher.advance(chooser.choice(masks[-1]))
    return masks


@kinds
@settings(max_examples=25)
@given(st.randoms(use_true_random=True))
def test_rollback_and_fork_equal_a_replay(kind, chooser):
    grammar = GRAMMARS[kind]()
    branches = [(Matcher(grammar, VOCAB), [])]
    for _ in range(50):
        matcher, tokens = chooser.choice(branches)
        action = chooser.random()
        if action < 0.08:
            branches.append((matcher.fork(), tokens.copy()))
        elif action < 0.2:
            count = chooser.randint(0, min(len(tokens), 4))
            matcher.rollback(count)
            del tokens[len(tokens) - count :]
        elif action < 0.4:
            token = chooser.randrange(len(VOCAB))
            allowed = token in allowed_ids(matcher, VOCAB)
            assert matcher.allows(token) == allowed == matcher.advance(token)
            tokens += [token] * allowed
        else:
            tokens.append(chooser.choice(allowed_ids(matcher, VOCAB)))
            assert matcher.advance(tokens[-1])
    for matcher, tokens in branches:
        assert observed(matcher) == observed(replayed(grammar, tokens))


@pytest.mark.parametrize("grammar", [Grammar.from_json_schema({}), Grammar.from_regex(r"\d+")])
def test_every_end_of_text_id_ends_the_text_and_can_be_undone(grammar):
    vocab = Vocabulary([b"1", None, None, None], eos_ids=[1, 3])
    matcher = Matcher(grammar, vocab)
    assert allowed_ids(matcher, vocab) == [0] and not matcher.advance(1)
    assert matcher.advance(0) and allowed_ids(matcher, vocab) == [0, 1, 3]
    assert matcher.advance(3) and allowed_ids(matcher, vocab) == [1, 3]
    assert not matcher.advance(0) and matcher.advance(1)
    matcher.rollback(2)
    assert allowed_ids(matcher, vocab) == [0, 1, 3] and not matcher.is_finished


@kinds
def test_ids_with_no_text_are_refused(kind):
    matcher = Matcher(GRAMMARS[kind](), VOCAB)
    for token in (-1, len(VOCAB), len(VOCAB) - 2, 2**70, -len(VOCAB) + 2):
        assert not matcher.advance(token) and not matcher.allows(token)
    assert matcher.advance(np.int32(allowed_ids(matcher, VOCAB)[0]))


@kinds
def test_rows_may_be_wide_or_strided(kind):
    matcher, words = Matcher(GRAMMARS[kind](), VOCAB), VOCAB.mask_words
    exact, wide = np.zeros(words, np.int32), np.full((2, words + 3), -1, np.int32)
    strided = np.full((words, 2), -1, np.int32)
    matcher.fill_mask(exact)
    matcher.fill_mask(strided[:, 0])
    fill_masks([matcher], wide)
    assert exact.any() and strided.tolist() == [[word, -1] for word in exact]
    assert wide.tolist() == [[*exact, 0, 0, 0], [-1] * (words + 3)]


@kinds
@pytest.mark.parametrize(
    "row",
    [
        np.zeros(VOCAB.mask_words - 1, np.int32),
        np.zeros(VOCAB.mask_words, np.float32),
        np.zeros((1, VOCAB.mask_words), np.int32),
        np.frombuffer(bytes(4 * VOCAB.mask_words), np.int32),
        [0] * VOCAB.mask_words,
        None,
    ],
)
def test_an_unfit_row_is_named(kind, row):
    with pytest.raises(GrammarError, match=r"^row: "):
        Matcher(GRAMMARS[kind](), VOCAB).fill_mask(row)


@kinds
def test_undoing_too_much_changes_nothing(kind):
    matcher = Matcher(GRAMMARS[kind](), VOCAB)
    matcher.advance(allowed_ids(matcher, VOCAB)[0])
    before = observed(matcher)
    for count in (2, -1):
        with pytest.raises(GrammarError, match="rollback"):
            matcher.rollback(count)
    assert observed(matcher) == before


@kinds
def test_threads_that_share_a_grammar_get_the_masks_of_one_thread(kind):
    shared = GRAMMARS[kind]()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda seed: masks_of_a_walk(shared, seed), range(12)))
    alone = pickle.loads(pickle.dumps(shared))
    assert together == [masks_of_a_walk(alone, seed) for seed in range(12)]


@kinds
def test_full_caches_change_no_answer(kind, monkeypatch):
    expected = [masks_of_a_walk(GRAMMARS[kind](), seed) for seed in range(3)]
    early = Matcher(GRAMMARS[kind](), VOCAB)
    monkeypatch.setattr(mask_cache, "CACHE_BYTES", 0)
    monkeypatch.setattr(table, "HEAVY_BYTES", -(2**40))
    assert [masks_of_a_walk(GRAMMARS[kind](), seed) for seed in range(3)] == expected
    assert allowed_ids(early, VOCAB) == expected[0][0]


def test_grammars_that_are_no_longer_used_are_let_go(monkeypatch):
    monkeypatch.setattr(table, "HEAVY_BYTES", 200_000)
    sizes = []
    for number in range(600):
        schema = {"properties": {f"key {number} {i}": {"maximum": i} for i in range(10)}}
        Matcher(Grammar.from_json_schema(schema), VOCAB)
        sizes.append(table._current.size)
    assert max(sizes[300:]) <= 1.5 * max(sizes[5:300]) < 50_000


@pytest.mark.parametrize("style", [{}, {"key_order": "declared", "whitespace": "spaced"}])
def test_masks_on_a_real_vocabulary_equal_brute_force(llama3_vocab, style):
    schema = {
        "properties": {
            "name": {"type": "string", "maxLength": 6},
            ".": {"type": "array", "uniqueItems": True, "items": {"pattern": "x.*y"}},
            "n": {"type": "integer", "maximum": 4096},
        }
    }
    text = json.dumps({"name": "Zoé", ".": ["xy", "axyb"], "n": 409, ",": 1, ",,": 2})
    grammar = Grammar.from_json_schema(schema, **style)
    for ending in ("{", '"Zo', ', "', '"axy', "409", '",,'):
        matcher = Matcher(grammar, llama3_vocab)
        prefix = text[: text.index(ending) + len(ending)].encode()
        assert matcher.advance_bytes(prefix) == len(prefix)
        stepped = [token for token in range(len(llama3_vocab)) if matcher.allows(token)]
        assert allowed_ids(matcher, llama3_vocab) == stepped, prefix


def test_a_token_may_span_many_values():
    tokens = [b'[{"a":1},{"a":1}]', b'[{"a":1},{"a":2}]', b'["a","b","a"', b'[{"c":0,"c"', None]
    vocab = Vocabulary(tokens, eos_ids=4)
    matcher = Matcher(GRAMMARS["json"](), vocab)
    assert allowed_ids(matcher, vocab) == brute_force_ids(matcher, vocab) == [1]


def test_a_blank_inside_the_next_item_counts_as_its_text():
    schema = {"items": {"type": "string", "maxLength": 1}, "uniqueItems": True}
    vocab = Vocabulary([b'"," ', b'","a', b'",  "', None], eos_ids=3)
    matcher = Matcher(Grammar.from_json_schema(schema), vocab)
    matcher.advance_bytes(b'[" ')
    assert allowed_ids(matcher, vocab) == brute_force_ids(matcher, vocab) == [1, 2]
