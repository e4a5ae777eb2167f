import random

import pytest

from gramrail import Grammar, GrammarError, Limits, complete
from gramrail.automata.earley.neighbours import may_end_with
from gramrail.grammar.lark import read_lark
from lark_oracle import random_grammar, texts_up_to


@pytest.mark.parametrize("lexer", ["dynamic", "dynamic_complete", "contextual"])
def test_no_ending_of_a_valid_text_is_ruled_out(lexer):
    rng, verdicts = random.Random(0), []
    for _ in range(25):
        text = random_grammar(rng)
        try:
            grammar, cfg = Grammar.from_lark(text, lexer=lexer), read_lark(text, lexer=lexer)
        except GrammarError:
            continue
        endings = {each[-2:] for each in texts_up_to(4) if grammar.accepts(each)}
        for suffix in texts_up_to(2):
            verdicts.append(may_end_with(cfg, suffix, Limits()))
            assert verdicts[-1] or not any(each.endswith(suffix) for each in endings), text
    assert verdicts.count(False) > 20


def test_endings_of_indented_code():
    code = 'if a:  # b\n    f(c,\n  "d",  # e\n\n)\nelse:\n\t"""g\nh"""\n'
    cfg = Grammar.builtin("python")._language.cfg
    assert all(may_end_with(cfg, code[cut:], Limits()) for cut in range(0, len(code), 9))


@pytest.mark.parametrize(
    ("name", "prefix", "suffix"),
    [("json", "[1", ",]"), ("python", "x = ", "\nprint(x)"), ("python", "x", "\ny = = 1\n")],
)
def test_a_faulty_suffix_is_refused_before_a_model_is_loaded(name, prefix, suffix):
    with pytest.raises(GrammarError, match="suffix"):
        complete(prefix, suffix, grammar=name, model="never loaded")
