"""Reads a regex with the meaning that Rust's `regex` crate, Pydantic's default engine, gives it.

Only the structure is read here. The crate itself, through `pydantic_core`, checks the syntax and
says what each class or escape matches, so its set operations and Unicode tables are ours too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from ..errors import GrammarError
from ..limits import DEFAULT_LIMITS, Limits
from . import refusals
from .building import line_edge, literal
from .charsets import ALL_CHARS, normalise, ranges_of
from .ecma import NEWLINE, EcmaParser
from .tree import Chars, Choice, Look, Ranges, Sequence, Tree
from .unicode import spell

_TOKEN = re.compile(
    r"""
      (?P<quantifier> (?:[*+?] | \{[^}]*+\}) \?? )
    | (?P<assertion> [$^] | \\b\{(?:start|end)(?:-half)?\} | \\[bBAz<>] )
    | (?P<bar> \| )
    | (?P<close> \) )
    | (?P<dot> \. )
    | (?P<atom> \[ | \\(?:[pPxuU]\{[^}]*+\} | [pP]. | x.{2} | u.{4} | U.{8} | .) )
    | (?P<capture> \((?!\?) | \(\?P?<[^>]*+> )
    | (?P<flags> \(\?[^:)]*+[:)] )
    | (?P<text> . )
    """,
    re.VERBOSE | re.DOTALL,
)
_CLASS_MARK = r"(?P<open>\[\^?+\]?+)|(?P<close>\])|\\."
_CLASS_MARKS = {
    False: re.compile(_CLASS_MARK, re.DOTALL),
    True: re.compile(rf"{_CLASS_MARK}|#[^\n]*+", re.DOTALL),
}
"""By whether the flag `x` is set."""

_DISTANT_LAZY_MARK = re.compile(r"(?:\s|#[^\n]*+)*+\?")
_WORD_EDGES = {r"\<": "start", r"\>": "end"}
_OUTSIDE_CRLF = Choice(
    (Look(literal("\r"), ahead=False, negated=True), Look(literal("\n"), ahead=True, negated=True))
)
_BLOCK = 4096


def parse_rust(pattern: str, limits: Limits = DEFAULT_LIMITS) -> Tree:
    """The tree of a Rust regex. Neither anchors nor search padding are added."""
    refusals.check_source(pattern, limits)
    try:
        _searcher(pattern)
    except GrammarError as error:
        raise GrammarError(error.cause, refusals.place(pattern)) from None
    return _RustParser(pattern, limits).parse()


class _RustParser(EcmaParser):
    FLAGS = "imsxuRU"
    TOKEN = _TOKEN

    def __init__(self, pattern: str, limits: Limits) -> None:
        super().__init__(pattern, limits)
        self._group.flags = frozenset("u")

    def _token_end(self, found: re.Match[str]) -> int:
        if found[0].endswith("}") and found.lastgroup == "quantifier" and "x" in self._group.flags:
            lazy = _DISTANT_LAZY_MARK.match(self._pattern, found.end())
            return (lazy or found).end()
        if found[0] != "[":
            return found.end()
        depth = 0
        for mark in _CLASS_MARKS["x" in self._group.flags].finditer(self._pattern, found.start()):
            depth += (mark.lastgroup == "open") - (mark.lastgroup == "close")
            if not depth:
                return mark.end()
        raise self._error("a '[' is never closed")

    def _can_repeat(self, previous: str | None, token: str) -> bool:
        return bool(self._group.items)

    def _atom(self, token: str) -> Chars:
        flags = self._group.flags
        if len(token) == 1:
            token = rf"\x{{{ord(token):x}}}" if "u" in flags or token.isascii() else token
        on = "".join(sorted(flags & set("ix")))
        try:
            return _matched(f"(?{on}{'' if 'u' in flags else '-u'}:{token})")
        except GrammarError as error:
            raise self._error(error.cause) from None

    def _line_breaks(self) -> Ranges:
        return ranges_of("\r\n") if "R" in self._group.flags else NEWLINE

    def _assertion(self, token: str) -> Tree:
        if edge := _WORD_EDGES.get(token, token[3:-1]):
            word, at_end = self._atom(r"\w"), edge.startswith("end")
            outside = Look(word, ahead=at_end, negated=True)
            inside = Look(word, ahead=not at_end, negated=False)
            return outside if edge.endswith("half") else Sequence((inside, outside))
        if token in "^$" and self._group.flags >= {"m", "R"}:
            line = line_edge(self._line_breaks(), at_end=token == "$")
            return Sequence((line, _OUTSIDE_CRLF))
        return super()._assertion(token)


@lru_cache(maxsize=256)
def _matched(atom: str) -> Chars:
    """The characters that an atom matches, found by halving the runs that hold both kinds."""
    holds_one, holds_only = _searcher(atom), _searcher(rf"\A{atom}*\z")

    def runs(text: str) -> Iterator[tuple[int, int]]:
        if not holds_one(text):
            return
        if holds_only(text):
            yield ord(text[0]), ord(text[-1])
        else:
            yield from runs(text[: len(text) // 2])
            yield from runs(text[len(text) // 2 :])

    return Chars(normalise(run for block in _blocks() for run in runs(block)))


@cache
def _blocks() -> list[str]:
    return [
        spell(start, min(start + _BLOCK - 1, last))
        for first, last in ALL_CHARS
        for start in range(first, last + 1, _BLOCK)
    ]


def _searcher(pattern: str) -> Callable[[str], bool]:
    # Slow to import, and only Python types need it.
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        schema = core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")
        return SchemaValidator(schema).isinstance_python
    except SchemaError as error:
        cause = str(error).rpartition("rror: ")[2]
        raise GrammarError(f"Rust's regex engine refuses this: {cause}") from None
