import ast
import random
from importlib.resources import files

import pytest

from effort import scaled
from gramrail import Grammar, Matcher
from lark_oracle import allowed, check_against, lark_accepts, vocabulary

LARKS_PYTHON = files("lark").joinpath("grammars", "python.lark").read_text(encoding="utf-8")
BLOCKS = r"""
start: (_NEWLINE | line)+
line: item _NEWLINE | ":" _NEWLINE _INDENT line+ _DEDENT
item: "a" | "(" item? ")"
_NEWLINE: /(\n[ \t]*)+/
%ignore " "
%declare _INDENT _DEDENT
"""


@pytest.fixture(scope="module")
def lark_python():
    return lark_accepts(LARKS_PYTHON, "contextual", "file_input", indented=True)


@pytest.fixture(scope="module")
def larks_grammar():
    return Grammar.from_lark(LARKS_PYTHON, "file_input")


@pytest.mark.parametrize(("chars", "length"), [(":a \n", 5), ("()\n\t", 4)])
def test_short_texts(chars, length):
    accepts = lark_accepts(BLOCKS, "contextual", indented=True)
    assert check_against(Grammar.from_lark(BLOCKS), accepts, length, chars) == []


def test_nested_blocks():
    grammar, rng = Grammar.from_lark(BLOCKS), random.Random(0)
    accepts, verdicts = lark_accepts(BLOCKS, "contextual", indented=True), []
    vocab = vocabulary(":a \n")
    for _ in range(300):
        text, indents = "", [""]
        for _ in range(rng.randint(1, 6)):
            line = rng.choice([":", "a", "(\n  a)", ""])
            text += indents[-1] + " " * (rng.random() < 0.1) + line + "\n"
            deeper = [*indents, indents[-1] + rng.choice([" ", "  ", "\t"])]
            indents = deeper if line == ":" else indents[: rng.randint(1, len(indents))]
        verdicts.append(accepts(text))
        assert grammar.accepts(text) == verdicts[-1], text
        matcher = Matcher(grammar, vocab)
        matcher.advance_bytes(text.encode()[: rng.randrange(len(text))])
        assert allowed(matcher, vocab) == list(filter(matcher.allows, range(len(vocab))))
    assert 50 < sum(verdicts) < 250


def test_larks_own_python_grammar_on_damaged_code(lark_python, larks_grammar):
    grammar, rng = larks_grammar, random.Random(0)
    code = "def f(a, *b):\n    if a is not 0x1f:  # c\n"
    code += '        return [r"\\"", 1.e3,\n  """x"""]\n    b\n'
    verdicts = []
    for _ in range(scaled(400)):
        cut = rng.randrange(len(code))
        text = code[:cut] + rng.choice(["", *" \n\\#'\"0_(:"]) + code[cut + rng.randrange(3) :]
        verdicts.append(lark_python(text))
        assert grammar.accepts(text) == verdicts[-1], text
    assert scaled(50) < sum(verdicts) < scaled(350)


@pytest.mark.parametrize(
    ("prefix", "suffix"),
    [
        ("x = f(a, [1", "\ny = 2\n"),
        ("try:\n    a = 'b", "\n    c\n"),
        ("x = ", "))]\n"),
        ("x = ", 'bc"\n'),
        ("x = 1", "\n        y\n"),
        ("def f():\n    w", "\n        y\n    z\n"),
        ("class A:\n    def f():\n        try:\n            ", "\n"),
        ("x = 1", "\nelse:\n  y\n"),
    ],
)
def test_a_gap_in_python_is_filled(prefix, suffix):
    assert ast.parse(Grammar.builtin("python").fill([prefix, ..., suffix]))
