"""Host names (RFC 1123) and internationalised ones (RFC 5890 to 5893).

Whether an `xn--` label is valid, and how long a Unicode label is once encoded, both depend on
Punycode's arithmetic, which no small automaton can do. So the narrow rules leave out `xn--`
labels, and keep Unicode labels short enough to fit whatever their letters. The rules for writing
trust the model with that arithmetic instead.
"""

from __future__ import annotations

import unicodedata
from functools import cache

from ...grammar.regex.charsets import ranges_of

ALPHANUMERIC = "A-Za-z0-9"
NON_ASCII = r"\x80-\u{10FFFF}"

_LONGEST_LABEL = 63
# Punycode spends at most 57 digits on 11 letters below U+D800. With "xn--" that makes 61 bytes,
# and four such labels fit in a name's 253.
_LONGEST_UNICODE_LABEL = 11
_LONGEST_ENCODED_LABEL = 61
_MOST_UNICODE_LABELS = 4

_DOTS = r"[.\u3002\uFF0E\uFF61]"
_DEVANAGARI_MARKS = r"\u0901-\u0903\u093E-\u094D"
RIGHT_TO_LEFT_LETTERS = r"\u05D0-\u05EA\u0621-\u063A\u0641-\u064A\u0679-\u06D3"
# RFC 5892's exceptions, Cherokee's capitals, and what is valid only in some contexts.
_RARE_LETTERS = r"\u06FD\u06FE\u0F0B\u3007\u13A0-\u13F5\xB7\u0375\u05F3\u05F4\u30FB"
_FIRST_OF_LABEL = rf"A-Z\p{{Ll}}\p{{Lo}}\p{{Lm}}\p{{Nd}}{_RARE_LETTERS}"
LABEL_LETTERS = rf"{_FIRST_OF_LABEL}\p{{Mn}}\p{{Mc}}\u200C\u200D"


def hostname(wide: bool) -> str:
    # Hyphens in third and fourth place are fine in a host name, except after "xn".
    opening = f"[{ALPHANUMERIC}][{ALPHANUMERIC}-]"
    if not wide:
        opening = f"(?:[A-WYZa-wyz0-9][{ALPHANUMERIC}-]|[Xx][A-MO-Za-mo-z0-9-])"
    hyphenated = f"{opening}--[{ALPHANUMERIC}-]{{0,{_LONGEST_LABEL - 5}}}[{ALPHANUMERIC}]"
    label = f"(?:{_label(ALPHANUMERIC, ALPHANUMERIC, _LONGEST_LABEL)}|{hyphenated})"
    return rf"{label}(?:\.{label})*"


def idn_hostname(wide: bool) -> str:
    if wide:
        label = unbounded_label(ALPHANUMERIC + NON_ASCII)
        return rf"{label}(?:\.{label})*"
    plain = _label(ALPHANUMERIC, ALPHANUMERIC, _LONGEST_LABEL)
    left_to_right = _few_labels(
        _label(ALPHANUMERIC, ALPHANUMERIC, _LONGEST_ENCODED_LABEL), unicode_label()
    )
    # Beside a right-to-left label, no label may start with a digit.
    right_to_left = _few_labels(
        _label("A-Za-z", ALPHANUMERIC, _LONGEST_ENCODED_LABEL),
        _label(RIGHT_TO_LEFT_LETTERS, RIGHT_TO_LEFT_LETTERS, _LONGEST_UNICODE_LABEL),
    )
    return rf"{plain}(?:\.{plain})*|{left_to_right}|{right_to_left}"


def idn_hostname_to_write() -> str:
    encoded = f"[Xx][Nn]--[{ALPHANUMERIC}-]{{0,{_LONGEST_LABEL - 5}}}[{ALPHANUMERIC}]"
    label = f"(?:{_label(_FIRST_OF_LABEL, LABEL_LETTERS, _LONGEST_LABEL)}|{encoded})"
    return f"{label}(?:{_DOTS}{label})*"


def unbounded_label(letters: str) -> str:
    return f"[{letters}](?:[{letters}-]*[{letters}])?"


def unicode_label() -> str:
    """A short left-to-right label that IDNA allows in any context."""
    letters = "0-9" + left_to_right_letters()
    return _label(letters, letters + _DEVANAGARI_MARKS, _LONGEST_UNICODE_LABEL)


def _label(first: str, later: str, longest: int) -> str:
    """A label with no hyphen at either end, and not two in third and fourth place."""
    solid, inner = f"[{later}]", f"[{later}-]"
    long_middle = f"{inner}(?:{solid}{inner}|-{solid}){inner}{{0,{longest - 5}}}"
    return f"[{first}](?:(?:{inner}{{0,2}}|{long_middle}){solid})?"


def _few_labels(*kinds: str) -> str:
    label = f"(?:{'|'.join(kinds)})"
    return f"{label}(?:{_DOTS}{label}){{0,{_MOST_UNICODE_LABELS - 1}}}"


@cache
def left_to_right_letters() -> str:
    """The body of a class of letters that RFC 5892 derives as valid.

    They come from Unicode 3.2, so that every validator's tables know them.
    """
    letters = {
        char
        for char in map(chr, range(0xD800))
        if unicodedata.ucd_3_2_0.category(char) in ("Ll", "Lo")
        and unicodedata.bidirectional(char) == "L"
        and unicodedata.normalize("NFKC", char.casefold()) == char
    }
    conjoining_jamo = map(chr, range(0x1100, 0x1200))
    letters = letters.difference(conjoining_jamo).union("ßς々ー")
    return "".join(f"{chr(first)}-{chr(last)}" for first, last in ranges_of(letters))
