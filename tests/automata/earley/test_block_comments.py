from itertools import product

import pytest

from go_like import COMMENTS, RULES
from gramrail import Grammar, LimitError, Limits
from lark_oracle import lark_accepts

PIECES = ["", "/* a */", "/* a\n*/", "/*", "*/", "\n"]


@pytest.mark.parametrize(
    "style", ["greedy", *(pytest.param(s, marks=pytest.mark.slow) for s in ("lazy", "exact"))]
)
def test_a_statement_may_end_at_a_comment_that_spans_lines(style):
    source = RULES + COMMENTS[style]
    grammar = Grammar.from_lark(source, lexer="contextual", limits=Limits(lexer_states=10_000))
    parses = lark_accepts(source, "contextual")
    texts = [
        f"package a;func f(){{x = 1 {a} y {b} z++ {c}}};" for a, b, c in product(PIECES, repeat=3)
    ]
    assert list(filter(grammar.accepts, texts)) == list(filter(parses, texts)) != []


def test_the_limit_blames_the_terminal_that_the_others_must_rule_out():
    source = 'start: (WORD | "/" | "*" | LONG)+\nWORD: /[a-z]{1,30}/\nLONG: /\\/\\*.{40}!/'
    with pytest.raises(LimitError, match="line 3, column 1: at the terminal LONG"):
        Grammar.from_lark(source, lexer="contextual", limits=Limits(lexer_states=3000))
