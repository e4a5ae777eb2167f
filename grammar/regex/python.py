"""Reads a regex with exactly the meaning that this interpreter's `re` gives it.

`re`'s own parser reads the syntax and its own engine is asked about letter case, so their odd
cases are ours too. That parser keeps no positions and recurses freely, so a flat survey runs
first to enforce the limits and to place the refusals.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

from ..errors import GrammarError
from ..limits import DEFAULT_LIMITS, Limits
from . import refusals
from .atomic import first_match_only
from .building import (
    ANY_CHAR,
    END,
    NOTHING,
    START,
    choice,
    line_edge,
    literal,
    sequence,
    word_boundary,
)
from .charsets import complement, intersection, normalise, ranges_of, union
from .tree import Chars, Choice, Look, Ranges, Repeat, Sequence, Tree
from .unicode import cased_characters, python_shorthand

_KNOWN_FLAGS = int(re.ASCII | re.UNICODE | re.IGNORECASE | re.MULTILINE | re.DOTALL | re.VERBOSE)
_ALPHABET_FLAGS = int(re.ASCII | re.UNICODE)

_NEWLINE = literal("\n")
_DOT = Chars(complement(_NEWLINE.ranges))
_DOLLAR = Choice((END, Look(Sequence((_NEWLINE, END)), ahead=True, negated=False)))
_ANCHORS: dict[str, Tree] = {
    "AT_BEGINNING": START,
    "AT_BEGINNING_STRING": START,
    "AT_END": _DOLLAR,
    "AT_END_STRING": END,
}
_NOT_IN_EMPTY_TEXT = Look(Sequence((START, END)), ahead=True, negated=True)
# True from Python 3.14 on.
_EMPTY_TEXT_HAS_NON_BOUNDARY = re.match(r"\B", "") is not None

_SHORTHAND_LETTERS = {"DIGIT": "d", "SPACE": "s", "WORD": "w"}

_LANDMARK = re.compile(
    r"""
      (?P<backreference> \\(?![1-7][0-7]{2})[1-9] | \(\?P= )
    | (?P<conditional> \(\?\( )
    | (?P<escape> \\N\{[^}]*+\}? | \\. )
    | (?P<class> \[\^?+\]?+(?:[^\]\\]|\\.)*+\]? )
    | (?P<comment> \(\?\#(?:[^)\\]|\\.)*+\)? )
    | (?P<open> \( (?:\?(?P<on>[a-zA-Z]*+)(?:-(?P<off>[a-zA-Z]*+))?(?P<scope>[:)]) | \?)? )
    | (?P<close> \) )
    | (?P<repeat> (?:[*+?] | \{(?!\})(?P<least>[0-9]*+),?(?P<most>[0-9]*+)\}) (?P<mode>[?+]?) )
    | (?P<hash> \# )
    """,
    re.VERBOSE | re.DOTALL,
)
_REST_OF_COMMENT = re.compile(r"(?:[^\n\\]|\\.)*+", re.DOTALL)

# One (opcode, operand) pair of `re._parser`, which has no type stubs.
_Node = tuple[Any, Any]


def parse_python(pattern: str, limits: Limits = DEFAULT_LIMITS, flags: int = 0) -> Tree:
    """The tree of a Python regex under `re`'s `flags`. No anchors are added."""
    refusals.check_source(pattern, limits)
    flags = int(flags)
    if flags & ~_KNOWN_FLAGS:
        unknown = re.RegexFlag(flags & ~_KNOWN_FLAGS)
        raise GrammarError(f"{unknown!r} is not supported", refusals.place(pattern))
    atomic_positions = _survey(pattern, limits, verbose=bool(flags & re.VERBOSE))
    try:
        parsed = _parse(pattern, flags)
        return _Translator(pattern, iter(atomic_positions)).sequence(parsed, parsed.state.flags)
    except RecursionError:
        raise refusals.out_of_stack(pattern) from None


def _parse(pattern: str, flags: int) -> Any:
    try:
        return _parser.parse(pattern, flags)
    except re.error as error:
        raise GrammarError(error.msg, refusals.place(pattern, error.pos)) from None
    except (ValueError, OverflowError) as error:
        raise GrammarError(str(error), refusals.place(pattern)) from None


def _survey(pattern: str, limits: Limits, *, verbose: bool) -> list[int]:
    """Refuses what cannot be enforced. Returns where the atomic forms are, in closing order."""
    atomic_positions = []
    open_groups: list[tuple[int, bool]] = []
    resume = 0
    while found := _LANDMARK.search(pattern, resume):
        position, resume = found.span()
        match found.lastgroup:
            case "backreference":
                raise refusals.backreference(pattern, position)
            case "conditional":
                raise refusals.conditional(pattern, position)
            case "open":
                if found["scope"] != ")":
                    open_groups.append((position, verbose))
                if len(open_groups) > limits.nesting:
                    raise refusals.too_deep(pattern, position, limits)
                verbose = (verbose or "x" in (found["on"] or "")) and "x" not in (
                    found["off"] or ""
                )
            case "close" if open_groups:
                opened, verbose = open_groups.pop()
                if pattern.startswith("(?>", opened):
                    atomic_positions.append(opened)
            case "repeat":
                for digits in filter(None, found.group("least", "most")):
                    refusals.repeat_count(digits, pattern, position)
                if found["mode"] == "+":
                    atomic_positions.append(position)
            case "hash" if verbose and (comment := _REST_OF_COMMENT.match(pattern, resume)):
                resume = comment.end()
    return atomic_positions


class _Translator:
    """Turns the output of `re._parser` into a tree."""

    def __init__(self, pattern: str, atomic_positions: Iterator[int]) -> None:
        self._pattern = pattern
        self._atomic_positions = atomic_positions

    def sequence(self, nodes: list[_Node], flags: int) -> Tree:
        return sequence([self._node(node, flags) for node in nodes])

    def _node(self, node: _Node, flags: int) -> Tree:
        opcode, operand = node
        match opcode.name:
            case "LITERAL" | "NOT_LITERAL":
                return _characters(node, flags)
            case "IN":
                return _characters((opcode, tuple(operand)), flags)
            case "ANY":
                return ANY_CHAR if flags & re.DOTALL else _DOT
            case "FAILURE":
                return NOTHING
            case "AT":
                return _assertion(operand.name, flags)
            case "BRANCH":
                return choice([self.sequence(option, flags) for option in operand[1]])
            case "SUBPATTERN":
                _, added, removed, body = operand
                inherited = flags & ~_ALPHABET_FLAGS if added & _ALPHABET_FLAGS else flags
                return self.sequence(body, (inherited | added) & ~removed)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT" as kind:
                least, most, body = operand
                most = None if most == _parser.MAXREPEAT else most
                repeat = Repeat(self.sequence(body, flags), least, most, kind == "MIN_REPEAT")
                return self._atomic(repeat) if kind == "POSSESSIVE_REPEAT" else repeat
            case "ATOMIC_GROUP":
                return self._atomic(self.sequence(operand, flags))
            case "ASSERT" | "ASSERT_NOT" as kind:
                direction, body = operand
                if direction < 0 and len(set(body.getwidth())) > 1:
                    raise self._error("a lookbehind must have a fixed width, as in Python's re")
                return Look(self.sequence(body, flags), direction > 0, kind == "ASSERT_NOT")
        raise self._error(f"the construct that re calls {opcode.name} is not supported")

    def _atomic(self, tree: Tree) -> Tree:
        position = next(self._atomic_positions)
        committed = first_match_only(tree)
        if committed is None:
            raise refusals.inexact_atomic(self._pattern, position)
        return committed

    def _error(self, cause: str) -> GrammarError:
        return GrammarError(cause, refusals.place(self._pattern))


def _assertion(name: str, flags: int) -> Tree:
    if name in ("AT_BOUNDARY", "AT_NON_BOUNDARY"):
        word = python_shorthand("w", bool(flags & re.ASCII))
        boundary = word_boundary(word, negated=name == "AT_NON_BOUNDARY")
        if name == "AT_BOUNDARY" or _EMPTY_TEXT_HAS_NON_BOUNDARY:
            return boundary
        return Sequence((_NOT_IN_EMPTY_TEXT, boundary))
    if name in ("AT_BEGINNING", "AT_END") and flags & re.MULTILINE:
        return line_edge(_NEWLINE.ranges, at_end=name == "AT_END")
    return _ANCHORS[name]


@lru_cache(maxsize=256)
def _characters(node: _Node, flags: int) -> Chars:
    """What a literal or a class matches."""
    opcode, operand = node
    if opcode.name == "IN":
        negated = operand[0][0].name == "NEGATE"
        ranges = union(*(_member(member, flags) for member in operand[negated:]))
    else:
        negated = opcode.name == "NOT_LITERAL"
        ranges = literal(chr(operand)).ranges
    if negated:
        ranges = complement(ranges)
    if flags & re.IGNORECASE:
        alone = _compiler.compile(_parser.SubPattern(_parser.State(), [node]), flags)
        cased = ranges_of(alone.findall(cased_characters()))
        ranges = union(intersection(ranges, _uncased()), cased)
    return Chars(ranges)


def _member(node: _Node, flags: int) -> Ranges:
    opcode, operand = node
    if opcode.name == "LITERAL":
        return literal(chr(operand)).ranges
    if opcode.name == "RANGE":
        return normalise([operand])
    letter = _SHORTHAND_LETTERS[operand.name.rpartition("_")[2]]
    ranges = python_shorthand(letter, bool(flags & re.ASCII))
    return complement(ranges) if "_NOT_" in operand.name else ranges


@cache
def _uncased() -> Ranges:
    return complement(ranges_of(cased_characters()))
