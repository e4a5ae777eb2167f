import ast
import itertools
import keyword
import random
import sysconfig
from pathlib import Path

import pytest

from effort import scaled
from gramrail import Grammar, Matcher
from gramrail.automata import byte_vocabulary
from gramrail.grammar.lark.python import START, python_lark
from lark_oracle import allowed, check_against, lark_accepts, vocabulary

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
    return lark_accepts(python_lark(), "contextual", START, indented=True)


@pytest.fixture(scope="module")
def larks_grammar():
    return Grammar.from_lark(python_lark(), START)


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


@pytest.mark.parametrize("module", ["bisect", "contextlib", "shlex"])
def test_completions_of_library_code_parse(module, lark_python):
    code = Path(sysconfig.get_path("stdlib"), f"{module}.py").read_bytes()
    assert Grammar.builtin("python").accepts(code)
    for cut in random.Random(0).sample(range(3000), 15):
        matcher = Matcher(Grammar.builtin("python"), byte_vocabulary())
        assert matcher.advance_bytes(code[:cut]) == cut
        assert lark_python((code[:cut] + matcher.completion()).decode())


@pytest.mark.parametrize(
    "code",
    [
        "x = class\n",
        "a information\n",
        "a.if\n",
        "f() = 1\n",
        "a = b + c = d\n",
        "for 0 in a: b\n",
        " a\n",
        "a + \\ \nb\n",
    ],
)
def test_the_bundled_grammar_is_stricter_than_larks(code, lark_python):
    assert lark_python(code)
    with pytest.raises(SyntaxError):
        ast.parse(code)
    assert not Grammar.builtin("python").accepts(code)


@pytest.mark.parametrize("code", [" \na\n", "  # b\na\n", "\fa\n", "a + \\\n  b\n", " "])
def test_the_bundled_grammar_keeps_harmless_whitespace(code):
    assert ast.parse(code)
    assert Grammar.builtin("python").accepts(code)


def test_lark_parses_what_the_bundled_grammar_writes(larks_grammar):
    words = [*keyword.kwlist, "match", "case", "a", "1", "''", "\n", "\n ", *"()[]{}.,:;=*/@-<>|"]
    rng = random.Random(0)
    for _ in range(scaled(150)):
        matcher, code = Matcher(Grammar.builtin("python"), byte_vocabulary()), b""
        for word in rng.choices(words, k=150):
            data = (word + rng.choice(["", " "])).encode()
            code += data[: matcher.advance_bytes(data)]
        code += matcher.completion()
        assert Grammar.builtin("python").accepts(code), code
        assert larks_grammar.accepts(code), code


@pytest.mark.parametrize(
    ("frame", "parts"),
    [
        ("f({})\n", ["a", "k{}=1", "a.b=1", "*a", "**a", ""]),
        ("def f({}): pass\n", ["a{}", "k{}=1", "/", "*", "*a{}", "**a{}", ""]),
    ],
)
def test_the_bundled_grammar_keeps_arguments_in_order(frame, parts, larks_grammar):
    for size in range(5):
        for chosen in itertools.product(parts, repeat=size):
            code = frame.format(", ".join(part.format(n) for n, part in enumerate(chosen)))
            try:
                expected = larks_grammar.accepts(code) and bool(ast.parse(code))
            except SyntaxError:
                expected = False
            assert Grammar.builtin("python").accepts(code) == expected, code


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
def test_bridges(prefix, suffix, lark_python):
    matcher = Matcher(Grammar.builtin("python"), byte_vocabulary())
    matcher.advance_bytes(prefix.encode())
    middle = matcher._bridge(suffix.encode()).decode()
    assert lark_python(prefix + middle + suffix)
    assert not {"#", "\\"} & set(middle)
