"""Composed grammars against a slow twin, which tries every way to split the text."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effort import examples
from gramrail import Grammar, Matcher, Vocabulary
from gramrail.automata import byte_vocabulary
from gramrail.automata.composite import masks

PIECES = [b"a", b"b", b"1", b"[", b"]", b'"', b" ", b"\xc3", b"\xa9"]
TOKENS = [b"".join(run) for size in (1, 2) for run in product(PIECES, repeat=size)]
TOKENS += [b"[1]a", b"]ab", b'a"b', b'""a', b"1 1", b"] [", b"ab[", b"[][]", b"\xa9[]", b"11a1"]
VOCAB = Vocabulary([*TOKENS, None], eos_ids=[len(TOKENS)])


@cache
def leaf(kind, source):
    if kind == "regex":
        return Grammar.from_regex(source)
    if kind == "gbnf":
        return Grammar.from_gbnf(source)
    if kind in ("dynamic", "contextual"):
        return Grammar.from_lark(source, lexer=kind)
    if kind == "until":
        return Grammar.free_text(until=source)
    if kind == "without":
        return Grammar.free_text(without=source)
    return Grammar.from_json_schema(source, whitespace=kind)


LEAVES = [
    ("regex", "a"),
    ("regex", "ab|é"),
    ("regex", "[ab1]*"),
    ("regex", "a+(?!b)"),
    ("regex", "b?$"),
    ("regex", "(?<!a)b"),
    ("gbnf", 'root ::= ("[" root "]" "é"? | "a")*'),
    ("dynamic", 'start: "[" start "]" | /a+(?!1)/ tail\ntail: "b"?\n%ignore " "'),
    ("contextual", 'start: "[" start* "]" | /[ab]+/'),
    ("until", "ab"),
    ("without", "["),
    ("compact", '{"type": "integer"}'),
    ("compact", '{"type": "string", "maxLength": 2}'),
    ("flexible", '{"type": "array", "items": {"type": "integer"}}'),
]

trees = st.recursive(
    st.sampled_from(LEAVES).map(lambda each: ("leaf", each)),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from(["sequence", "choice"]), st.tuples(inner, inner)),
        st.tuples(st.just("sequence"), st.tuples(inner, inner, inner)),
        st.tuples(
            st.just("repeat"), inner, st.sampled_from([(0, None), (2, None), (0, 1), (2, 3)])
        ),
    ),
    max_leaves=5,
)


def build(tree):
    if tree[0] == "leaf":
        return leaf(*tree[1])
    if tree[0] == "repeat":
        return build(tree[1]).repeat(*tree[2])
    return getattr(Grammar, tree[0])(*map(build, tree[1]))


@cache
def verdict(tree, text):
    """Whether `text` can be completed, and whether it is complete."""
    if tree[0] == "leaf":
        matcher = Matcher(leaf(*tree[1]), byte_vocabulary())
        viable = matcher.advance_bytes(text) == len(text)
        return viable, viable and matcher.is_complete
    if tree[0] == "choice":
        return tuple(map(any, zip(*(verdict(each, text) for each in tree[1]), strict=True)))
    if tree[0] == "sequence":
        head, *others = tree[1]
        rest, first_cut = (others[0] if len(others) == 1 else ("sequence", tuple(others))), 0
    else:
        _, head, (least, most) = tree
        if most == 0 or not (text or least):
            return not text, not text
        rest = ("repeat", head, (max(least - 1, 0), most and most - 1))
        first_cut = 0 if least else 1
    cuts = [cut for cut in range(first_cut, len(text) + 1) if verdict(head, text[:cut])[1]]
    after = [verdict(rest, text[cut:]) for cut in cuts]
    return verdict(head, text)[0] or any(v for v, _ in after), any(c for _, c in after)


def allowed(matcher, vocab=VOCAB):
    row = np.full(vocab.mask_words + 1, -1, np.int32)
    matcher.fill_mask(row)
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist()


def expected(tree, text):
    ids = [each for each, token in enumerate(TOKENS) if verdict(tree, text + token)[0]]
    return ids + [len(TOKENS)] * verdict(tree, text)[1]


def check_walk(tree, random):
    matcher, texts = Matcher(build(tree), VOCAB), [b""]
    left_behind = []
    for _ in range(7):
        text = texts[-1]
        ids = expected(tree, text)
        assert allowed(matcher) == ids, text
        assert [each for each in range(len(VOCAB)) if matcher.allows(each)] == ids
        assert verdict(tree, text + matcher.completion())[1]
        assert verdict(tree, text + matcher.forced_bytes())[0]
        if random.random() < 0.3:
            left_behind.append((matcher.fork(), text))
        choices = [each for each in ids if each < len(TOKENS)]
        if choices and random.random() < 0.85:
            token = random.choice(choices)
            assert matcher.advance(token)
            texts.append(text + TOKENS[token])
        else:
            undone = random.randrange(len(texts))
            matcher.rollback(undone)
            del texts[len(texts) - undone :]
    for fork, text in left_behind:
        assert allowed(fork) == expected(tree, text)


@examples(120)
@given(trees, st.randoms(use_true_random=True))
def test_masks_equal_brute_force(tree, random):
    check_walk(tree, random)


@examples(30)
@given(trees, st.randoms(use_true_random=True))
def test_masks_hold_with_tail_vocabularies_and_a_tiny_memo(tree, random):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(masks, "_MANY_TAILS", 1)
        patch.setattr(masks, "MEMO_BYTES", 2000)
        check_walk(tree, random)


@examples(150)
@given(trees, st.lists(st.sampled_from(TOKENS), max_size=5).map(b"".join))
def test_bytes_are_read_up_to_the_first_that_cannot_be_completed(tree, text):
    longest = max(size for size in range(len(text) + 1) if verdict(tree, text[:size])[0])
    matcher = Matcher(build(tree), VOCAB)
    assert matcher.advance_bytes(text) == longest
    assert matcher.is_complete == verdict(tree, text[:longest])[1]


@pytest.mark.parametrize("text", [b"x</think", b'x</think>{"a":"y', b'x</think>{"a":"y"} '])
def test_masks_equal_token_trials_on_a_real_vocabulary(llama3_vocab, text):
    schema = {"properties": {"a": {"type": "string"}}, "type": "object"}
    grammar = Grammar.free_text(until="</think>") + Grammar.from_json_schema(schema)
    matcher = Matcher(grammar + Grammar.from_regex("[a-m\n<]*"), llama3_vocab)
    assert matcher.advance_bytes(text) == len(text)
    mask = set(allowed(matcher, llama3_vocab))
    tokens = llama3_vocab.tokens
    tried = [n for n, t in enumerate(tokens) if t and (n % 23 == 0 or {*t} & {*b'>"}'})]
    assert [each for each in tried if matcher.allows(each)] == [n for n in tried if n in mask]
