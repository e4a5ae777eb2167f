import random

import pytest

from effort import scaled
from gramrail import Grammar, Limits
from gramrail.automata.earley.compiling.loops import untangled
from gramrail.grammar.cfg import Cfg, Rule
from gramrail.grammar.lark import read_lark
from lark_oracle import check_against, lark_accepts


def short_texts(cfg, length):
    texts = {"a": {"a"}, "b": {"b"}}
    grew = True
    while grew:
        grew = False
        for rule in cfg.rules:
            found = {""}
            for symbol in rule.symbols:
                ends = texts.get(symbol, ())
                found = {x + y for x in found for y in ends if len(x + y) <= length}
            grew |= not found <= texts.setdefault(rule.name, set())
            texts[rule.name] |= found
    return [texts.get(name, set()) for name in "xyz"]


def test_rewriting_keeps_the_language():
    rng, changed = random.Random(0), 0
    for _ in range(scaled(600)):
        rules = [
            Rule(
                name, tuple(rng.choices(f"xyzaabb{name * 2}", k=rng.choice([0, 1, 1, 1, 2, 2, 3])))
            )
            for name in "xyz"
            for _ in range(rng.randint(1, 3))
        ]
        if rng.random() < 0.5:  # as Lark spells a `+`
            rounds = [rule.symbols for rule in rules if rule.name == "z"]
            rules += [Rule("z", ("z", *each)) for each in rounds]
        cfg = Cfg("x", tuple(rules), ())
        changed += untangled(cfg) != cfg
        assert short_texts(untangled(cfg), 4) == short_texts(cfg, 4), rules
    assert changed > 100


@pytest.mark.parametrize(
    ("text", "piece"),
    [
        ('start: start start | "a"', "a"),
        ('start: start "b" start | " " start | start "é" | "a"', " aéb"),
        ('start: sum | "a"\nsum: start "b" start', "ab"),
        ('start: line+\nline: word+ "b"?\nword: "a"+\n%ignore " "', "aa "),
        ('start: start ("b" start)* | "a"', "ab"),
        ('start: start+ | "a"', "a"),
        ('start: ANY* "b" ANY*\nANY: /./', "b"),
        ('start: item start?\nitem: "a"* "b"*', "ab"),
        ('start: (x | "b")*\nx: "a"+ | " " start "é"', "a"),
    ],
)
def test_ambiguous_loops_cost_the_same_anywhere(text, piece):
    grammar = Grammar.from_lark(text, limits=Limits(parser_steps=200))
    assert grammar.accepts(piece * 3000 + "a")
    assert check_against(grammar, lark_accepts(text, "dynamic"), 3) == []


@pytest.mark.parametrize(
    ("text", "piece"),
    [
        ('start: x+\nx: "a" (y | " " x+ "é")*\ny: ("b"? "a")+', "aba aaé"),
        ('start: x+\nx: (y | "b" y)+ "é"?\ny: ("a" | " " y+ " ")+', "abaé"),
    ],
)
def test_parts_that_may_have_begun_anywhere_share_an_origin(text, piece):
    grammar = Grammar.from_lark(text, limits=Limits(parser_steps=500))
    assert grammar.accepts(piece * 1000)
    assert check_against(grammar, lark_accepts(text, "dynamic"), 3) == []


def test_plain_loops_are_left_alone():
    cfg = read_lark(
        'start: (sum ";")+\nsum: atom | sum "+" atom\natom: "a"+ | "+" atom | "(" sum ")"'
    )
    assert untangled(cfg) == cfg


@pytest.mark.parametrize(
    "rules",
    [
        "start: x start* | B start* | x+ B?\nx: B B+ | B* x* start?",
        "start: x x\nx: x* start+ | | B start",
    ],
)
def test_rules_that_all_call_each_other_are_not_multiplied(rules):
    text = rules + '\nB: "b"'
    assert len(untangled(read_lark(text)).rules) < 3 * len(read_lark(text).rules)
    assert Grammar.from_lark(text).accepts("b" * 20)
