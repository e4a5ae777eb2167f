"""`fill` on generated languages, with `re` and Lark as the judges of every short text."""

import itertools
import random
import re

import lark
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fill_oracle import check_fills, random_templates
from gramrail import Grammar, GrammarError
from lark_oracle import CHARS, lark_accepts, random_grammar, texts_up_to

seeds = st.integers(0, 10**6)

WIDE = "aé€₭😀"
patterns = st.recursive(
    st.sampled_from([*WIDE, ".", "[^a]", "[€-😀]", r"\w", r"\b", "(?<=a)", "(?<!é)", "$"]),
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds("(?{}{})".format, st.sampled_from("=!"), inner),
        st.builds("(?:{}){}".format, inner, st.sampled_from(["*", "+", "?", "{2}", "{1,3}"])),
    ),
    max_leaves=6,
)

LAYOUT = r"""
start: (_NEWLINE | line)+
line: item _NEWLINE | ":" _NEWLINE _INDENT {} _DEDENT
item: "a" | "(" item? ")"
_NEWLINE: /{}/
%ignore " "
%declare _INDENT _DEDENT
"""


def check(grammar, accepts, texts, chars, seed, count=20):
    valid = list(filter(accepts, texts))
    templates = random_templates(random.Random(seed), valid, chars, count)
    return check_fills(grammar, accepts, valid, templates)


@settings(max_examples=30)
@given(patterns, seeds)
def test_regexes(pattern, seed):
    try:
        grammar = Grammar.from_regex(pattern)
    except GrammarError:
        assume(False)
    check(grammar, re.compile(pattern).fullmatch, texts_up_to(4, WIDE), WIDE, seed)


@settings(max_examples=20)
@given(st.lists(st.text(WIDE, max_size=4), min_size=1, max_size=6), seeds)
def test_choices(choices, seed):
    check(Grammar.from_choices(choices), choices.__contains__, choices, WIDE, seed)


def test_every_way_to_split_two_characters():
    choices = ["😀€", "é😁"]
    units = [b"", *(bytes([byte]) for byte in "".join(choices).encode())]
    templates = [list(each) for each in itertools.product(sorted(set(units)), repeat=3)]
    rng = random.Random(0)
    templates = [[b"", *each, b""] for each in rng.sample(templates, 250)]
    for data in map(str.encode, choices):
        for kept in itertools.product([True, False], repeat=len(data)):
            holed = bytes(byte if keep else 0 for byte, keep in zip(data, kept, strict=True))
            templates.append(holed.split(b"\0"))
    verdicts = check_fills(Grammar.from_choices(choices), choices.__contains__, choices, templates)
    assert all(verdicts[250:])
    assert 10 < sum(verdicts[:250]) < 240


@pytest.mark.parametrize("lexer", ["dynamic", "dynamic_complete", "contextual"])
@settings(max_examples=15)
@given(seed=seeds)
def test_grammars(lexer, seed):
    text = random_grammar(random.Random(seed))
    try:
        grammar, accepts = Grammar.from_lark(text, lexer=lexer), lark_accepts(text, lexer)
    except (GrammarError, lark.GrammarError):
        assume(False)
    # The matcher lists the valid texts, as Lark is slow; other tests hold the two together.
    valid = list(filter(grammar.accepts, texts_up_to(4)))
    check_fills(grammar, accepts, valid, random_templates(random.Random(seed), valid, CHARS, 15))


@pytest.mark.parametrize(
    "text",
    [
        'start: "a" start | "a" start "b" start | "é"',  # a dangling else
        'start: "a" x "b" | "a" "b" "é"\nx:',  # the shift wins, which loses "ab"
        'start: x "a" | y "a" "b" | y " "\nx.2: "é"\ny: "é"',  # a priority loses "éab"
        'start: (K | N "é")+\nK: "ab"\nN: /[ab]+/\n%ignore " "',  # a keyword is no name
    ],
)
def test_what_an_lalr_table_loses(text):
    grammar = Grammar.from_lark(text, lexer="contextual")
    verdicts = check(grammar, lark_accepts(text, "contextual"), texts_up_to(4), CHARS, 0, 60)
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize(
    ("body", "newline"),
    [
        ("line+", r"(\n[ \t]*)+"),
        ('"a" _NEWLINE? | line line', r"\n(  )*"),
        ('"a" _NEWLINE _INDENT line _DEDENT', r"\n {0,3}"),
    ],
)
def test_indentation(body, newline):
    text = LAYOUT.format(body.replace("|", '_DEDENT | ":" ":" _NEWLINE _INDENT'), newline)
    grammar, accepts = Grammar.from_lark(text), lark_accepts(text, "contextual", indented=True)
    lines = [" " * width + line for width in range(3) for line in (":", "a")] + ["(\n )", "::"]
    rows = (row for size in range(1, 4) for row in itertools.product(lines, repeat=size))
    valid = list(filter(grammar.accepts, ("\n".join(row) + "\n" for row in rows)))
    templates = random_templates(random.Random(0), valid, ":a \n()", 120)
    assert 20 < sum(check_fills(grammar, accepts, valid, templates)) < 110


NESTED = 'start: "a" start "b" | "é"'
LEAVES = [
    lambda: (Grammar.from_lark(NESTED), lark_accepts(NESTED, "dynamic")),
    lambda: (Grammar.from_regex("a*(?!b)"), re.compile("a*").fullmatch),
    lambda: (Grammar.from_json_schema({"enum": [1, 11]}, whitespace="compact"), None),
    lambda: (Grammar.free_text(until="b"), re.compile("[^b]*b").fullmatch),
    lambda: (Grammar.from_choices(["é", "1a"]), re.compile("é|1a").fullmatch),
]


def random_composition(rng, leaves, depth):
    """A grammar, and the places at which it can end in a text if it begins at a given one."""
    kind = rng.choice(["leaf", "sequence", "sequence", "choice", "repeat"]) if depth else "leaf"
    if kind == "leaf":
        grammar, accepts = rng.choice(leaves)
        accepts = accepts or grammar.accepts
        return grammar, lambda t, at: {e for e in range(at, len(t) + 1) if accepts(t[at:e])}
    (one, first), (other, second) = (random_composition(rng, leaves, depth - 1) for _ in "12")
    if kind == "sequence":
        return one + other, lambda t, at: {e for cut in first(t, at) for e in second(t, cut)}
    if kind == "choice":
        return one | other, lambda t, at: first(t, at) | second(t, at)
    least, most = rng.choice([(0, None), (1, None), (0, 1), (2, 3)])

    def repeated(text, at):
        layers = [{at}]
        for _ in range(most or len(text) + least):
            layers.append({end for cut in layers[-1] for end in first(text, cut)})
        return set().union(*layers[least:])

    return one.repeat(least, most), repeated


@pytest.fixture(scope="module")
def leaves():
    return [build() for build in LEAVES]


@settings(max_examples=15)
@given(seed=seeds)
def test_compositions(leaves, seed):
    grammar, ends = random_composition(random.Random(seed), leaves, 3)
    valid = list(filter(grammar.accepts, texts_up_to(4, "abé1")))
    templates = random_templates(random.Random(seed), valid, "abé1", 15)
    check_fills(grammar, lambda text: len(text) in ends(text, 0), valid, templates)
