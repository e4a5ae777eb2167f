"""An integer of NumPy or torch means what Python's does, however narrow its type."""

from functools import partial

import numpy as np
import pytest
import torch

from gramrail import Grammar, GrammarError, Matcher, Vocabulary, fill_masks
from gramrail.automata import byte_vocabulary

kinds = pytest.mark.parametrize(
    "kind",
    [np.uint8, np.int8, np.uint32, np.uint64, np.array, partial(torch.tensor, dtype=torch.uint8)],
)
GRAMMARS = [
    lambda: Grammar.from_json_schema({"const": "x" * 300}),
    lambda: Grammar.from_regex('"x{300}"'),
    lambda: Grammar.from_lark('start: /"x{300}"/'),
    lambda: Grammar.from_json_schema({"const": "x" * 300}) + "!",
]


@kinds
@pytest.mark.parametrize("build", GRAMMARS)
def test_a_matcher_takes_any_integer(build, kind):
    vocab = byte_vocabulary()
    matcher = Matcher(build(), vocab)
    assert matcher.advance(kind(ord('"'))) and not matcher.advance(kind(ord("y")))
    assert all(matcher.allows(kind(ord("x"))) and matcher.advance(kind(120)) for _ in range(300))
    matcher.rollback(kind(2))
    assert matcher.completion().startswith(b'xx"')
    assert matcher.forced_bytes(kind(2)) == matcher.forced_bytes(2)
    rows = np.zeros((2, vocab.mask_words), np.int32)
    fill_masks([matcher, matcher.fork()], rows, threads=kind(2))
    assert rows[0].any() and (rows[0] == rows[1]).all()


@kinds
def test_a_vocabulary_takes_any_integer(kind):
    for ends in (kind(2), [kind(2)], kind([2])):
        vocab = Vocabulary([b"a", None, None], ends, {"<s>": kind(1)})
        assert repr((vocab.eos_ids, dict(vocab.special_tokens))) == "((2,), {'<s>': 1})"


@pytest.mark.parametrize("value", [True, np.True_, torch.tensor(True), torch.tensor(1.0)])
def test_what_is_no_integer_is_no_id(value):
    with pytest.raises(GrammarError, match="must be integers"):
        Vocabulary([b"a", None], value)
