import random

import pytest

import gramrail
from gramrail import Grammar, GramrailError, Matcher
from gramrail.automata import byte_vocabulary
from gramrail.calls.constraints import resolve_constraint
from lark_oracle import lark_accepts, random_grammar, texts_up_to
from toy_models import random_model

QUERY = r"""
start: "from" NAME ("where"i NAME (OP NAME)*)? ("limit" INT | "r" INT "px")?
OP: "and" | "--" | "-"
NAME: /[a-z][a-z0-9]*/
INT: /[0-9]+/
%ignore /[ \n,]|#[^\n]*/
%ignore /--[^\n]*/
"""


def written(grammar):
    return resolve_constraint(grammar=grammar).grammar


@pytest.mark.parametrize("lexer", ["dynamic", "dynamic_complete", "contextual"])
def test_keywords_stand_apart_and_comments_are_left_out(lexer):
    grammar = Grammar.from_lark(QUERY, lexer=lexer)
    for text in ["from a WHERE b and c-d limit 1", "from,fromage\nr 1px", "from a,r1px"]:
        assert written(grammar).accepts(text), text
    for text in [
        *("froming", "from a WHEREb", "from a where b andc", "from a limit1"),
        *("from a #", "# To answer\nfrom a", "from a -- b"),
    ]:
        assert grammar.accepts(text) and not written(grammar).accepts(text), text


@pytest.mark.parametrize("blanks", ["/[ \\n]/", "/\\s+/"])
@pytest.mark.parametrize("lexer", ["dynamic", "contextual"])
def test_a_model_cannot_loop_on_blanks(blanks, lexer):
    profile = written(Grammar.from_lark(f'start: "a" "b"\n%ignore {blanks}', lexer=lexer))
    longest = "\n\n" + " " * 16
    assert profile.accepts(f"{longest}a{longest}b{longest}")
    for text in ("  ", "a  ", "a\f", "\n\n\n", "a \n", "ab\n" + " " * 17):
        assert Matcher(profile, byte_vocabulary()).advance_bytes(text.encode()) == len(text) - 1


def test_what_the_contextual_lexer_reads_as_a_comment_is_no_operator():
    text = 'start: "a" "-"* "b"\n%ignore /--[^\\n]*/'
    assert not lark_accepts(text, "contextual")("a--b")
    profile = written(Grammar.from_lark(text, lexer="contextual"))
    assert profile.accepts("a-b") and not profile.accepts("a--b")


@pytest.mark.parametrize(
    ("grammar", "text"),
    [
        ('start: "from" /[a-z]+/', "froming"),
        ('start: "limit" /[0-9]+/ /[a-z]+/\n%ignore " "', "limit5 a"),
        ("start: A A\nA: /a+/\n%ignore /#[a-z]*;/", "a#;a"),
        ('start: "a" NOTE\nNOTE: /#.*/\n%ignore NOTE', "a# why"),
        ('start: "a" "b"\n%ignore "please"', "apleaseb"),
        ('start: /[0-9]+/ "day" "s"? /[a-z]+/\n%ignore " "', "3 days ago"),
        ('start: (ELEMENT /[0-9]+/?)+\nELEMENT: "Na" | "Cl" | "H"\n%ignore " "', "NaCl"),
        ('start: "#" BYTE~3\nBYTE: /[0-9a-f]{2}/\n%ignore " "', "#aabbcc"),
        ('start: "わたしは" "走る"\n%ignore " "', "わたしは走る"),
        ('start: "a" ("\\t" "b"?)+\n%ignore " "', "a\t\tb"),
        ('start: "a" "    " "b"\n%ignore "\\n"', "a    b"),
    ],
)
def test_what_the_grammar_needs_is_kept(grammar, text):
    assert written(grammar).accepts(text)


def test_only_its_optional_letter_follows_a_keyword():
    profile = written('start: "day" "s"? "in" /[a-z]+/ | "mov" "a"\n%ignore " "')
    assert profile.accepts("days in may")
    assert not any(map(profile.accepts, ["dayin may", "day inmay", "mova"]))


def test_a_line_break_that_takes_in_comments_loses_them():
    rules = 'start: ("a" _NL)+\nNOTE: /#[^\\n]*/\n_NL: (/\\n */ | NOTE)+\n%ignore NOTE'
    grammar = Grammar.from_lark(rules, lexer="contextual")
    assert grammar.accepts("a\n# b\na\n") and not written(grammar).accepts("a\n# b\na\n")
    assert written(grammar).accepts("a\n\na\n")


@pytest.mark.parametrize("lexer", ["dynamic", "contextual"])
def test_lark_parses_every_text_of_the_profile(lexer):
    narrowed = 0
    for seed in range(40):
        source = random_grammar(random.Random(seed), ['"ab"', '"aa"', "/[ab]+/", '"é"', "/b|ba/"])
        source += '\n%ignore " "\n%ignore /éa[^ ]*/'
        try:
            grammar = Grammar.from_lark(source, lexer=lexer)
        except GramrailError:
            continue
        profile, parses = written(grammar), lark_accepts(source, lexer)
        kept = list(filter(profile.accepts, texts_up_to(4)))
        assert all(map(parses, kept)), source
        narrowed += len(kept) < sum(map(grammar.accepts, texts_up_to(4)))
        if narrowed == 6:
            return
    pytest.fail("too few grammars were narrowed")


def test_a_part_of_a_composition_has_the_profile():
    fenced = "<q>" + Grammar.from_lark(QUERY).repeat(1, 2) + "</q>"
    assert Matcher(written(fenced), byte_vocabulary()).completion() != b"<q>froma</q>"
    assert written(fenced).accepts("<q>from a</q>")
    assert fenced.accepts("<q>froma</q>")


@pytest.mark.slow
def test_a_model_is_held_to_it_unless_given_text_breaks_it():
    model, options = random_model(), {"max_tokens": 12, "best_effort": True, "temperature": 1}
    generator = gramrail.Generator(model, grammar=QUERY, chat=False)
    for seed in range(3):
        assert written(QUERY).accepts(generator("Hi", seed=seed, **options).text)
    filled = gramrail.infill(["# mine\nfrom", ...], grammar=QUERY, model=model, **options)
    assert lark_accepts(QUERY, "dynamic")(filled.text)
