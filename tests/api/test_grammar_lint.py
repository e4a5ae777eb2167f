import random
import re
from itertools import product

import lark
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramrail import Grammar, GrammarError
from gramrail.grammar_lint import lint_grammar
from lark_oracle import random_grammar


def lint_lark(text, **options):
    return [tuple(each) for each in lint_grammar(Grammar.from_lark(text, **options))]


def test_lark_rules():
    assert lint_lark('start: "a" | loop\nloop: "b" loop+\nspare: "c"*\nSPARE: "d"') == [
        ("line 3, column 1", "the rule `spare` is unreachable from `start`"),
        ("line 4, column 1", "the terminal `SPARE` is unreachable from `start`"),
        ("line 2, column 1", "the rule `loop` is unproductive: no finite text matches it"),
    ]


def test_gbnf_rules():
    text = 'root ::= a | loop\na ::= "a"\nloop ::= "b" loop+\nspare ::= a\na ::= "A"'
    assert lint_grammar(Grammar.from_gbnf(text)) == [
        ("line 2, column 1", "a later definition of `a` replaces this one"),
        ("line 4, column 1", "the rule `spare` is unreachable from `root`"),
        ("line 3, column 1", "the rule `loop` is unproductive: no finite text matches it"),
    ]


def test_a_sound_grammar_has_no_findings():
    assert lint_grammar(Grammar.builtin("json")) == []


def test_overlaps_come_with_an_example_unless_priorities_settle_them():
    text = "start: HEX | INT\nHEX: /[a-f0-9]+/\nINT{}: /[0-9][0-9]+/"
    assert lint_lark(text.format("")) == [
        ("line 3, column 1", "the terminals `HEX` and `INT` overlap: both match '00'")
    ]
    assert lint_lark(text.format(".2")) == []


def test_terminals_mean_what_re_makes_of_them():
    assert lint_lark("start: A | B\nA: /\\w{12}/\nB: /é+/") == [
        ("line 3, column 1", f"the terminals `A` and `B` overlap: both match '{'é' * 12}'")
    ]


@pytest.mark.parametrize(("first", "second"), [("a{2500}", "a+"), ("a{150}", "a{151}")])
def test_large_terminals_are_named_and_not_compared(first, second):
    assert lint_lark(f"start: A | B\nA: /{first}/\nB: /{second}/") == [
        ("line 3, column 1", "the terminals `A` and `B` are too large to check for overlap")
    ]


def test_keywords_are_reported_where_the_lexer_does_not_prefer_them():
    text = 'start: "if" NAME "(" "in"\nNAME: /[a-z]+/'
    assert lint_lark(text) == [
        ("line 2, column 1", "the terminal `NAME` overlaps the literals 'if', 'in'")
    ]
    assert lint_lark(text, lexer="contextual") == []


atoms = st.sampled_from(["a", "b", "[ab]", "[^a]", r"\w", "é", "a+", "(?:a|bb)", "(?!a).", "b{2}"])
patterns = st.lists(atoms, min_size=1, max_size=2).map("".join)
TEXTS = ["".join(run) for size in range(1, 5) for run in product("abé", repeat=size)]


@given(patterns, patterns)
def test_overlaps_agree_with_re(first, second):
    shared = any(re.fullmatch(first, text) and re.fullmatch(second, text) for text in TEXTS)
    assert bool(lint_lark(f"start: A | B\nA: /{first}/\nB: /(?:{second})/")) == shared


def test_a_conflict_that_lark_settles_is_reported():
    text = 'start: a "b" | "a" "b" "c"\na: "a"'
    assert lint_lark(text) == []
    assert lint_lark(text, lexer="contextual") == [
        (
            "line 2, column 1",
            'LALR(1) conflict: before "b", `a: "a"` could end, but Lark goes on with'
            ' `start: "a" • "b" "c"`, and rejects a text that needs the other reading',
        )
    ]


@pytest.mark.parametrize("seed", range(30))
def test_conflicts_are_those_that_lark_logs(seed, caplog):
    text = random_grammar(random.Random(seed), ['"a"', '"b"', '"c"', '"d"'])
    try:
        findings = lint_lark(text, lexer="contextual")
    except GrammarError:
        return
    with caplog.at_level("DEBUG", "lark"):
        lark.Lark(text, parser="lalr")
    assert any("conflict" in message for _, message in findings) == ("conflict" in caplog.text)
