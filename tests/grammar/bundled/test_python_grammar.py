"""The `python` grammar against `ast.parse`."""

import ast
import itertools
import keyword
import random
import sys
import sysconfig
import warnings
from pathlib import Path

import pytest

from effort import scaled
from gramrail import Grammar, Matcher
from gramrail.automata import byte_vocabulary

VALID = [
    *("", " ", "#", "\ufeffa", " \na\n", "  # b\na\n", "\fa\n", "a + \\\n  b\n", "a\r\n"),
    *("if a:\n  b", "if a:\n  b\n      ", "if a:\n  b\n # c d", "if a: b;", "try: a\nfinally: b"),
    "def f(a, *, b=1,): pass\n",
    "def f(*a: *b): return *a, 1\n",
    "with (a as f, b as g,): pass\n",
    "with (a, b) as c, (d): pass\n",
    "with (a).b, (yield): pass\n",
    "dict(**a, **b)\nf(*a,)\nf(a=1, *b, **c, d=2)\n",
    "try: a\nexcept* E as e: b\n",
    "match (a).b, *c:\n case [1, *_] | {'k': -1+2j, **r} | C.D(x, y=None) as z if z: pass\n",
    "match(x)\nmatch [0] = 1\nmatch[x]: int\nmatch -1\ncase = type = match\ntype(x)\n",
    "(a, [b, *c.d]), e[1:, ...] = f = yield\n",
    "@a[0].b\nasync def f():\n async with a as (b, c): [d async for d in await e if (g := d)]\n",
    "f'{a!r:>{w}} {{#}} {b=} \\N{DIGIT ONE}' 'c' rf'''\\{d}'\n'''\n",
    "x = 0_0, 0xF, 1.e-3j, .5, 1..real, b'a' rB'\\''\n",
    "नाम = ä\n",
]
SINCE_3_12 = [
    "type Pair[T: int, *Ts, **P] = tuple[T, T]\nclass A[T](B): pass\n",
    "f\"{a[\"k\"]} {f'{b:{c}}'} {'\\n'.join(d)} {e # note\n}\"\n",
]
SINCE_3_13 = ["def f[T = int, *Ts = *a](): pass\n"]
INVALID = [
    *(" a\n", "\ufeff a", "a + \\ \nb\n", "a \\\n", "if a:\n", "if a:\n  b\n c", "a\0"),
    *("x = class", "a information", "a.if", "x := 1", "a “b”", "x²", "01", "1.real", "1__0"),
    *("f() = 1", "a = b + c = d", "for 0 in a: b", "(a, 1) = b", "[a, f()] = b", "(a, b) += 1"),
    *("a, b: int", "del f()", "with a as f(): b", "(*a)", "[*a for a in b]", "f(a for a in b, c)"),
    *("'a' b'c'", "b'é'", "'\\x4'", "'C:\\Users'", "f'{a'", "f'a}'", "f'{}'", "(f'{a}\n')"),
    *("try: a", "try: a\nexcept E: b\nexcept* F: c", "from a import b,", "a == not b"),
    "f(x):\n case 1: pass",
    "match a:\n case C(x=1, 2): pass",
]


def parses(code):
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code.encode())
    except (SyntaxError, ValueError):
        return False
    return True


def accepts(code):
    return Grammar.builtin("python").accepts(code)


@pytest.mark.parametrize("code", VALID + INVALID)
def test_known_texts(code):
    assert accepts(code) == parses(code) == (code in VALID)


@pytest.mark.parametrize(("minor", "texts"), [(12, SINCE_3_12), (13, SINCE_3_13)])
def test_newer_syntax(minor, texts):
    for code in texts:
        assert accepts(code)
        assert parses(code) == (sys.version_info.minor >= minor)


@pytest.mark.parametrize("module", ["bisect", "contextlib", "shutil"])
def test_library_code_and_the_completions_of_its_starts(module):
    code = Path(sysconfig.get_path("stdlib"), f"{module}.py").read_bytes()
    assert accepts(code)
    for cut in random.Random(0).sample(range(3000), 15):
        matcher = Matcher(Grammar.builtin("python"), byte_vocabulary())
        assert matcher.advance_bytes(code[:cut]) == cut
        assert parses((code[:cut] + matcher.completion()).decode())


def test_python_parses_what_the_grammar_writes():
    words = [*keyword.kwlist, "match", "case", "a", "1", "''", "\n", "\n ", *"()[]{}.,:;=*/@-<>|"]
    rng = random.Random(0)
    for _ in range(scaled(150)):
        matcher, code = Matcher(Grammar.builtin("python"), byte_vocabulary()), b""
        for word in rng.choices(words, k=150):
            data = (word + " " * (not word.isspace())).encode()
            if (taken := matcher.advance_bytes(data)) == len(data):
                code += data
            elif taken:
                matcher.rollback()
        assert parses(text := (code + matcher.completion()).decode()), text


@pytest.mark.parametrize(
    ("frame", "parts"),
    [
        ("f({})", ["a", "k{}=1", "a.b=1", "*a", "**a", ""]),
        ("def f({}): pass", ["a{}", "k{}=1", "/", "*", "*a{}", "**a{}", ""]),
        ("lambda {}: 0", ["a{}", "k{}=1", "/", "*", "**a{}", ""]),
        ("[{}] = b", ["a", "*a.b", "(a)", "f()", "()", "a+1", ""]),
    ],
)
def test_every_short_list(frame, parts):
    for size in range(5):
        for chosen in itertools.product(parts, repeat=size):
            code = frame.format(", ".join(part.format(n) for n, part in enumerate(chosen)))
            assert accepts(code) == parses(code), code
