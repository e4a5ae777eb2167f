import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from gramrail import Grammar, GrammarError, LimitError, Limits, Matcher, Vocabulary
from gramrail.automata import byte_vocabulary
from gramrail.automata.earley import heaps
from lark_oracle import allowed, vocabulary

LISTS = 'start: item+\nitem: NAME | "(" start ")"\nNAME: /[aé]+/\n%ignore " "'
CHARS = "aé() "


def after(text, prefix, **options):
    matcher = Matcher(Grammar.from_lark(text, **options), byte_vocabulary())
    assert matcher.advance_bytes(prefix) == len(prefix)
    return matcher


def walk(grammar, seed, steps=120):
    """The masks along a random walk that also forks and rolls back."""
    rng, vocab, masks = random.Random(seed), vocabulary(CHARS), []
    matcher, depth = Matcher(grammar, vocab), 0
    for _ in range(steps):
        masks.append(allowed(matcher, vocab))
        assert matcher.advance(rng.choice([t for t in masks[-1] if vocab.tokens[t]]))
        undone = rng.choice([0] * 12 + [1, depth // 2])
        matcher.rollback(undone)
        matcher, depth = matcher.fork(), depth + 1 - undone
    return masks, matcher.completion()


@pytest.mark.parametrize("lexer", ["dynamic", "contextual"])
def test_small_heaps_and_threads_change_no_answer(lexer, monkeypatch):
    expected = [walk(Grammar.from_lark(LISTS, lexer=lexer), seed)[0] for seed in range(4)]
    monkeypatch.setattr(heaps, "FIRST_WORDS", 256)
    monkeypatch.setattr(heaps, "USUAL_WORDS", 256)
    monkeypatch.setattr(heaps, "_CACHE_WORDS_PER_NODE", 2)
    grammar = pickle.loads(pickle.dumps(Grammar.from_lark(LISTS, lexer=lexer)))
    with ThreadPoolExecutor(4) as pool:
        assert [masks for masks, _ in pool.map(walk, [grammar] * 4, range(4))] == expected


def test_rollback_reaches_states_whose_heap_is_gone(monkeypatch):
    monkeypatch.setattr(heaps, "FIRST_WORDS", 256)
    matcher = after(LISTS, b"((a")
    for _ in range(3000):
        assert matcher.advance(ord("("))
    assert matcher._states[1][0]() is None
    matcher.rollback(3000)
    assert matcher.completion() == b"))"


def test_masks_where_tokens_split_in_exponentially_many_ways():
    text = 'start: A start "1" | B start "2" | "."\nA: /[ab]/\nB: /a/'
    tokens = [b"a" * 40 + b"." + b"12" * 20, b"a" * 40 + b"1", b"b" + b"a" * 30 + b"." + b"2" * 31]
    vocab = Vocabulary([*tokens, b"a" * 45, None], eos_ids=[4])
    assert allowed(Matcher(Grammar.from_lark(text), vocab), vocab) == [0, 3]


@pytest.mark.parametrize(
    "text", ['start: start "a" | "a"', 'start: "a" start | "a"', 'start: "a" rest\nrest: start |']
)
def test_a_list_leaves_no_trace_in_the_state(text):
    early = after(text, b"a" * 5)
    late = early.fork()
    late.advance_bytes(b"a" * 5000)
    assert late.is_complete
    assert late._states[-1] == early._states[-1]


@pytest.mark.parametrize("lexer", ["dynamic", "contextual"])
def test_deep_nesting(lexer):
    assert after(LISTS, b"(" * 5000, lexer=lexer).completion() == b"a" + b")" * 5000


def test_heavy_ambiguity():
    grammar = Grammar.from_lark(
        'start: start start | start "+" start | /a+/ |', lexer="dynamic_complete"
    )
    assert grammar.accepts("aa+" * 40)
    assert not grammar.accepts("aa+" * 40 + "b")


def test_forced_bytes_and_expected_terminals():
    matcher = after('start: "let " NAME ("=" | ";")\nNAME: /[a-z]+/', b"l")
    assert matcher.forced_bytes() == b"et "
    matcher.advance_bytes(b"et x")
    assert matcher._expected("") == ([], ['";"', '"="'])
    assert matcher._expected("y") == (["NAME"], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('start: "a" x\nx: "b" x', "line 2, column 1: .* x never stops recursing"),
        ("start: A A\nA: /a+/", "line 1, column 1: .* always runs into"),
        ("start: A\n%declare A", "A matches nothing"),
    ],
)
def test_a_grammar_with_no_text_is_refused(text, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_lark(text)


def test_limits_are_loud():
    with pytest.raises(LimitError, match=r"line 2, column 1: .*lexer_states"):
        Grammar.from_lark("start: A\nA: /(a|b)*a(a|b){30}/", limits=Limits(lexer_states=2000))
    with pytest.raises(LimitError, match="parser_bytes"):
        Grammar.from_lark(LISTS, limits=Limits(parser_bytes=2**18)).accepts("(" * 50_000)
    ambiguous = Grammar.from_lark('start: "a" start start |', limits=Limits(parser_steps=500))
    with pytest.raises(LimitError, match="parser_steps"):
        ambiguous.accepts("a" * 100)
    assert ambiguous.accepts("a" * 20)
    doubling = "".join(f"r{n}: r{n + 1} r{n + 1}\n" for n in range(40))
    with pytest.raises(LimitError, match="completion_bytes"):
        after(f'start: r0\n{doubling}r40: "a"', b"a").completion()


def test_a_long_counted_terminal():
    grammar = Grammar.from_lark('start: /[^>]{1,3000}/ ">"')
    assert [grammar.accepts("é" * count + ">") for count in (3000, 3001)] == [True, False]


@pytest.mark.parametrize(
    "prefix",
    [
        b"x = f(g['\xc3",
        b"if a:\n    b  # c",
        b"if a:\n  b\n ",
        *(pytest.param(each, marks=pytest.mark.slow) for each in (b"", b"def f(a):\n    if a")),
    ],
)
def test_masks_on_a_real_vocabulary(prefix, llama3_vocab):
    matcher = Matcher(Grammar.builtin("python"), llama3_vocab)
    assert matcher.advance_bytes(prefix) == len(prefix)
    assert allowed(matcher, llama3_vocab) == list(filter(matcher.allows, range(len(llama3_vocab))))
