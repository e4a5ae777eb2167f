"""Long lists of plain strings, which take a way of their own, against Lark and brute force."""

import itertools
import json
import pickle
import random

import lark
import pytest

from gramrail import Grammar, GrammarError, Limits
from gramrail.grammar.lark import lists, read_lark
from gramrail.grammar.regex.tree import Words
from lark_oracle import check_against, lark_accepts
from mask_oracles import checked_walk

LIST = '"a" | "ab"\n  | "b" | "a b" | "\\u00e9a" | "bb\\"" | "abé"'


@pytest.fixture(autouse=True)
def short_lists_count(monkeypatch):
    monkeypatch.setattr(lists, "_LONG_LIST", 3)


@pytest.mark.parametrize("lexer", ["dynamic", "dynamic_complete", "contextual"])
@pytest.mark.parametrize(
    "text",
    [
        f'start: N (" " N)*\nN: {LIST}',
        f"start: N+\nN: {LIST}",
        f'start: N " "?\nN: ("A"i | "aB"i | "Bb"i | "b a"i) | ({LIST})',
        f'start: N "é"?\n%ignore " "\nN: {LIST}\n',
        f'start: n | n n\nn: {LIST}\n  | "é" n',
        f'start: N "b"?\nN: ({LIST})+ "é"? | /a.?/',
        f"start: N X? | X N\nX: /b(?<!ab)|é/\nN: {LIST}",
    ],
)
def test_a_list_means_what_it_does_to_lark(text, lexer):
    grammar = Grammar.from_lark(text, lexer=lexer)
    assert check_against(grammar, lark_accepts(text, lexer), 4) == []


def test_a_terminal_keeps_the_pattern_that_lark_gives_it():
    text = f'start: M\nM: N | "é" N\nN: {LIST}'
    (terminal,) = read_lark(text).terminals
    assert terminal.pattern == lark.Lark(text).terminals[0].pattern.to_regexp()
    assert isinstance(read_lark(f"start: N\nN: {LIST}").terminals[0].tree, Words)


def test_an_error_after_a_list_keeps_its_place():
    with pytest.raises(GrammarError, match=r"^line 3, column 9:"):
        Grammar.from_lark('start: ("a" | "b"\n | "c" | "d"\n | "e") ; x')


@pytest.mark.parametrize(
    ("load", "text"),
    [
        (Grammar.from_lark, 'start: N ("," N)*\nN: %s'),
        (Grammar.from_lark, 'start: n ("," n)*\nn: %s'),
        (Grammar.from_gbnf, 'root ::= n ("," n)*\nn ::= %s'),
        (Grammar.from_gbnf, 'root ::= n | root "," root\nn ::= %s'),
    ],
)
def test_many_words_that_begin_one_another(load, text):
    rng = random.Random(0)
    names = {"".join(rng.choices("abcé", k=rng.randint(1, 9))) for _ in range(1500)}
    listed = " | ".join(json.dumps(name, ensure_ascii=False) for name in sorted(names))
    grammar = pickle.loads(pickle.dumps(load(text % listed, limits=Limits(lexer_states=2000))))
    for word in ("".join(each) for each in itertools.product("abcé", repeat=4)):
        assert grammar.accepts(f"{min(names)},{word}") == (word in names)
    checked_walk(grammar, rng, lambda text: names.issuperset(text.split(",")), steps=10)
