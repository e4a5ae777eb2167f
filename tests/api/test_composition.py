import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import add

import numpy as np
import pytest

from gramrail import Grammar, GrammarError, LimitError, Limits, Matcher, Vocabulary
from gramrail.automata import byte_vocabulary
from gramrail.automata.composite import building
from gramrail.automata.composite.structure import Part
from gramrail.automata.text import TextLanguage

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.fixture(scope="module")
def call():
    return Grammar.from_json_schema(CITY, "declared", "spaced", extra_keys=False)


@pytest.fixture(scope="module")
def number():
    return Grammar.from_json_schema({"type": "integer"}, whitespace="compact")


def test_prose_with_calls_in_it(call):
    block = Grammar.free_text(until="<call>") + call + "</call>"
    grammar = block.repeat() + Grammar.free_text(without="<call>")
    assert grammar.accepts("No call is needed. <cal")
    assert grammar.accepts('So <<call>{"city": "</call>"}</call> and <call>{"city": ""}</call>.')
    assert not grammar.accepts('<call>{"city": 1}</call>')
    assert not grammar.accepts("An open <call>")


def test_free_text_ends_at_its_first_marker():
    grammar = Grammar.free_text(until=["aab", "é"], without="!")
    assert all(map(grammar.accepts, ["aab", "aaab", "x\naé"]))
    assert not any(map(grammar.accepts, ["", "aa", "aabaab", "éaab", "!aab"]))
    assert Grammar.free_text().accepts("")


def test_strings_are_literals_on_either_side(number):
    grammar = "none" | "(" + number + ")" | ".*"
    assert all(map(grammar.accepts, ["none", "(-12)", ".*"]))
    assert not any(map(grammar.accepts, ["", "()", "x"]))
    assert Grammar.sequence().accepts("")


def test_regular_parts_fold_into_one_term():
    grammar = (Grammar.free_text(until=":") + Grammar.from_regex(r"\d+") | "-").repeat(1, 3)
    assert isinstance(grammar._language, TextLanguage)


def test_assertions_see_only_their_own_part():
    assert (Grammar.from_regex("a$") + "b").accepts("ab")
    assert (Grammar.from_regex("a(?!b)").repeat() + "b").accepts("aab")
    assert ("a" + Grammar.from_regex(r"(?<!a)^b")).accepts("ab")


@pytest.mark.parametrize("cut", range(1, 12))
def test_a_marker_may_be_split_anywhere(call, cut):
    text = b'.</think>{"city"'
    vocab = Vocabulary([text[:cut], text[cut:], text[cut:-1] + b"x"])
    matcher = Matcher(Grammar.free_text(until="</think>") + call, vocab)
    assert matcher.advance(0)
    row = np.zeros(1, np.int32)
    matcher.fill_mask(row)
    assert row[0] & 0b110 == 0b010


def test_forced_bytes_and_completion_cross_parts(call):
    matcher = Matcher("<call>" + call + "</call>", byte_vocabulary())
    assert matcher.forced_bytes() == b'<call>{"city": "'
    assert matcher.completion() == b'<call>{"city": ""}</call>'


def test_a_long_chain_stays_flat_and_pickles(number):
    grammar = pickle.loads(pickle.dumps(reduce(add, [number, ","] * 150)))
    assert grammar.accepts("7," * 150)
    assert not grammar.accepts("7," * 149)


def test_counts_are_not_unrolled(number):
    grammar = (number + ";").repeat(2, 10**9)
    assert grammar.accepts("1;" * 500)
    assert not grammar.accepts("1;")


def test_threads_share_a_grammar(call):
    grammar = (Grammar.free_text(until="<c>") + call).repeat()
    vocab = Vocabulary([b"<", b"c>{", b'"city": "', b'"}<', b'"}x', b"x"])

    def masks(_):
        matcher, rows = Matcher(grammar, vocab), np.zeros((7, 1), np.int32)
        for row, token in zip(rows, [0, 1, 2, 3, 1, 2, 4], strict=True):
            matcher.fill_mask(row)
            assert matcher.advance(token)
        return rows.tolist()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(masks, range(16)))
    assert results == [masks(0)] * 16


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Grammar.sequence("a", 3), "sequence, part 2: must be a Grammar or a string"),
        (lambda: Grammar.choice(["a", "b"]), "unpack a list"),
        (lambda: Grammar.choice(), "at least one option"),
        (lambda: Grammar.sequence("\ud800"), "lone surrogate"),
        (lambda: Grammar.sequence("a").repeat(-1), "at_least"),
        (lambda: Grammar.sequence("a").repeat(3, 2), "at_most"),
        (lambda: Grammar.free_text(until=""), "until: must be one or more non-empty"),
        (lambda: Grammar.free_text(without=b"x"), "without: must be"),
        (lambda: Grammar.free_text(until="ab", without="b"), "no text is valid"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(GrammarError, match=message):
        build()


def test_explosions_meet_a_limit(number):
    with pytest.raises(LimitError, match="nesting"):
        reduce(lambda inner, _: ("[" + inner).repeat(), range(1000), number)
    with pytest.raises(LimitError, match="subschemas"):
        reduce(lambda inner, _: inner + inner | "x", range(40), number)
    with pytest.raises(LimitError, match="alternatives"):
        number.repeat(limits=Limits(alternatives=8)).accepts("1" * 20)


def test_a_counted_part_that_can_split_a_word_keeps_few_readings():
    word = Grammar.from_lark('start: "a"+ " "?')
    words = word.repeat(2, 30, limits=Limits(alternatives=8))
    texts = ["a", "aa", "a" * 100, "aaa " * 30, "aaa " * 31]
    assert list(map(words.accepts, texts)) == [False, True, True, True, False]


def test_a_long_chain_of_operators_is_built_once(monkeypatch):
    built = []
    monkeypatch.setattr(building, "Part", lambda *given: built.append(given) or Part(*given))
    chain = number = Grammar.from_json_schema({"type": "integer"})
    for _ in range(50):
        chain = chain + "," + number
    assert chain.accepts(",".join("7" * 51)) and len(built) == 101
