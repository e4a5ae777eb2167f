"""Numbers against exact arithmetic."""

import itertools
import json
import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from effort import examples
from gramrail import Grammar, GrammarError, Limits, Matcher
from gramrail.automata import byte_vocabulary
from mask_oracles import checked_walk

NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
SHORT_NUMBERS = [
    text
    for length in range(1, 5)
    for text in map("".join, itertools.product("-.e01257", repeat=length))
    if NUMBER.fullmatch(text)
]
RULES = {
    "minimum": lambda value, bound: value >= bound,
    "maximum": lambda value, bound: value <= bound,
    "exclusiveMinimum": lambda value, bound: value > bound,
    "exclusiveMaximum": lambda value, bound: value < bound,
    "multipleOf": lambda value, step: value % step == 0,
}
BOUNDS = st.sampled_from([-120, -1, -0.5, 0, 0.07, 1, 2.5, 17, 100, 255, 1e6, 2**64])
STEPS = st.sampled_from([0.01, 0.25, 1, 3, 7, 10, 1024])
KEYWORDS = st.fixed_dictionaries(
    {}, optional={**dict.fromkeys(list(RULES)[:4], BOUNDS), "multipleOf": STEPS}
)


def satisfies(text, keywords):
    return all(RULES[name](Fraction(text), Fraction(str(b))) for name, b in keywords.items())


@pytest.mark.parametrize("whitespace", ["flexible", "compact"])
@examples(60)
@given(wanted=KEYWORDS, banned=st.none() | KEYWORDS, random=st.randoms(use_true_random=True))
def test_bounds_and_steps_are_exact(whitespace, wanted, banned, random):
    def is_valid(text):
        return satisfies(text, wanted) and (banned is None or not satisfies(text, banned))

    schema = {"type": "number", **wanted, "not": False if banned is None else banned}
    in_range = [text for text in SHORT_NUMBERS if float(text) != float("inf")]
    try:
        grammar = Grammar.from_json_schema(schema, whitespace=whitespace)
    except GrammarError:
        assert not any(map(is_valid, in_range))
        return
    if whitespace == "flexible":
        assert [t for t in in_range if grammar.accepts(t) != is_valid(t)] == []
    checked_walk(grammar, random, is_valid, steps=12)


@pytest.mark.parametrize(
    ("text", "valid"),
    [("0.07", True), ("19.99", True), ("1999e-2", True), ("0.075", False), ("1e-3", False)],
)
def test_a_decimal_step_is_not_a_float(text, valid):
    assert Grammar.from_json_schema({"multipleOf": 0.01}).accepts(text) == valid


def test_runs_of_digits_and_whitespace_are_capped():
    limits = Limits(whitespace_run=3, number_digits=5)
    grammar = Grammar.from_json_schema({"items": {"type": "number"}}, limits=limits)
    assert grammar.accepts("[   12345   ]") and grammar.accepts("[1.2345e100]")
    assert not grammar.accepts("[    1]") and not grammar.accepts("[123456]")
    matcher = Matcher(Grammar.from_json_schema({}), byte_vocabulary())
    assert matcher.advance_bytes(b" " * 1000) == Limits().whitespace_run


def test_every_double_can_be_written_and_nothing_larger():
    grammar = Grammar.from_json_schema({"type": "number"})
    assert all(grammar.accepts(json.dumps(x)) for x in (5e-324, 1.7976931348623157e308, -0.0))
    assert not grammar.accepts("1e309")


@pytest.mark.parametrize("whitespace", ["flexible", "compact"])
@pytest.mark.parametrize("kind", ["integer", "number"])
def test_no_default_cap_cuts_an_integer(kind, whitespace):
    grammar = Grammar.from_json_schema({"type": kind}, whitespace=whitespace)
    assert all(grammar.accepts(str(value)) for value in (2**255, -(2**1024), 2**4096))


def test_no_default_cap_cuts_a_fraction():
    grammar = Grammar.from_json_schema({"minimum": 0, "maximum": 1}, whitespace="compact")
    assert grammar.accepts("0." + "142857" * 100)


@pytest.mark.parametrize(
    "keywords",
    [
        {"maximum": 3 * 10**310 + 5},
        {"exclusiveMinimum": 3 * 10**310 + 5},
        {"minimum": 3 * 10**310, "maximum": 3 * 10**310 + 20, "multipleOf": 7},
        {"multipleOf": 10},
    ],
)
def test_integers_beyond_a_double_keep_their_bounds_and_steps(keywords):
    grammar = Grammar.from_json_schema({"type": "integer", **keywords}, whitespace="compact")
    texts = [str(3 * 10**size + more) for size in (309, 310, 311) for more in range(-2, 23)]
    assert [text for text in texts if grammar.accepts(text) != satisfies(text, keywords)] == []
    matcher = Matcher(grammar, byte_vocabulary())
    text = "3" + "0" * 305
    assert matcher.advance_bytes(text.encode()) == len(text)
    assert satisfies(text + matcher.completion().decode(), keywords)


def test_a_listed_integer_may_be_beyond_a_double():
    grammar = Grammar.from_json_schema({"enum": [2**1100, 2**1100 + 2]})
    assert [grammar.accepts(str(2**1100 + more)) for more in range(3)] == [True, False, True]


@pytest.mark.parametrize("start", ["1", "0."])
def test_digits_stop_where_no_exponent_could_bring_the_number_back(start):
    schema = {"minimum": 1, "maximum": 10}
    matcher = Matcher(Grammar.from_json_schema(schema), byte_vocabulary())
    text = start + "0" * 1100
    text = text[: matcher.advance_bytes(text.encode())]
    assert len(text) < 1100 and satisfies(text + matcher.completion().decode(), schema)
