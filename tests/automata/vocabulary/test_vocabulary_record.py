import pickle
import weakref

import numpy as np
import pytest

from gramrail.automata.vocabulary.vocabulary import Vocabulary
from gramrail.grammar import GrammarError


def test_empty_tokens_and_end_ids_are_not_text():
    given = [b"a", b"", None, b"</s>", bytearray(b"b")]
    vocab = Vocabulary(given, eos_ids=np.array([3, 2, 3]))
    assert vocab.tokens == (b"a", None, None, None, b"b")
    assert type(vocab.tokens[4]) is bytes
    assert vocab.eos_ids == (3, 2)
    assert type(vocab.eos_ids[0]) is int
    assert given[3] == b"</s>"


@pytest.mark.parametrize(("size", "words"), [(1, 1), (32, 1), (33, 2)])
def test_sizes(size, words):
    vocab = Vocabulary((b"a" for _ in range(size)), eos_ids=0)
    assert (len(vocab), vocab.mask_words) == (size, words)


def test_it_is_an_immutable_key():
    vocab, twin = Vocabulary([b"a"]), Vocabulary([b"a"])
    assert len(weakref.WeakSet([vocab, twin, vocab])) == 2
    for name in ("tokens", "eos_ids", "other"):
        with pytest.raises(AttributeError):
            setattr(vocab, name, ())


def test_pickles_leave_the_index_behind():
    vocab = Vocabulary([b"a", None], eos_ids=[1])
    vocab._index = object()
    copy = pickle.loads(pickle.dumps(vocab))
    assert (copy.tokens, copy.eos_ids, copy._index) == (vocab.tokens, (1,), None)


@pytest.mark.parametrize(
    ("tokens", "eos_ids", "message"),
    [
        ([b"a", "b"], [], r"tokens\[1\]: must be bytes or None, not 'b'"),
        ([b"a", 0], [], r"tokens\[1\]"),
        ({b"a": 0}, [], "tokens: .* dict"),
        (b"ab", [], "tokens: .* bytes"),
        (None, [], "tokens: .* NoneType"),
        ([], [], "at least one"),
        ([b"a"], [1], "eos_ids: 1 is not an id from 0 to 0"),
        ([b"a"], [-1], "eos_ids: -1"),
        ([b"a"], "</s>", "eos_ids: must be integers, but holds '</s>'"),
        ([b"a"], [None], "eos_ids: must be integers"),
        ([b"a"], [False], "eos_ids: must be integers"),
    ],
)
def test_bad_input_is_named(tokens, eos_ids, message):
    with pytest.raises(GrammarError, match=message):
        Vocabulary(tokens, eos_ids=eos_ids)
