"""Random Lark grammars over a few characters, and checks of a matcher against Lark itself."""

import itertools
from functools import cache
from unittest import mock

import lark
import numpy as np
from lark.indenter import PythonIndenter

from gramrail import Matcher, Vocabulary

CHARS = "ab é"

TERMINALS = [
    *('"a"', '"b"', '"ab"', '"aa"', '"é"', '" "', '"A"i', '"ba"'),
    *("/a+/", "/[ab]+/", "/a|ab/", "/ab?/", "/b[ab]*?b/", "/(ab)+/", "/[^ ]{1,2}/", "/a*?b/"),
    *("/\\w+/", "/(a|é)b*/", "/(a*)*b/", "/b(|a)+/", "/é.*?(?<!a)é/"),
]
LOOKAROUNDS = [
    "/a(?!b)/",
    "/a+(?= )/",
    "/(?<=a)b+/",
    "/\\bab?\\b/",
    "/^a/",
    "/b$/",
    "/(?!ab)[ab]+/",
]
IGNORED = ["", "", '%ignore " "', "%ignore / +/", "%ignore /é[^ ]*/", '%ignore " "\n%ignore "é"']


def random_grammar(rng, terminals=(*TERMINALS, *LOOKAROUNDS)):
    chosen = rng.sample(terminals, rng.randint(1, 4))
    rules = ["start", "x", "y"][: rng.randint(1, 3)]
    symbols = [*rules, *(f"T{n}" for n in range(len(chosen)) for _ in "12")]

    def alternative():
        count = rng.choice([0, 1, 1, 2, 2, 3])
        return " ".join(
            rng.choice(symbols) + rng.choice(["", "", "", "", *"?*+"]) for _ in range(count)
        )

    lines = [
        f"{name}: " + " | ".join(alternative() for _ in range(rng.randint(1, 3))) for name in rules
    ]
    lines += [f"T{n}{rng.choice(['', '', '', '.2'])}: {each}" for n, each in enumerate(chosen)]
    return "\n".join([*lines, rng.choice(IGNORED)])


def lark_accepts(text, lexer, start="start", indented=False):
    """Lark's verdict as a function of a text. Raises if Lark refuses the grammar."""
    options = {"parser": "lalr"} if lexer == "contextual" else {"ambiguity": "forest"}
    postlex = PythonIndenter() if indented else None
    with mock.patch("lark.lexer.has_interegular", False):  # its warnings only take time
        parser = lark.Lark(text, lexer=lexer, start=start, postlex=postlex, **options)

    @cache
    def accepts(sample):
        try:
            parser.parse(sample)
        except (lark.LarkError, IndexError, AssertionError):  # the last two from its indenter
            return False
        except RuntimeError as error:  # Lark 1.3 trips over some texts that it has parsed twice
            assert "multiple start symbol items" in str(error)
        return True

    return accepts


def texts_up_to(length, chars=CHARS):
    for size in range(length + 1):
        yield from map("".join, itertools.product(chars, repeat=size))


@cache
def vocabulary(chars=CHARS, length=3):
    """Every short run of the bytes of these characters, whole or not."""
    units = sorted(set(chars.encode()))
    runs = (itertools.product(units, repeat=size) for size in range(1, length + 1))
    tokens = [*map(bytes, itertools.chain(*runs)), None]
    return Vocabulary(tokens, eos_ids=[len(tokens) - 1])


def allowed(matcher, vocab):
    row = np.full(vocab.mask_words, -1, np.int32)
    matcher.fill_mask(row)
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist()


def check_against(grammar, accepts, length, chars=CHARS):
    """Checks verdicts and masks on all short texts. Returns the prefixes that are dead ends.

    No valid text is ruled out, and Lark parses the completion of every other prefix that is
    allowed. So where there are no dead ends, the masks are exact.
    """
    vocab, dead_ends = vocabulary(chars), []
    for text in texts_up_to(length, chars):
        assert grammar.accepts(text) == accepts(text), repr(text)
        for data in dict.fromkeys([text.encode(), text.encode()[:-1]]):
            matcher = Matcher(grammar, vocab)
            if len(text) == length or matcher.advance_bytes(data) < len(data):
                continue
            one_by_one = [token for token in range(len(vocab)) if matcher.allows(token)]
            assert allowed(matcher, vocab) == one_by_one, data
            ending = matcher.completion()
            if ending or matcher.is_complete:
                assert accepts((data + ending).decode()), (data, ending)
            else:
                dead_ends.append(data)
    return dead_ends
