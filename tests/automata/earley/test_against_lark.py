"""Verdicts, masks and completions on generated grammars, with Lark as the judge."""

import random
import re
from unittest import mock

import lark
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from effort import examples
from gramrail import Grammar, GrammarError
from gramrail.automata.earley.compiling import lalr_exact
from lark_oracle import check_against, lark_accepts, random_grammar, texts_up_to

LEXERS = ["dynamic", "dynamic_complete", "contextual"]


@pytest.mark.parametrize("lexer", LEXERS)
@examples(40)
@given(seed=st.integers(0, 10**6))
def test_generated_grammars(lexer, seed):
    text = random_grammar(random.Random(seed))
    try:
        accepts = lark_accepts(text, lexer)
    except lark.GrammarError:
        with pytest.raises(GrammarError):
            Grammar.from_lark(text, lexer=lexer)
        assume(False)
    try:
        grammar = Grammar.from_lark(text, lexer=lexer)
    except GrammarError as error:
        assert "allows no text" in error.cause
        assert not any(map(accepts, texts_up_to(3)))
    else:
        assert check_against(grammar, accepts, 3) == []


@pytest.mark.parametrize("lexer", LEXERS)
@pytest.mark.parametrize(
    "text",
    [
        'start: "b" "b" "b" A A | "b" " "\nA: /a+/',  # the clash lies three terminals ahead
        'start: "b" start A | "é"\nA: /a+/',  # or only shows at a depth of two
        'start: "a" "b"\n%ignore /é.*/',  # ignored text that never ends
        'start: (K | N "é")+\nK: "ab"\nN: /[ab]+/\n%ignore " "',
        'start: (K | N "é")+\nK: "AB"i\nN: /[ab]+/\n%ignore " "',
        'start: (K "é" | N)+\nK.2: "a"\nN: /[ab]+/',
        'start: "a" start | "a" start "b" start | "é"',  # a dangling else
        'start: "a" x "b" | "a" "b" "é"\nx:',  # LALR shifts, and so loses "ab"
        "start: /a{1,3}/ /(ab){1,2}/? /\\b /?",
    ],
)
def test_terminals_that_constrain_their_neighbours(text, lexer):
    grammar = Grammar.from_lark(text, lexer=lexer)
    assert check_against(grammar, lark_accepts(text, lexer), 4) == []


@pytest.mark.parametrize(
    "pattern", ["aba|a(?=b)", "aba|a(?=ba)", "a[ab]+|a(?=b+$)", r"ab+a|a\B", "aaba|a(?=ab(?<=aab))"]
)
def test_lookaheads_see_each_prefix_of_a_match(pattern):
    text = f"start: /{pattern}/ /[ab]+/"
    grammar = Grammar.from_lark(text, lexer="dynamic_complete")
    assert check_against(grammar, lark_accepts(text, "dynamic_complete"), 5, "ab") == []


patterns = st.recursive(
    st.sampled_from(["a", "b", "[ab]", "ab", "", r"\b", "(?<=a)", "(?<!b)", "$"]),
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds("(?{}{})".format, st.sampled_from("=!"), inner),
        st.builds(
            "(?:{}){}".format,
            inner,
            st.sampled_from(["*", "+", "?", "*?", "+?", "??", "{0,2}", "{1,2}?"]),
        ),
    ),
    max_leaves=6,
)


@examples(150)
@given(patterns)
def test_a_terminal_takes_the_match_that_re_prefers(pattern):
    pattern = f"[ab]{pattern}"
    try:
        grammar = Grammar.from_lark(f"start: /{pattern}/ /(?s:.)/~2")
    except GrammarError:
        grammar = None
    for text in texts_up_to(5, "ab "):
        found = re.match(pattern, text)
        expected = bool(found) and found.end() == len(text) - 2
        assert bool(grammar and grammar.accepts(text)) == expected, text


@examples(30)
@given(st.integers(0, 10**6))
def test_the_check_for_large_tables_gives_the_same_verdicts(seed):
    text = random_grammar(random.Random(seed))
    try:
        exact = Grammar.from_lark(text, lexer="contextual")
    except GrammarError:
        assume(False)
    with mock.patch.object(lalr_exact, "MOST_STEPS", 0):
        rough = Grammar.from_lark(text, lexer="contextual")
    assert all(rough.accepts(each) == exact.accepts(each) for each in texts_up_to(4))
